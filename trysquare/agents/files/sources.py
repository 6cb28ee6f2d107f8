"""Reads the files that a cell's `agent_files` names, from a ref or from a working tree."""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from trysquare.agents import agent
from trysquare.agents.files.agent_tree import AgentTree
from trysquare.errors import Refusal, suggestion
from trysquare.spec.cell_changes import FilesSource
from trysquare.spec.config import address, is_url
from trysquare.spec.model import AgentFiles, Contents, Machine
from trysquare.workspace.files import EXECUTABLE
from trysquare.workspace.git import GitError, git, init
from trysquare.workspace.listing import Listing, content
from trysquare.workspace.repository import Repository


class Sources(ExitStack):
    """Reads each source once, for the length of a `with` block."""

    def __init__(self, machine: Machine, contents: Contents) -> None:
        super().__init__()
        self._machine = machine
        self._contents = contents
        self._read: dict[tuple[FilesSource, str, str], AgentFiles] = {}
        self._matched: set[str] = set()

    def read(self, source: FilesSource, repo: str, cli: str) -> AgentFiles:
        """Return the source's files for this agent.

        A source that cannot be read gives a `problem`, since a finished archive must outlive its branch.
        """
        key = source, repo if source.ref else "", cli
        if key not in self._read:
            try:
                self._read[key] = self._files(source, repo, cli)
            except Refusal as refusal:
                self._read[key] = AgentFiles(problem=str(refusal))
                self._matched.update(source.also)
        return self._read[key]

    def idle_globs(self) -> list[str]:
        """Return the globs of `also` that matched no file in any source."""
        return [glob for source, *_ in self._read for glob in source.also if glob not in self._matched]

    def _files(self, source: FilesSource, repo: str, cli: str) -> AgentFiles:
        listing = self._at_ref(repo, source.ref) if source.ref else _in_folder(source)
        tree = AgentTree(agent(cli).layout, listing)
        if source.path and (outside := [link for link in tree.links if not listing.resolve(link)]):
            raise Refusal(
                f"{source.path / outside[0]} is a link that leads out of its tree. Put a copy there."
            )
        files = {name: found.file for name, found in tree.files.items()}
        for glob in source.also:
            files |= (matching := tree.matching(glob))
            self._matched.update([glob] if matching else [])
        if odd := [name for name in files if not name.isprintable() or ".git" in name.lower().split("/")]:
            raise Refusal(f"The file {odd[0]!a} has a name that cannot be given to an agent. Rename it.")
        digests = {name: self._contents.add(content(files[name])) for name in sorted(files)}
        return AgentFiles(
            digests, tuple(name for name in digests if files[name].mode == EXECUTABLE), source.also
        )

    def _at_ref(self, repo: str, ref: str) -> Listing:
        where = address(self._machine, repo)
        if is_url(where):
            folder = Path(self.enter_context(TemporaryDirectory())) / "clone"
            init(folder, "", "--bare")
            try:
                git(folder, "--git-dir=.", "fetch", "--quiet", "--depth=1", "--", where, ref, as_user=True)
            except GitError as error:
                advice = "Give a branch, a tag or a commit's full id"
                raise Refusal(
                    f"Cannot fetch {ref!r} from the repository {repo!r}. {advice}.\n{error}"
                ) from None
            return Listing.of_commit(Repository(folder, repo, ours=True), "FETCH_HEAD")
        repository, name = Repository(Path(where), repo), f"{ref}^{{commit}}"
        commit, kind = repository.objects([name]).get(name, ("", ""))
        if kind != "commit":
            refs = os.fsdecode(repository.ask("for-each-ref", "--format=%(refname:short)")).split()
            remote = [other for other in refs if other.endswith(f"/{ref}")]
            hint = f"Did you mean {remote[0]!r}?" if remote else suggestion(ref, refs)
            raise Refusal(f"The repository {repo!r} has no branch, tag or commit {ref!r}. {hint}")
        return Listing.of_commit(repository, commit)


def _in_folder(source: FilesSource) -> Listing:
    assert source.path
    if not source.path.is_dir():
        raise Refusal(
            f"{source.path} is not a folder. Give the top of a working tree, relative to the scenario."
        )
    return Listing.of_folder(source.path, source.also)
