"""Says which of a project's files decide what it installs."""

import re
from collections.abc import Iterable, Sequence

from trysquare.assay.globs import matches

# fmt: off
_USUAL_NAMES = {
    "package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", ".nvmrc", ".node-version",
    "pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs", "yarn.lock", ".yarnrc", ".yarnrc.yml",
    "bun.lock", "bun.lockb",
    "pyproject.toml", "setup.cfg", "uv.lock", "uv.toml", "poetry.lock", "poetry.toml", "Pipfile",
    "Pipfile.lock", ".python-version",
    "Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml",
    "go.mod", "go.sum", "go.work", "go.work.sum",
    "Gemfile", "Gemfile.lock", "composer.json", "composer.lock",
}
# fmt: on
_USUAL_PATHS = re.compile(
    r"(requirements|constraints).*\.(txt|in)$"
    r"|patches/[^/]+\.patch$|\.yarn/(releases|plugins)/|\.cargo/config(\.toml)?$|\.(whl|tgz)$"
)
_VERSION_COMMANDS = {
    ("node", "--version"): ("package.json",),
    ("python3", "--version"): ("pyproject.toml", "setup.cfg", "Pipfile", ".txt"),
    ("rustc", "--version"): ("Cargo.toml",),
    ("go", "version"): ("go.mod",),
    ("ruby", "--version"): ("Gemfile",),
    ("php", "--version"): ("composer.json",),
}


def manifests_among(names: Iterable[str], globs: Sequence[str] | None) -> list[str]:
    """Return the names that `install_files` covers, or with None the usual manifests at any depth."""
    if globs is not None:
        return [name for name in names if matches(name, globs)]
    return [name for name in names if name.rpartition("/")[2] in _USUAL_NAMES or _USUAL_PATHS.search(name)]


def version_commands(manifests: Iterable[str]) -> list[tuple[str, str]]:
    """Return the commands that print the versions of the languages which these manifests belong to."""
    names = list(manifests)
    return [argv for argv, ends in _VERSION_COMMANDS.items() if any(name.endswith(ends) for name in names)]
