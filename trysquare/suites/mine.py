"""Turns the commits whose tests need their change into tasks, for `tasks mine`."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from trysquare.errors import Refusal
from trysquare.execution.host import Host
from trysquare.execution.survey import REPEATS
from trysquare.launch.events import Advanced, Events, Progress
from trysquare.spec.model import Inputs, digest
from trysquare.spec.schema import TaskEntry
from trysquare.spec.tasks import default_protected, load_entry, resolve
from trysquare.suites import history
from trysquare.suites.acceptance import acceptance
from trysquare.suites.check_pool import CheckPool
from trysquare.suites.commit_commands import CommitCommands
from trysquare.suites.history import Commit, Dropped
from trysquare.suites.interface import interface
from trysquare.suites.literals import expected_errors, expected_outputs, needed_literals
from trysquare.suites.new_names import is_private, needed_names
from trysquare.suites.prompts import draft_prompt
from trysquare.suites.source_text import SourceText, patched_files
from trysquare.suites.spread import Place, spread
from trysquare.suites.task_check import Flaw, TaskCheck, TaskFault
from trysquare.suites.task_folder import TaskDraft, TaskFolder
from trysquare.suites.test_setup import TestSetup, with_tests
from trysquare.suites.tried_commits import FILE, KEPT, TriedCommits
from trysquare.validators.base import BadAnswer
from trysquare.wording import counted, shown
from trysquare.workspace.repository import Repository
from trysquare.workspace.source import pin

MOST_LINES, TIMEOUT = 500, 120
_RULES = 3
"""Raising this has the commits that earlier rules dropped tried again."""
_BROKEN = (Flaw.FAILS_SOLVED, Flaw.UNPREPARED, Flaw.SLOW)
_PATIENCE = 10
_WEIGHED_PER_TASK = 3


class MiningOptions(Struct, frozen=True, kw_only=True):
    repo: str
    tip: str
    base: str | None = None
    """The search stops at this commit."""
    since: datetime | None = None
    within: tuple[str, ...] = ()
    """A commit must change a source that one of these globs matches, if there are any."""
    test_globs: tuple[str, ...] = ()
    """These globs match the test files. With none, the usual ones apply."""
    most_lines: int = MOST_LINES
    limit: int
    repeats: int = REPEATS
    retry: bool = False


class Miner:
    def __init__(
        self,
        tasks_folder: TaskFolder,
        test_setup: TestSetup,
        commands: CommitCommands,
        search: MiningOptions,
        host: Host,
        pool: CheckPool,
        events: Events,
    ) -> None:
        self._tasks_folder = tasks_folder
        self._test_setup = test_setup
        self._commands = commands
        self._search = search
        self._pool = pool
        self._events = events
        self._image = tasks_folder.scenario.agent.image if tasks_folder.scenario else None
        machine, given = host.machine, test_setup.fingerprint(tasks_folder.reader())
        settings = [_RULES, given, search.test_globs, search.repeats, host.limits.timeout]
        tried_with = digest([settings, self._image, machine.isolation])[:12]
        self._tried = TriedCommits(tasks_folder.folder / FILE, tried_with)
        self._dropped: Counter[str] = Counter()
        self._failure = ""
        self._one_per_etalon: dict[str, threading.Lock] = defaultdict(threading.Lock)
        """Two branches may start at one commit, and one's template must not be removed under the other."""
        self._clone = pin(machine.workdir, search.repo, machine.repos[search.repo], search.tip).folder

    def mine(self) -> int:
        """Try the commits one by one, and return how many of the history's commits are tasks now."""
        search, events, listed = self._search, self._events, self._tasks_folder.ids()
        commits = history.commits(self._clone, search.tip, search.base, search.since)
        fresh = [commit for commit in commits if _task_id(commit) not in listed]
        kept = before = len(commits) - len(fresh)
        broken = 0
        events.emit(Progress("commits", len(fresh)))
        drafts = self._drafts(fresh if kept < search.limit else [], self._tasks_folder.file.exists())
        ordered = spread(drafts, lambda draft: draft.place, _WEIGHED_PER_TASK * search.limit)
        for _, (draft, fault, fingerprint) in self._pool.each(self._try, ordered):
            self._record(draft, fault, fingerprint)
            kept += not fault
            broken += bool(fault and fault.flaw in _BROKEN)
            if kept == search.limit:
                break
            if broken == _PATIENCE and not kept:
                events.say(
                    f"Stopped: {_PATIENCE} commits fail, and none passes. Run again to go further back."
                )
                break
        events.emit(Progress())
        events.say(f"\n{counted(kept, 'task')} in {shown(self._tasks_folder.file)}, {kept - before} new.")
        self._explain(kept)
        return kept

    def _drafts(self, commits: list[Commit], has_file: bool) -> Iterator[TaskDraft]:
        for commit in commits:
            outcome = self._tried.get(_task_id(commit))
            try:
                if outcome == KEPT and has_file:
                    raise Dropped("was kept before, and you removed it")
                if outcome and outcome != KEPT and not self._search.retry:
                    raise Dropped(outcome)
                yield self._draft(commit)
            except Dropped as why:
                self._dropped[str(why)] += 1
                self._events.emit(Advanced())

    def _draft(self, commit: Commit) -> TaskDraft:
        globs = self._search.test_globs
        parts = history.split(
            self._clone, commit, globs or history.TEST_GLOBS, self._search.most_lines, self._search.within
        )
        tests = [SourceText.whole(name, file.open().read()) for name, file in parts.tests.items()]
        needed = needed_names(parts.code, tests, self._clone, commit.parents[0])
        if any(is_private(name, path) for name, path in needed.items()):
            raise Dropped("has tests that need new private names")
        # `tasks check` sees only the patch, and must find no text there that the prompt lacks.
        patched, etalon = patched_files(parts.solution.decode(errors="replace")), commit.parents[0]
        literals = needed_literals(patched, tests, self._clone, etalon)
        examples = expected_outputs(parts.code, parts.test_changes, self._clone, etalon)
        errors = expected_errors(parts.code, parts.test_changes)
        # Naming a warning would not say when it is due, so a commit that is silent about it is no fair task.
        said = draft_prompt(parts.message, parts.documents, parts.code, "")
        if any(name.endswith("Warning") for name in errors) and not re.search(r"(?i)warn|deprecat", said):
            raise Dropped("has tests that expect a warning which it does not mention")
        section = interface(parts.code, parts.test_changes, needed, literals, examples, errors)
        if not (prompt := draft_prompt(parts.message, parts.documents, parts.code, section)):
            raise Dropped("has no message to make a prompt of")
        try:
            Repository(self._clone, self._search.repo, ours=True).check_supported(commit.parents)
        except Refusal:
            raise Dropped("has files that the partial clone cannot get") from None
        try:
            own, after = self._commands.at(etalon), self._commands.at(commit.id)
        except Refusal:
            raise Dropped("has a manifest that does not parse") from None
        if own.test != after.test:
            raise Dropped("changes how the tests are run")
        command = with_tests(own.test, parts.tests, folder=own.folder)
        return TaskDraft(
            id=_task_id(commit),
            repo=self._search.repo,
            etalon=etalon,
            test_changes=parts.test_changes,
            prompt=prompt,
            hidden=parts.tests,
            command=command,
            solution=parts.solution,
            keys=own.keys | self._test_setup.keys,
            report=self._test_setup.report,
            place=Place(
                str(Path(max(parts.lines, key=parts.lines.__getitem__)).parent),
                sum(parts.lines.values()),
                history.manifests_id(self._clone, etalon) if self._test_setup.task.install else "",
            ),
            protected=(*globs, *default_protected(parts.tests, command)) if globs else None,
        )

    def _try(self, draft: TaskDraft) -> tuple[TaskDraft, TaskFault | None, str]:
        """Return the draft with what its tests have shown, its fault if any, and the trial's fingerprint."""
        reader = self._tasks_folder.reader()
        # It goes through its files, so that the task that is tried is the one that a scenario will load.
        with TemporaryDirectory(dir=self._pool.executor.scratch) as folder:
            entry = msgspec.convert(draft.write(Path(folder), folder), TaskEntry)
            loaded = load_entry(entry, resolve(self._test_setup.inherited, reader, "[task]"), reader)
            inputs = Inputs(
                repo=draft.repo,
                etalon=draft.etalon,
                history=False,
                install=loaded.base.get("install", ()),
                install_files=loaded.base.get("install_files"),
                setup=loaded.base.get("setup"),
                network=loaded.base.get("network", ()),
                image=self._image,
                cli="command",
                provider="",
                model="",
                thinking="",
                prompt=reader.contents.add(b""),
            )
        check = TaskCheck(self._pool, loaded.task, inputs, reader.contents, draft.etalon)
        try:
            with self._one_per_etalon[draft.etalon]:
                fault = check.fault(["hidden_tests"], self._search.repeats, hasty=True)
                fault = fault or check.leak(history=True)
                self._pool.executor.discard(inputs, draft.etalon)
        except BadAnswer as error:
            if not inputs.install:
                raise Refusal(f"{error}\nInstall that program, or correct --test-command.") from None
            # Another commit's install may well have the program.
            fault = TaskFault(Flaw.UNPREPARED, str(error))
        prompt = draft.prompt + acceptance(check.unmet, draft.test_changes)
        shown = replace(draft, prompt=prompt, report=draft.report or check.reported)
        return shown, fault, check.fingerprint(self._search.repeats)

    def _record(self, draft: TaskDraft, fault: TaskFault | None, fingerprint: str) -> None:
        if fault:
            self._dropped[fault.flaw] += 1
            if fault.flaw in _BROKEN and not self._failure:
                self._failure = f"{draft.id}  {draft.title}: {fault.flaw}:\n{indent(fault.detail, '    ')}"
        else:
            self._tasks_folder.add(draft)
        self._tried.set(draft.id, fault.flaw.value if fault else KEPT, fingerprint)
        self._events.say(
            f"--  {draft.id}  {draft.title}: {fault.flaw}" if fault else f"ok  {draft.id}  {draft.title}"
        )
        if fault and fault.flaw in _BROKEN:
            self._events.say(indent("\n".join(_telling_lines(fault)), "      "))
        self._events.emit(Advanced())

    def _explain(self, kept: int) -> None:
        say = self._events.say
        if self._dropped:
            say(f"{counted(self._dropped.total(), 'commit')} dropped:")
        for why, number in self._dropped.most_common():
            say(f"  {number:>5}  {why}")
        if sum(self._dropped[flaw] for flaw in _BROKEN) > kept:
            say(f"\n{self._failure}".rstrip())
            say("If the tests lack something, give --setup or --test-command; or install it and add --retry.")


def _telling_lines(fault: TaskFault) -> list[str]:
    """Return the first line, which names the failing tests, and the last that the command printed."""
    first, *rest = fault.detail.splitlines() or [""]
    return [line[:200] for line in (first, *rest[-1:])]


def _task_id(commit: Commit) -> str:
    return commit.id[:10]
