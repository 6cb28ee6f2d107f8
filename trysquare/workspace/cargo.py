"""Warm Rust builds.

Cargo tells fresh from stale by modification times, so two trees that share a target folder run each
other's binaries. The cache therefore lies inside each tree: it is copied and reset with the sources
that it was built from, times included.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trysquare.spec.model import Build, digest
from trysquare.workspace.files import remove, system
from trysquare.workspace.source import Source, exclusive

CACHES = ".trusty-tools/cargo-target"
CACHE = ".git/cargo"
"""Within a tree. Nothing under .git is in a patch, in `git status` or removed by `git clean`."""
OLDEST_SCCACHE = (0, 10)
"""Of those known to take a socket. An older one would share one server between all runs."""
_MOST_KEPT = 4


def is_rust(source: Source) -> bool:
    return "Cargo.toml" in source.files


def owner_and_repo(address: str) -> Path:
    words = re.split(r"[/:]+", address.rstrip("/").removesuffix(".git"))
    # What stands before an @ may be a token.
    names = [re.sub(r"[^\w.+-]|^\.", "-", word.rpartition("@")[2]) for word in words if word]
    return Path(*["local", "repo"][: max(0, 2 - len(names))], *names[-2:])


def store(build: Build, address: str) -> Path:
    """Where warm caches wait for the next matrix. No run ever sees it."""
    return build.cargo_target_dir or Path.home() / CACHES / owner_and_repo(address)


def variables(build: Build, tree: Path) -> dict[str, str]:
    """`tree` is the path that the command sees."""
    cache = tree / CACHE
    found = {
        "CARGO_TARGET_DIR": str(cache / "target"),
        # Downloaded crates too: built from another path, each would be compiled again.
        "CARGO_HOME": str(cache / "home"),
        "CARGO_BUILD_JOBS": str(build.jobs),
    }
    return found | (
        {"RUSTC_WRAPPER": "sccache", "SCCACHE_DIR": str(cache / "sccache")} if build.sccache else {}
    )


def own_server(tree: Path) -> dict[str, str]:
    """sccache compiles in a server, and another run's would compile that run's files."""
    return {"SCCACHE_SERVER_UDS": f"/tmp/trysquare-{digest(bytes(tree))[:16]}.sock"}


def sccache_problem(version: str) -> str | None:
    """`version` is what `sccache --version` printed."""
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
    """Around a template's `setup`: start from what the same set-up built before, and keep what it builds.

    Only the same `key`: a cache from a later commit would hold the solution, compiled.
    With no `folder`, nothing is kept.
    """
    if not folder:
        _furnish(tree / CACHE / "home")
        yield
        return
    cache, kept = tree / CACHE, folder / f"warm-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder):
        if kept.exists():
            system("cp", "-a", kept, cache)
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


def _furnish(home: Path) -> None:
    """Where the user's cargo finds crates, and nothing else of its settings: they may hold tokens."""
    import tomli_w

    home.mkdir(parents=True, exist_ok=True)
    # Cargo itself reports a config that is broken.
    with suppress(FileNotFoundError, ValueError):
        own = tomllib.loads((_user_home() / "config.toml").read_text("utf-8-sig"))
        registries = {
            name: {"index": r["index"]} for name, r in own.get("registries", {}).items() if "index" in r
        }
        (home / "config.toml").write_text(
            tomli_w.dumps({"source": own.get("source", {}), "registries": registries})
        )


@contextmanager
def _user_registries(home: Path) -> Iterator[None]:
    """`setup` may log in to them. The link is gone before any agent comes."""
    _furnish(home)
    link = home / "credentials.toml"
    link.symlink_to(_user_home() / link.name)
    yield
    link.unlink(missing_ok=True)


def _user_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
