"""Questions to a repository that must be answered before anything is spent."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from trysquare.errors import Refusal, suggestion
from trysquare.workspace.git import GitError, git, paths


def is_commit(etalon: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", etalon) is not None


def ref(etalon: str) -> str:
    return etalon.lower() if is_commit(etalon) else f"refs/tags/{etalon}"


class Repository:
    """One of the user's, or our clone of it. `name` is what messages call it."""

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
        """The id and type of each name that exists."""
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
        """The commit of each etalon that the repository has."""
        found = self.objects(f"{ref(etalon)}^{{commit}}" for etalon in etalons)
        return {
            etalon: found[name][0] for etalon in etalons if (name := f"{ref(etalon)}^{{commit}}") in found
        }

    def check_supported(self, commits: Collection[str]) -> None:
        """A tree without its submodules or its LFS files would fail every run for no fault of the agent."""
        patterns = ("-e", "filter=lfs", "-e", r"^\[submodule")
        hints = (
            self._grep(*patterns, *commits, "--", ":(glob)**/.gitattributes", ".gitmodules")
            if commits
            else []
        )
        for commit in {hint[:40] for hint in hints}:
            listing = paths(self.ask("ls-tree", "-r", "-z", commit))
            modules = [line.partition("\t")[2] for line in listing if line.startswith("160000")]
            pointers = [
                hit[41:] for hit in self._grep("-e", "^version https://git-lfs.github.com/spec/v1$", commit)
            ]
            for kind, names in (("submodules", modules), ("Git LFS pointers", pointers)):
                if names:
                    raise Refusal(
                        f"The repository {self.name!r} has {kind} at {commit[:12]} ({', '.join(names[:5])}), "
                        "which trysquare does not fetch. Tag a commit that holds them as plain files."
                    )

    def check_free(self, commit: str, given: Collection[str]) -> None:
        """A given file goes neither over a tracked one nor through one."""
        steps = {str(step) for path in given for step in (path, *PurePosixPath(path).parents[:-1])}
        for name, (_, kind) in (
            self.objects(f"{commit}:{step}" for step in sorted(steps)).items() if steps else ()
        ):
            if (path := name[41:]) in given or kind != "tree":
                raise Refusal(
                    f"A `files` brick would write over {path!r}, which the repository {self.name!r} tracks. "
                    "Give it another destination; to change the rules file, use `context`."
                )

    def _grep(self, *arguments: str) -> list[str]:
        return paths(
            self.ask("grep", "-G", "-I", "-l", "-z", "--no-color", "--no-recurse-submodules", *arguments)
        )


def no_such_etalon(name: str, etalon: str, refs: list[str]) -> Refusal:
    tags = [ref.removeprefix("refs/tags/") for ref in refs if ref.startswith("refs/tags/") and "^" not in ref]
    if etalon == "HEAD" or f"refs/heads/{etalon}" in refs or f"refs/remotes/{etalon}" in refs:
        return Refusal(
            f"The etalon {etalon!r} is a branch of {name!r}, and a branch moves. "
            f"Pin it (git tag my-etalon {etalon}), or give the commit's 40 hex digits."
        )
    if re.fullmatch(r"[0-9a-fA-F]{7,39}", etalon):
        return Refusal(
            f"The etalon {etalon} is no tag of {name!r}. For a commit, give all 40 digits: "
            f"git rev-parse {etalon}"
        )
    if is_commit(etalon):
        return Refusal(f"The repository {name!r} has no commit {etalon}. Check it, or fetch it there.")
    hint = suggestion(etalon, tags) if tags else f"Create it: git tag {etalon}"
    return Refusal(f"The repository {name!r} has no tag {etalon!r} for the etalon. {hint}")
