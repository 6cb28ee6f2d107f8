"""Clones a pinned extension once, and installs its npm dependencies."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from trysquare.errors import Refusal
from trysquare.sandbox.base import user_environment
from trysquare.spec.model import Brick, Machine, digest
from trysquare.workspace.files import remove
from trysquare.workspace.source import exclusive, pin
from trysquare.workspace.template import check_out

_LONGEST_INSTALL = 1800
# An extension's peers are the agent's own packages, which the agent provides.
_NPM_OPTIONS = ("--omit=dev", "--legacy-peer-deps", "--no-audit", "--no-fund")


def install(brick: Brick, machine: Machine) -> Path:
    """Return the checkout of the brick's whole repository, which bricks with another `load` share."""
    assert brick.repo and brick.tag
    label = f"{brick.repo}@{brick.tag}"
    source = pin(machine.workdir, brick.repo, machine.harness[brick.repo], brick.tag)
    folder = machine.workdir / "extensions" / f"{source.folder.name}-{source.commit[:12]}"
    tree = folder / "tree"
    with exclusive(folder) as lock:
        # A temp cleaner may have taken some files and left others.
        if not ((folder / "cloned").exists() and all(os.path.lexists(tree / name) for name in source.files)):
            for part in list(folder.iterdir()):
                remove(part)
            check_out(source, tree, history=False)
            (folder / "cloned").touch()
        if not (tree / brick.load).exists():
            raise Refusal(f"The extension {label} has no {brick.load!r}. Correct `load`, or pin another tag.")
        for package in (Path(brick.load), *Path(brick.load).parents)[::-1]:
            done = folder / f"installed-{digest(str(package))[:12]}"
            if _has_dependencies(tree / package, label) and not done.exists():
                _npm_install(tree / package, label, lock)
                done.touch()
    return tree


def _has_dependencies(package: Path, label: str) -> bool:
    if not (manifest := package / "package.json").is_file():
        return False
    try:
        declared = dict(json.loads(manifest.read_bytes()))
    except (ValueError, TypeError) as error:
        raise Refusal(
            f"The package.json of the extension {label} is broken ({error}). Pin another tag."
        ) from None
    return any(declared.get(key) for key in ("dependencies", "optionalDependencies", "workspaces"))


def _npm_install(package: Path, label: str, lock: int) -> None:
    if not shutil.which("npm"):
        raise Refusal(f"The extension {label} has npm dependencies, and npm is not on PATH. Install it.")
    remove(package / "node_modules")
    locked = (package / "package-lock.json").exists()
    action = "ci" if locked else "install"
    try:
        done = subprocess.run(
            ["npm", action, *_NPM_OPTIONS, *([] if locked else ["--no-package-lock"])],
            cwd=package,
            env=user_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LONGEST_INSTALL,
            # If we are killed, the next launch must wait for this npm too.
            pass_fds=[lock],
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"npm {action} for the extension {label} did not end. Check your network.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise Refusal(
            f"npm {action} failed for the extension {label}. Fix the cause, then run again.\n{said}"
        )
