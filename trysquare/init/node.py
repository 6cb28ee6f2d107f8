"""Says how a JavaScript project is installed, by npm, pnpm or Yarn, and tested."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trysquare.errors import Refusal
from trysquare.init.snapshot import TESTS, Recipe, Snapshot, in_folder, join, shell, upwards

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
# Plug'n'Play would keep the packages in the user's home, which no run sees.
_BERRY = "env YARN_NODE_LINKER=node-modules YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"
# pnpm would start an empty store in each tree, which a sandbox makes look like another disk.
_STORE = "--store-dir=~/.local/share/pnpm/store"
_INSTALLS = {
    "npm": ("npm install --no-save --no-audit --no-fund", "--ignore-scripts", "npm rebuild"),
    "pnpm": (
        f"pnpm install --no-frozen-lockfile {_STORE}",
        "--ignore-scripts",
        f"pnpm rebuild -r --pending {_STORE}",
    ),
    "yarn": ("yarn install --pure-lockfile --non-interactive", "--ignore-scripts", "npm rebuild"),
    "berry": (_BERRY, "--mode=skip-build", _BERRY),
}
"""Each has its command, the option that holds back install scripts, and the command that runs them later."""
_OWN_SCRIPTS = {"preinstall", "install", "postinstall", "prepare", "prepublish"}
_RUNNER = re.compile(r"(?:^|[\s/])(?:jest|vitest|mocha|(?:node|tsx)\s.*?(?<=\s)--test)(?:\s|$)")
_CALL = re.compile(r"(?:npm|pnpm|yarn)\s+(?:run(?:-script)?\s+)?(?:-s\s+)?([\w:.-]+)")
_TAKES_A_PATH = re.compile(
    r"-[cr]|--[\w.-]*(?i:require|import|config|root|dir|ignore|exclude|pattern|match|project)\w*"
)
_BUILDS = re.compile(r"\b(build|compile|bundle|rollup|tsup|unbuild|babel|tsc(?!.*--noEmit))\b")


def recipe(files: Snapshot, package: str) -> Recipe:
    root = _root(files, package)
    declared = str(files.json(root, "package.json").get("packageManager", "")).partition("@")[0]
    locked = next((name for lock, name in _LOCKS.items() if files.has(root, lock)), "npm")
    manager = declared if declared in _LOCKS.values() else locked
    is_berry = manager == "yarn" and (
        "__metadata:" in files.text(root, "yarn.lock") or files.has(root, ".yarnrc.yml")
    )
    install, without_scripts, scripts_later = _INSTALLS["berry" if is_berry else manager]
    members, steps = _members(files, root), []
    # The project's own install scripts need its sources, and no manager can skip those alone.
    if any(_OWN_SCRIPTS & set(manifest.get("scripts", {})) for manifest in members.values()):
        install += f" {without_scripts}"
        steps.append(in_folder(root, scripts_later))
    for folder in list(_with_its_needs(members, package, set()))[:-1]:
        if "build" in members[folder].get("scripts", {}):
            steps.append(_npm(folder, "run build"))
    found = _tested(files, package, root)
    found.install = (in_folder(root, install),)
    found.setup = shell(" && ".join(steps)) if steps[1:] else next(iter(steps), None)
    found.programs = tuple(dict.fromkeys(["npm", manager]))
    return found


def _root(files: Snapshot, package: str) -> str:
    """Return the folder to install in: the package, if it has a lock file, or else its workspace."""
    folders = (
        folder
        for folder in upwards(package)
        if files.has(folder, *(_LOCKS if folder == package else ["pnpm-workspace.yaml"]))
        or "workspaces" in files.json(folder, "package.json")
    )
    return next(folders, package)


def _members(files: Snapshot, root: str) -> dict[str, dict[str, Any]]:
    members = {root: files.json(root, "package.json")}
    if "workspaces" in members[root] or files.has(root, "pnpm-workspace.yaml"):
        for name in sorted(files.names):
            folder, _, base = name.rpartition("/")
            if base == "package.json" and name.startswith(join(root, "")):
                # A fixture's manifest may be broken on purpose.
                with suppress(Refusal):
                    members[folder] = files.json(folder, base)
    return members


def _with_its_needs(members: dict[str, dict[str, Any]], folder: str, seen: set[str]) -> Iterator[str]:
    """Yield the workspace's packages that this one depends on, each after its own, and then this one."""
    seen.add(folder)
    manifest = members.get(folder, {})
    needs = manifest.get("dependencies", {}) | manifest.get("devDependencies", {})
    for other, theirs in members.items():
        if theirs.get("name") in needs and other not in seen:
            yield from _with_its_needs(members, other, seen)
    yield folder


def _tested(files: Snapshot, package: str, root: str) -> Recipe:
    """Run scripts with npm, since pnpm and Yarn may first download the version of them that is pinned."""
    folder = package if "test" in files.json(package, "package.json").get("scripts", {}) else root
    scripts = files.json(folder, "package.json").get("scripts", {})
    if "no test specified" in scripts.get("test", "no test specified"):
        return Recipe()
    whole, steps = _npm(folder, "test"), list(_steps(scripts, "test"))
    runs = [step for step in steps if _RUNNER.search(step)]
    if len(runs) != 1 or any(map(_BUILDS.search, steps[: steps.index(runs[0])])):
        return Recipe(test_command=whole)
    alone = _alone(folder, runs[0])
    if folder != package:
        whole = f"{alone} {shlex.quote(package.removeprefix(join(folder, '')))}"
    elif re.search(r"\b(pnpm|yarn)\b", scripts["test"] + scripts.get("pretest", "")):
        whole = alone
    narrow = _alone(folder, _without_targets(files, folder, runs[0]))
    return Recipe(test_command=whole, narrow_command=f"{narrow} {TESTS}", narrow_folder=folder)


def _without_targets(files: Snapshot, folder: str, step: str) -> str:
    """Return a runner's command less the folders and globs at its end, which would run every test."""
    *words, last = step.split()
    inside = join(folder, f"{last.removeprefix('./').rstrip('/')}/")
    is_target = "*" in last or any(name.startswith(inside) for name in files.names)
    if not (words and is_target) or last.startswith("-") or _TAKES_A_PATH.fullmatch(words[-1]):
        return step
    return _without_targets(files, folder, " ".join(words))


def _steps(scripts: dict[str, str], name: str) -> Iterator[str]:
    """Yield the commands that a script runs, with the scripts that it calls written out."""
    others = {other: script for other, script in scripts.items() if other != name}
    for step in filter(None, f"{scripts.get(f'pre{name}', '')}&&{scripts[name]}".split("&&")):
        call = _CALL.fullmatch(step.strip())
        yield from _steps(others, call[1]) if call and call[1] in others else [step.strip()]


def _alone(folder: str, step: str) -> str:
    """Return one step of a script as a command, without the coverage that a part of the tests would fail."""
    step = re.sub(r"^(pnpm exec|pnpm|yarn run|yarn|npx)\s+|\s--coverage(?!\S)", "", step)
    if folder:
        return in_folder(folder, f'PATH="$PWD/node_modules/.bin:$PATH" {step} "$@"') + " sh"
    return step if re.fullmatch(r"[\w-]+( [\w=./:,@-]+)*", step) else shell(f'{step} "$@"') + " sh"


def _npm(folder: str, command: str) -> str:
    return f"npm {command} {shlex.quote(f'--prefix={folder}')}" if folder else f"npm {command}"
