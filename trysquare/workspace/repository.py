"""Asks a repository what must be known before anything is spent."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from trysquare.errors import Refusal, suggestion
from trysquare.workspace.git import GitError, git


def is_commit(etalon: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", etalon) is not None


def ref(etalon: str) -> str:
    return etalon.lower() if is_commit(etalon) else f"refs/tags/{etalon}"


class Repository:
    """This is a repository of the user's, or our clone of one. `name` is what messages call it."""

    def __init__(self, folder: Path, name: str, *, ours: bool = False) -> None:
        self.folder = folder
        self.name = name
        self._ours = ours

    def ask(self, *arguments: str, stdin: bytes = b"") -> bytes:
        try:
            return git(self.folder, *arguments, stdin=stdin, as_user=not self._ours, accept=(0, 1))
        except GitError as error:
            raise Refusal(
                f"Cannot read the repository {self.name!r} at {self.folder}: {error}\n"
                "In [repos], give the top folder of a git repository, or its URL."
            ) from None

    def objects(self, names: Iterable[str]) -> dict[str, tuple[str, str]]:
        """Return the id and type of each name that exists."""
        asked = list(names)
        stdin = os.fsencode("".join(f"{name}\n" for name in asked))
        lines = os.fsdecode(self.ask("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=stdin))
        answers = (line.rpartition(" ") for line in lines.splitlines())
        return {
            name: (id_, kind)
            for name, (id_, _, kind) in zip(asked, answers, strict=True)
            if kind != "missing"
        }

    def commits(self, etalons: Collection[str]) -> dict[str, str]:
        """Return the commit of each etalon that the repository has."""
        names = {etalon: f"{ref(etalon)}^{{commit}}" for etalon in etalons}
        found = self.objects(names.values())
        return {etalon: found[name][0] for etalon, name in names.items() if name in found}

    def promisors(self) -> list[str]:
        """Return the addresses from which this repository, if it is a partial clone, gets what it lacks."""
        # A plain repository is told by its files, which spares every `validate` a process.
        dot_git = self.folder / ".git"
        packs = (dot_git if dot_git.is_dir() else self.folder) / "objects/pack"
        if not (dot_git.is_file() or any(packs.glob("*.promisor"))):
            return []
        lines = os.fsdecode(self.ask("config", "--bool", "--get-regexp", r"^remote\..*\.promisor$"))
        remotes = re.findall(r"(?m)^remote\.(.*)\.promisor true$", lines)
        return [os.fsdecode(self.ask("ls-remote", "--get-url", remote)).strip() for remote in remotes]

    def check_supported(self, commits: Collection[str]) -> None:
        """Refuse commits of a partial clone whose files cannot be had."""
        if not commits:
            return
        origins = self.promisors()
        if origins and b"\n?" in self.ask("rev-list", "--objects", "--missing=print", *commits):
            try:
                git(self.folder, "ls-remote", "--", origins[0], "HEAD", as_user=True)
            except GitError as error:
                raise Refusal(
                    f"The repository {self.name!r} is a partial clone, and the remote that has the rest "
                    f"cannot be reached. Restore your access to it, or use a full clone.\n{error}"
                ) from None

    def check_free(self, commit: str, given: Collection[str]) -> None:
        """Refuse a given file that would replace a tracked one, or need a folder in its place."""
        steps = {str(step) for path in given for step in (path, *PurePosixPath(path).parents[:-1])}
        found = self.objects(f"{commit}:{step}" for step in sorted(steps)) if steps else {}
        for name, (_, kind) in found.items():
            if (path := name.partition(":")[2]) in given or kind != "tree":
                raise Refusal(
                    f"A `files` brick would write over {path!r}, which the repository {self.name!r} tracks. "
                    "Give it another destination; to change the rules file, use `context`."
                )


def no_such_etalon(name: str, etalon: str, refs: list[str]) -> Refusal:
    tags = [ref.removeprefix("refs/tags/") for ref in refs if ref.startswith("refs/tags/") and "^" not in ref]
    if etalon == "HEAD" or f"refs/heads/{etalon}" in refs or f"refs/remotes/{etalon}" in refs:
        return Refusal(
            f"The etalon {etalon!r} is a branch of {name!r}, and a branch moves. "
            f"Pin it (git tag my-etalon {etalon}), or give the commit's full id."
        )
    if is_commit(etalon):
        return Refusal(f"The repository {name!r} has no commit {etalon}. Check it, or fetch it there.")
    if re.fullmatch(r"[0-9a-fA-F]{7,63}", etalon):
        return Refusal(
            f"The etalon {etalon} is no tag of {name!r}. For a commit, give its full id: "
            f"git rev-parse {etalon}"
        )
    hint = suggestion(etalon, tags) if tags else f"Create it: git tag {etalon}"
    return Refusal(f"The repository {name!r} has no tag {etalon!r} for the etalon. {hint}")
