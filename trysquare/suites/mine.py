"""`tasks mine`: turn the commits whose tests need their change into tasks."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import msgspec
from msgspec import Struct

from trysquare.archive.files import write
from trysquare.errors import Refusal
from trysquare.measuring.screen import Screen
from trysquare.measuring.wording import count, shown
from trysquare.scoring.answer import BadAnswer
from trysquare.spec.model import Inputs, digest
from trysquare.spec.schema import TaskEntry
from trysquare.spec.tasks import default_protected, load_entry, resolve
from trysquare.suites import history
from trysquare.suites.bench import Bench
from trysquare.suites.history import Commit, Dropped
from trysquare.suites.prompts import draft_prompt
from trysquare.suites.recipe import Recipe
from trysquare.suites.shelf import Draft, Shelf
from trysquare.suites.trial import Finding, Flaw, Trial
from trysquare.workspace.repository import Repository
from trysquare.workspace.source import pin

_KEPT = "kept"
_BROKEN = (Flaw.FAILS_SOLVED, Flaw.UNPREPARED, Flaw.SLOW)
_PATIENCE = 10


class Search(Struct, frozen=True, kw_only=True):
    repo: str
    tip: str
    since: str | None
    test_globs: tuple[str, ...]
    """Empty for the usual ones."""
    most_lines: int
    limit: int
    repeats: int
    retry: bool


class Ledger:
    """What became of each commit that was tried, so that none is tried twice in the same way."""

    def __init__(self, path: Path, settings: str) -> None:
        self._path = path
        self._settings = settings
        try:
            data = path.read_bytes() if path.exists() else b"{}"
            self._outcomes = msgspec.json.decode(data, type=dict[str, tuple[str, str]])
        except msgspec.DecodeError as error:
            raise Refusal(f"{path} is damaged ({error}). Delete it, to try every commit again.") from None

    def get(self, task: str) -> str | None:
        settings, outcome = self._outcomes.get(task, ("", ""))
        return outcome if settings == self._settings or outcome == _KEPT else None

    def set(self, task: str, outcome: str) -> None:
        self._outcomes[task] = (self._settings, outcome)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write(self._path, msgspec.json.encode(self._outcomes))


class Miner:
    def __init__(self, shelf: Shelf, recipe: Recipe, search: Search, bench: Bench, screen: Screen) -> None:
        self._shelf = shelf
        self._recipe = recipe
        self._search = search
        self._bench = bench
        self._screen = screen
        self._image = shelf.scenario.agent.image if shelf.scenario else None
        settings = [recipe.fingerprint(shelf.reader()), search.test_globs, search.repeats, bench.load.timeout]
        self._ledger = Ledger(
            shelf.folder / "tasks/mined.json", digest([settings, self._image, bench.machine.isolation])[:12]
        )
        self._dropped: Counter[str] = Counter()
        self._failure = ""
        machine = bench.machine
        self._clone = pin(machine.workdir, search.repo, machine.repos[search.repo], search.tip).folder

    def mine(self) -> int:
        """Prints as it goes, and returns how many of the history's commits are tasks now."""
        search, screen, listed = self._search, self._screen, self._shelf.ids()
        commits = history.commits(self._clone, search.tip, search.since)
        fresh = [commit for commit in commits if _task_id(commit) not in listed]
        kept = before = len(commits) - len(fresh)
        broken = 0
        screen.start_bar("commits", len(fresh))
        drafts = self._drafts(fresh if kept < search.limit else [], self._shelf.file.exists())
        for draft, finding in self._bench.each(self._try, drafts):
            self._record(draft, finding)
            kept += not finding
            broken += bool(finding and finding.flaw in _BROKEN)
            if kept == search.limit:
                screen.say(f"Stopped at {count(kept, 'task')}. For more, raise --limit.")
                break
            if broken == _PATIENCE and not kept:
                screen.say(
                    f"Stopped: {_PATIENCE} commits fail, and none passes. Run again to go further back."
                )
                break
        screen.stop_bar()
        screen.say(f"\n{count(kept, 'task')} in {shown(self._shelf.file)}, {kept - before} new.")
        self._explain(kept)
        return kept

    def _drafts(self, commits: list[Commit], has_file: bool) -> Iterator[Draft]:
        for commit in commits:
            outcome = self._ledger.get(_task_id(commit))
            try:
                if outcome == _KEPT and has_file:
                    raise Dropped("was kept before, and you removed it")
                if outcome and outcome != _KEPT and not self._search.retry:
                    raise Dropped(outcome)
                yield self._draft(commit)
            except Dropped as why:
                self._dropped[str(why)] += 1
                self._screen.advance()

    def _draft(self, commit: Commit) -> Draft:
        globs = self._search.test_globs
        parts = history.split(self._clone, commit, globs or history.TEST_GLOBS, self._search.most_lines)
        if not (prompt := draft_prompt(parts.message, parts.code)):
            raise Dropped("has no message to make a prompt of")
        try:
            Repository(self._clone, self._search.repo, ours=True).check_supported(commit.parents)
        except Refusal:
            raise Dropped("has submodules or Git LFS files") from None
        command = self._recipe.command_for(parts.tests)
        return Draft(
            id=_task_id(commit),
            repo=self._search.repo,
            etalon=commit.parents[0],
            prompt=prompt,
            hidden=parts.tests,
            command=command,
            solution=parts.solution,
            keys=self._recipe.keys,
            protected=(*globs, *default_protected(parts.tests, command)) if globs else None,
        )

    def _try(self, draft: Draft) -> Finding | None:
        reader = self._shelf.reader()
        with self._bench.site(digest(draft.id), reader.contents) as site:
            # Through its files, so that the task that is tried is the one that a scenario will load.
            entry = msgspec.convert(draft.write(site.scratch, str(site.scratch / "draft")), TaskEntry)
            brief = load_entry(entry, resolve(self._recipe.inherited, reader, "[task]"), reader)
            inputs = Inputs(
                repo=draft.repo,
                etalon=draft.etalon,
                history=False,
                setup=brief.base.get("setup"),
                image=self._image,
                cli="command",
                provider="",
                model="",
                thinking="",
                prompt="",
            )
            trial = Trial(site, brief.task, inputs, draft.etalon, self._search.repeats)
            try:
                return trial.finding("hidden_tests", hasty=True) or trial.leak(history=True)
            except BadAnswer as error:
                raise Refusal(f"{error}\nInstall that program, or correct --test-command.") from None

    def _record(self, draft: Draft, finding: Finding | None) -> None:
        if finding:
            self._dropped[finding.flaw] += 1
            if finding.flaw in _BROKEN and not self._failure:
                self._failure = f"{draft.id} {finding.flaw}:\n{indent(finding.detail, '    ')}"
        else:
            self._shelf.add(draft)
        self._ledger.set(draft.id, finding.flaw.value if finding else _KEPT)
        subject = draft.prompt.partition("\n")[0][:60]
        self._screen.say(
            f"--  {draft.id}  {subject}: {finding.flaw}" if finding else f"ok  {draft.id}  {subject}"
        )
        if finding and finding.flaw in _BROKEN:
            self._screen.say(indent("\n".join(finding.detail.splitlines()[-2:]), "      "))
        self._screen.advance()

    def _explain(self, kept: int) -> None:
        say = self._screen.say
        if self._dropped:
            say(f"{count(self._dropped.total(), 'commit')} dropped:")
        for why, number in self._dropped.most_common():
            say(f"  {number:>5}  {why}")
        if sum(self._dropped[flaw] for flaw in _BROKEN) > kept:
            say(f"\n{self._failure}".rstrip())
            say("If the tests lack something, give --setup or --test-command; or install it and add --retry.")


def _task_id(commit: Commit) -> str:
    return commit.id[:10]
