"""Says how a Python project is installed in `.venv`, by uv, Poetry or pip, and tested."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from trysquare.init.snapshot import TESTS, Recipe, Snapshot, join

_PYTHON = ".venv/bin/python"
_VENV = "python3 -m venv .venv"
# Without `env`, a first word with a slash would name a script beside the scenario.
_PIP = f"env {_PYTHON} -m pip install -q"
# A fix may add a dependency, so they are also read when `install` runs. Before 3.11, pytest brings tomli.
_DEPENDENCIES = (
    "import os, sys; "
    'toml = __import__("tomllib" if sys.version_info >= (3, 11) else "tomli"); '
    'needs = toml.load(open(sys.argv[1], "rb"))["project"].get("dependencies", []); '
    'os.execv(sys.executable, [sys.executable, "-m", "pip", "install", "-q", "pytest", *needs])'
)
_FOR_TESTS = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(r"(?:(\w+)[-_/])?requirements(?:[-_/.](\w+))?\.txt")
_LOCAL_PATH = re.compile(r"(?m)^(-e\s*|--editable[\s=]+)?(\.|file:)")


def recipe(files: Snapshot, package: str) -> Recipe:
    own = files.toml(package, "pyproject.toml").get("tool", {})
    if files.has(package, "poetry.lock") or ("poetry" in own and not files.has(package, "uv.lock")):
        found = _poetry(files, package)
    elif (root := _uv_root(files, package)) is not None:
        found = _uv(files, package, root)
    else:
        found = _pip(files, package)
    pytest = f"{_PYTHON} -m pytest -q"
    found.test_command = f"{pytest} {shlex.quote(package)}" if package else pytest
    found.narrow_command = f"{pytest} {TESTS}"
    return found


def _uv_root(files: Snapshot, package: str) -> str | None:
    root = files.nearest(package, "uv.lock")
    if root is not None and (root == package or "workspace" in _uv_table(files, root)):
        return root
    return package if _uv_table(files, package) else None


def _uv_table(files: Snapshot, folder: str) -> dict[str, Any]:
    return dict(files.toml(folder, "pyproject.toml").get("tool", {}).get("uv", {}))


def _uv(files: Snapshot, package: str, root: str) -> Recipe:
    # uv would put the environment beside the lock file, and a sandbox looks for it at the top.
    top = "../" * len(root.split("/"))
    words = ["env", f"UV_PROJECT_ENVIRONMENT={top}.venv"] if root else []
    words += ["uv", "sync", *(["--project", root] if root else [])]
    words += ["--frozen"] * files.has(root, "uv.lock")
    words += ["--all-packages"] * ("workspace" in _uv_table(files, root))
    manifests = [files.toml(folder, "pyproject.toml") for folder in (root, package)]
    for option, names in (
        ("--group", [name for manifest in manifests for name in manifest.get("dependency-groups", {})]),
        ("--extra", [name for manifest in manifests for name in _extras(manifest)]),
    ):
        words += [f"{option}={name}" for name in _wanted(names)]
    sync = shlex.join(words)
    return Recipe(
        install=(f"{sync} --no-install-local", "uv pip install --python .venv pytest"),
        setup=f"{sync} --inexact",
        programs=("uv",),
    )


def _poetry(files: Snapshot, package: str) -> Recipe:
    manifest = files.toml(package, "pyproject.toml")
    table = manifest.get("tool", {}).get("poetry", {})
    # Poetry installs into the active environment, which must never be the user's own.
    words = ["env", "-u", "CONDA_DEFAULT_ENV", "VIRTUAL_ENV=.venv", "poetry", "install", "--no-interaction"]
    words += ["--project", package] if package else []
    words += [f"--with={name}" for name in _wanted(table.get("group", {}))]
    words += [f"--extras={name}" for name in _wanted([*table.get("extras", {}), *_extras(manifest)])]
    install = shlex.join(words)
    return Recipe(
        install=(_VENV, f"{install} --no-root --no-directory", f"{_PIP} pytest"),
        setup=install,
        programs=("python3", "poetry"),
    )


def _pip(files: Snapshot, package: str) -> Recipe:
    """pip cannot read a project's needs without its sources, so `install` is told them."""
    manifest = files.toml(package, "pyproject.toml")
    project, groups = manifest.get("project", {}), manifest.get("dependency-groups", {})
    legacy = files.text(package, "setup.py") + files.text(package, "setup.cfg")
    named = re.findall(
        r"""(?m)(?:^[ \t]+|["'])(\w+)(?:["']\s*:|\s*=)""", legacy.partition("extras_require")[2]
    )
    extras = _wanted([*_extras(manifest), *named])
    needs = [
        *project.get("dependencies", ()),
        *(need for extra in extras for need in _extras(manifest).get(extra, ())),
        *_grouped(groups, _wanted(groups)),
    ]
    itself = re.compile(rf"{re.escape(project.get('name', ''))}\s*\[|.*@\s*(file:|\{{root)")
    shared = [need for need in dict.fromkeys(["pytest", *needs]) if not itself.match(need)]
    reread = f"env {_PYTHON} -c {shlex.quote(_DEPENDENCIES)} {shlex.quote(join(package, 'pyproject.toml'))}"
    can_reread = project and not any(map(itself.match, project.get("dependencies", ())))
    own: list[str] = []
    for name in _requirement_files(files, package):
        (own if _LOCAL_PATH.search(files.text("", name)) else shared).extend(["-r", name])
    if project or "build-system" in manifest or files.has(package, "setup.py"):
        own += ["-e", (f"./{package}" if package else ".") + (f"[{','.join(extras)}]" if extras else "")]
    return Recipe(
        install=(_VENV, f"{_PIP} {shlex.join(shared)}", *[reread] * bool(can_reread)),
        setup=f"{_PIP} {shlex.join(own)}" if own else None,
        programs=("python3",),
    )


def _requirement_files(files: Snapshot, package: str) -> list[str]:
    above, by_purpose = join(package, ""), dict[str, list[str]]()
    for name in sorted(files.names):
        if name.startswith(above) and (match := _REQUIREMENTS.fullmatch(name.removeprefix(above))):
            by_purpose.setdefault(match[1] or match[2] or "base", []).append(name)
    return [name for purpose in ("base", *_wanted(by_purpose)) for name in by_purpose.get(purpose, ())]


def _extras(manifest: dict[str, Any]) -> dict[str, list[str]]:
    return dict(manifest.get("project", {}).get("optional-dependencies", {}))


def _wanted(names: Iterable[str]) -> list[str]:
    """Return the extras or groups that tests need: those named for tests, or else `dev`."""
    present = set(names)
    return sorted(present.intersection(_FOR_TESTS) or present & {"dev"})


def _grouped(groups: dict[str, list[Any]], names: Iterable[str]) -> Iterator[str]:
    for name in names:
        others = {other: entries for other, entries in groups.items() if other != name}
        for entry in groups.get(name, ()):
            yield from [entry] if isinstance(entry, str) else _grouped(others, entry.values())
