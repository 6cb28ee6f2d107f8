"""Makes a commit that holds an etalon's submodules and Git LFS files as plain files.

Everything after it, from the checkout to the patch, then needs to know of neither.
"""

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from trysquare.errors import Refusal
from trysquare.spec.config import is_url
from trysquare.workspace.git import GitError, git, paths
from trysquare.workspace.repository import Repository

_SUBMODULE = "160000"
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n(?:ext.*\n)*oid sha256:(\w{64})\s+size \d+\s*"
)


class TreeEntry(NamedTuple):
    mode: str
    id: str
    path: str


def whole_ref(commit: str) -> str:
    return f"refs/whole/{commit}"


def list_tree(clone: Path, commit: str) -> list[TreeEntry]:
    listing = os.fsdecode(git(clone, "ls-tree", "-r", "-z", commit))
    return [TreeEntry(*fields) for fields in re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listing)]


def is_whole(clone: Path, commit: str, entries: list[TreeEntry]) -> bool:
    return not (_submodules(clone, commit, entries) or _pointers(clone, commit, entries))


def make_whole(clone: Path, commit: str, address: str) -> str:
    """Return the child of `commit` that has every file. Its id is the same on every machine."""
    name = whole_ref(commit)
    # A cluster's worker is sent it, and has no access to where the parts come from.
    for sources in ([], [address] if not is_url(address) else []):
        with suppress(GitError):
            for source in sources:
                _fetch(clone, source, f"{name}:{name}")
            return git(clone, "rev-parse", "--verify", name).decode().strip()
    lines = "".join(f"{e.mode} {e.id}\t{e.path}\0" for e in _whole_entries(clone, commit, [address]))
    git(clone, "read-tree", "--empty")
    git(clone, "update-index", "-z", "--index-info", stdin=os.fsencode(lines))
    tree, message = git(clone, "write-tree").decode().strip(), "Check out submodules and Git LFS files"
    whole = git(clone, "commit-tree", "-p", commit, "-m", message, tree).decode().strip()
    git(clone, "update-ref", name, whole)
    return whole


def _whole_entries(clone: Path, commit: str, addresses: list[str]) -> Iterator[TreeEntry]:
    """Yield the commit's files. `addresses` are where its repository is, the published one last."""
    entries = list_tree(clone, commit)
    modules, pointers = _submodules(clone, commit, entries), _pointers(clone, commit, entries)
    local = [Path(a.removeprefix("file://")) for a in addresses if not is_url(a) or a.startswith("file://")]
    local = [folder for folder in local if folder.is_dir()] if modules or pointers else []
    published = next(filter(None, (_setting(f, "remote.origin.url") for f in local)), addresses[-1])
    for entry in entries:
        if entry.path in modules:
            name, url = modules[entry.path]
            own = [place for f in local for place in (f / entry.path, _git_folder(f) / "modules" / name)]
            places = [
                str(place) for place in own if (place / ".git").exists() or (place / "objects").exists()
            ]
            url = next(filter(None, (_setting(f, f"submodule.{name}.url") for f in local)), url)
            places.append(_resolved(url, published))
            _fetch_submodule(clone, entry, places, may_be_local=bool(local))
            for inner in _whole_entries(clone, entry.id, places):
                yield inner._replace(path=f"{entry.path}/{inner.path}")
        elif entry.path in pointers:
            yield entry._replace(id=_large_file(clone, commit, entry, local, published))
        else:
            yield entry


def _submodules(clone: Path, commit: str, entries: list[TreeEntry]) -> dict[str, tuple[str, str]]:
    """Return each submodule's name and URL by its path, but for those that git itself would leave empty."""
    links = {entry.path for entry in entries if entry.mode == _SUBMODULE}
    if not (links and any(entry.path == ".gitmodules" for entry in entries)):
        return {}
    listed = paths(git(clone, "config", "-z", "--list", f"--blob={commit}:.gitmodules"))
    keys = {key: value for key, _, value in (line.partition("\n") for line in listed)}
    sections = (key.removesuffix(".path") for key in keys if key.endswith(".path"))
    return {
        path: (section.removeprefix("submodule."), keys.get(f"{section}.url", ""))
        for section in sections
        if (path := posixpath.normpath(keys[f"{section}.path"])) in links
        and keys.get(f"{section}.update") != "none"
    }


