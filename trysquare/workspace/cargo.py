"""Keeps Rust builds warm from one run to the next.

Cargo tells fresh from stale by modification times, so two trees that share a target folder run each
other's binaries. The cache therefore lies inside each tree: it is copied and reset with the sources
that it was built from, times included.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from trysquare.archive.names import slugs
from trysquare.errors import Refusal
from trysquare.sandbox.base import INSIDE
from trysquare.spec.model import Build, digest
from trysquare.workspace.files import remove, system
from trysquare.workspace.source import Source, exclusive

CACHES = ".trusty-tools/cargo-target"
CACHE = ".git/cargo"
"""A tree's cache lies under .git, where no patch, `git status` or `git clean` sees it."""
OLDEST_SCCACHE = (0, 10)
"""This is the oldest version known to take a socket. An older one would share a server between runs."""
_MOST_KEPT = 4
_FETCHING = ("source", "registries", "registry", "credential-alias", "http", "net")


def is_rust(source: Source) -> bool:
    return "Cargo.toml" in source.files


def owner_and_repo(address: str) -> Path:
    words = re.split(r"[/:]+", address.rstrip("/").removesuffix(".git"))
    # What stands before an @ may be a token.
    names = [slugs([name])[name] for word in words if (name := word.rpartition("@")[2])]
    return Path(*["local", "repo"][: max(0, 2 - len(names))], *names[-2:])


def store(build: Build, address: str) -> Path:
    """Return the folder where warm caches wait for the next matrix. No run ever sees it."""
    return build.cargo_target_dir or Path.home() / CACHES / owner_and_repo(address)


def variables(build: Build, tree: Path) -> dict[str, str]:
    """Return the variables for a build. `tree` is the path as the command sees it."""
    cache = tree / CACHE
    found = {
        "CARGO_TARGET_DIR": str(cache / "target"),
        "CARGO_BUILD_BUILD_DIR": str(cache / "target"),
        "CARGO_BUILD_JOBS": str(build.jobs),
    }
    if build.sccache:
        found |= {"RUSTC_WRAPPER": "sccache", "SCCACHE_DIR": str(cache / "sccache")}
    return found


def crates_home(tree: Path) -> dict[str, str]:
    """Put crates in the tree only where a sandbox fixes its path, since a moved crate is compiled again."""
    return {"CARGO_HOME": str(tree / CACHE / "home" if tree == INSIDE.tree else _user_home())}


def own_server(tree: Path) -> dict[str, str]:
    """Give the tree its own sccache server, since another run's would compile that run's files."""
    return {"SCCACHE_SERVER_UDS": f"/tmp/trysquare-{digest(bytes(tree))[:16]}.sock"}


def sccache_problem(version: str) -> str | None:
    """Say why sccache will not do, if so. `version` is what `sccache --version` printed."""
    number = re.match(r"sccache (\d+)\.(\d+)", version)
    if number and (int(number[1]), int(number[2])) >= OLDEST_SCCACHE:
        return None
    return (
        f"build.sccache needs sccache {'.'.join(map(str, OLDEST_SCCACHE))} or later where the runs execute, "
        f"and found {version.strip() if number else 'none'}. "
        "Install it, or run: trysquare config set build.sccache false"
    )


def make_cold(tree: Path) -> None:
    remove(tree / CACHE / "target")


@contextmanager
def warming(tree: Path, folder: Path | None, key: str) -> Iterator[None]:
    """Start a template's `setup` from what the same set-up built before, and keep what it builds.

    Only a cache with the same `key` is used. One from a later commit would hold the compiled solution.
    With no `folder`, nothing is kept.
    """
    if not folder:
        with _user_registries(tree / CACHE / "home"):
            yield
        return
    cache, kept = tree / CACHE, folder / f"warm-{key}"
    with exclusive(folder):
        if kept.exists():
            system("cp", "-a", f"{kept}/.", cache)
    with _user_registries(cache / "home"):
        yield
    with exclusive(folder):
        draft = folder / "warm-draft"
        remove(draft)
        system("cp", "-a", cache, draft)
        remove(kept)
        os.utime(draft.rename(kept))
        ours = (path for path in folder.iterdir() if re.fullmatch(r"warm-[0-9a-f]{16}", path.name))
        for old in sorted(ours, key=os.path.getmtime)[:-_MOST_KEPT]:
            remove(old)


@contextmanager
def _user_registries(home: Path) -> Iterator[None]:
    """Let `setup` fetch crates as the user would, and then remove whatever could hold a token."""
    own, settings = _user_home(), {}
    try:
        settings = tomllib.loads((own / "config.toml").read_text("utf-8-sig"))
    except FileNotFoundError:
        pass
    except ValueError as error:
        raise Refusal(f"{own / 'config.toml'} is not valid TOML ({error}). Correct it.") from None
    home.mkdir(parents=True, exist_ok=True)
    config, link = home / "config.toml", home / "credentials.toml"
    config.write_text(tomli_w.dumps({name: settings[name] for name in _FETCHING if name in settings}))
    link.unlink(missing_ok=True)
    link.symlink_to(own / link.name)
    yield
    link.unlink(missing_ok=True)
    # Where a crate came from is part of its identity, so the runs must be told the same.
    indexes = {
        name: {"index": r["index"]} for name, r in settings.get("registries", {}).items() if "index" in r
    }
    config.write_text(tomli_w.dumps({"source": settings.get("source", {}), "registries": indexes}))


def _user_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
