"""Reads from a repository how its project is installed and tested."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from trysquare.errors import Refusal
from trysquare.init import compiled, node, python
from trysquare.init.snapshot import Recipe, Snapshot, join
from trysquare.workspace.repository import Repository


class _Language(NamedTuple):
    manifests: tuple[str, ...]
    suffixes: tuple[str, ...]
    recipe: Callable[[Snapshot, str], Recipe]


_LANGUAGES = (
    _Language(("Cargo.toml",), (".rs",), compiled.cargo_recipe),
    _Language(("go.mod",), (".go",), compiled.go_recipe),
    _Language(("pyproject.toml", "setup.py", "requirements.txt"), (".py",), python.recipe),
    _Language(("package.json",), (".js", ".cjs", ".mjs", ".jsx", ".ts", ".mts", ".tsx"), node.recipe),
)
_HOW_TO_GET = {
    "cargo": "Install Rust with rustup",
    "go": "Install Go",
    "npm": "Install Node.js",
    "pnpm": "Run: npm install --global pnpm",
    "poetry": "Run: pipx install poetry",
    "python3": "Install Python, with its venv module",
    "uv": "Run: pipx install uv",
    "yarn": "Run: npm install --global yarn",
}


class Project(Recipe, kw_only=True):
    top: Path
    name: str
    etalon: str
    """This is a tag of HEAD, or else its id."""
    package: str = ""
    """This is the sub-folder that holds the project, if the top does not."""


def read_project(path: Path) -> Project:
    """Read the project around a folder of a repository, as it stands at HEAD."""
    path = path.expanduser().resolve()
    top = find_top(path)
    repository = Repository(top, top.name)
    if not (head := repository.objects(["HEAD"])):
        raise Refusal(f"The repository at {top} has no commit to measure. Commit something first.")
    listing = repository.ask("for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=2)", "refs/tags")
    etalon = (head["HEAD"][0], *listing.decode().split())[-1]
    files = Snapshot(repository, head["HEAD"][0])
    package = package_around(files, str(path.relative_to(top)))
    return Project(
        top=top, name=top.name, etalon=etalon, package=package, **asdict(recipe_of(files, package))
    )


def find_top(path: Path) -> Path:
    """Return the top of the repository that holds a folder, which is given by its real path."""
    if not (top := next(filter(_is_top, (path, *path.parents)), None) if path.is_dir() else None):
        raise Refusal(f"{path} is no folder of a git repository. Name one, or run `git init` and commit.")
    return top


def package_around(files: Snapshot, folder: str) -> str:
    return files.nearest(folder, *(name for language in _LANGUAGES for name in language.manifests)) or ""


def recipe_of(files: Snapshot, package: str) -> Recipe:
    """Where a folder has the manifests of several languages, the one with most source files counts."""
    own = [name for name in files.names if name.startswith(join(package, ""))]
    present = [language for language in _LANGUAGES if files.has(package, *language.manifests)]
    if not present:
        return Recipe()
    main = max(present, key=lambda language: sum(name.endswith(language.suffixes) for name in own))
    try:
        return main.recipe(files, package)
    except (AttributeError, TypeError, ValueError) as error:
        raise Refusal(f"A manifest of {files} is not as its tools want it ({error}). Correct it.") from None


def task_table(project: Project) -> dict[str, Any]:
    """Return the keys of `[task]` but for `prompt`. `[repos]` must give the project's name its top."""
    keys = {
        "repo": project.name,
        "etalon": project.etalon,
        "install": list(project.install),
        "install_files": list(project.install_files),
        "setup": project.setup,
        "test_command": project.test_command,
        "scope": [f"{project.package}/"] if project.package else None,
    }
    return {key: value for key, value in keys.items() if value}


def require_programs(recipe: Recipe) -> None:
    """Refuse a project whose tools this machine lacks."""
    if missing := [name for name in recipe.programs if not shutil.which(name)]:
        lines = (f"The project needs {name}, which is not on PATH. {_HOW_TO_GET[name]}" for name in missing)
        raise Refusal("\n".join(lines))


def _is_top(folder: Path) -> bool:
    is_bare = folder.name != ".git" and (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return is_bare or (folder / ".git").exists()