def _pointers(clone: Path, commit: str, entries: list[TreeEntry]) -> set[str]:
    def grep(pattern: str, *places: str) -> set[str]:
        hits = git(clone, "grep", "-GIlz", "-e", pattern, commit, "--", *places, accept=(0, 1))
        return {hit.partition(":")[2] for hit in paths(hits)}

    has_attributes = any(entry.path.endswith(".gitattributes") for entry in entries)
    if not (has_attributes and grep("filter=lfs", ":(glob)**/.gitattributes")):
        return set()
    found = grep("^version https://git-lfs.github.com/spec/v1")
    return {name for name in found if _POINTER.fullmatch(git(clone, "cat-file", "blob", f"{commit}:{name}"))}


def _setting(repository: Path, key: str) -> str:
    return os.fsdecode(Repository(repository, repository.name).ask("config", "--get", key)).strip()


def _git_folder(repository: Path) -> Path:
    found = Repository(repository, repository.name).ask("rev-parse", "--git-common-dir")
    return repository / os.fsdecode(found).rstrip("\n")


def _resolved(url: str, base: str) -> str:
    """Return a submodule's URL, which may be relative to that of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    host, path = re.fullmatch(r"(\w+://[^/]*|[^/]*:)?(.*)", base, re.DOTALL).groups("")  # type: ignore[union-attr]
    return host + posixpath.normpath(posixpath.join(path, url))


def _fetch(clone: Path, address: str, *wanted: str) -> None:
    options = ("--quiet", "--force", "--update-shallow", "--no-tags", "--no-recurse-submodules")
    git(clone, "--git-dir=.", "fetch", *options, "--", address, *wanted, as_user=True)


def _fetch_submodule(clone: Path, entry: TreeEntry, places: list[str], *, may_be_local: bool) -> None:
    kept, said = f"refs/submodules/{entry.id}", "it has no address that may be used"
    # As in git, a repository from elsewhere may not name one of this machine's.
    usable = [p for p in places if p and (may_be_local or (is_url(p) and not p.startswith("file://")))]
    # Some servers give a commit only as part of a branch or a tag.
    for wanted in ([f"{entry.id}:{kept}"], [f"refs/{k}/*:{kept}-{k}/*" for k in ("heads", "tags")]):
        for place in usable:
            try:
                _fetch(clone, place, *wanted)
                git(clone, "update-ref", kept, f"{entry.id}^{{commit}}")
                return
            except GitError as error:
                said = str(error)
    raise Refusal(
        f"Cannot fetch the submodule {entry.path} at {entry.id[:12]}: {said}\n"
        "Restore your access to it, or use a local clone in which `git submodule update --init` has run."
    )


def _large_file(clone: Path, commit: str, entry: TreeEntry, local: list[Path], published: str) -> str:
    """Store the file that a Git LFS pointer stands for, and return its id."""
    pointer = git(clone, "cat-file", "blob", entry.id)
    oid = _POINTER.findall(pointer)[0].decode()
    stored = (_git_folder(folder) / "lfs/objects" / oid[:2] / oid[2:4] / oid for folder in local)
    path = next((path for path in stored if path.is_file()), None)
    with path.open("rb") if path else TemporaryFile(dir=clone) as file:
        said = "" if path else _download(clone, commit, pointer, published, file)
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != oid:
            raise Refusal(
                f"Cannot get {entry.path} from Git LFS: {said or 'the stored copy is damaged'}\n"
                f"Mend that, or use a local clone in which `git lfs fetch origin {commit[:12]}` has run."
            )
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        return git(clone, "hash-object", "-w", "--no-filters", "--stdin", stdin=file).decode().strip()


def _download(clone: Path, commit: str, pointer: bytes, published: str, file: IO[bytes]) -> str:
    """Have git-lfs write the file, and return what went wrong, if anything did."""
    if not shutil.which("git-lfs"):
        return "the git-lfs program is not installed"
    options = [
        "-c",
        f"remote.origin.url={published if is_url(published) else Path(published).absolute().as_uri()}",
    ]
    with suppress(GitError):
        server = git(clone, "config", f"--blob={commit}:.lfsconfig", "lfs.url").decode().strip()
        options += ["-c", f"lfs.url={server}"]
    try:
        git(clone, "--git-dir=.", *options, "lfs", "smudge", stdin=pointer, stdout=file, as_user=True)
    except GitError as error:
        return str(error)[-500:]
    return "git-lfs was told to skip it (GIT_LFS_SKIP_SMUDGE or lfs.fetchexclude)"
