"""The built-in checks, which need no code."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trysquare.assay import Metric
from trysquare.assay.globs import matches
from trysquare.assay.script import payload
from trysquare.assay.suite import Ran, Unstarted, suite
from trysquare.errors import Interrupted
from trysquare.measuring.site import Site
from trysquare.sandbox.base import Job, Place
from trysquare.sandbox.processes import tail
from trysquare.scoring.answer import Answer, BadAnswer, read_answer
from trysquare.scoring.runner_settings import changed_settings
from trysquare.scoring.subject import Subject, rebuilt
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.patch import place


def check(site: Site, subject: Subject, metrics: Sequence[str]) -> Answer:
    return read_answer(payload({name: _CHECKS[name](site, subject) for name in metrics}), metrics)


def _delivered(site: Site, subject: Subject) -> Metric:
    return (
        Metric(True)
        if subject.work
        else Metric(False, "changed nothing but by-products" if subject.changes else "changed nothing")
    )


def _in_scope(site: Site, subject: Subject) -> Metric:
    outside = [
        change.path for change in subject.work if not matches(change.path, subject.judging.scope or ())
    ]
    more = f" and {len(outside) - 10} more" if len(outside) > 10 else ""
    return Metric(False, f"outside the scope: {', '.join(outside[:10])}{more}") if outside else Metric(True)


def _tests(site: Site, subject: Subject) -> Metric:
    with rebuilt(site, subject) as tree:
        return _suite(site, subject, tree, subject.judging.test_command or ())


def _hidden_tests(site: Site, subject: Subject) -> Metric:
    hidden = subject.judging.hidden
    assert hidden
    with rebuilt(site, subject, hidden.protected) as tree:
        settings = changed_settings(site, subject, tree) if hidden.protected else {}
        place(tree, settings)
        for name, key in hidden.files.items():
            File(EXECUTABLE if name in hidden.executable else REGULAR, site.contents[key]).put(tree, name)
        metric = _suite(site, subject, tree, hidden.command)
    names = (change.path for change in subject.work if change.path not in hidden.files)
    undone = [name for name in names if name in settings or matches(name, hidden.protected)]
    # A `protected` that is too wide fails correct work, and nothing else would show it.
    if undone and metric.value is False:
        return Metric(False, f"{metric.reason}\nprotected, so put back first: {', '.join(undone[:10])}")
    return metric


def _suite(site: Site, subject: Subject, tree: Path, command: Sequence[str]) -> Metric:
    with site.spare() as spare:

        def run(argv: Sequence[str]) -> Ran:
            outcome = site.run(Job(argv, Place(tree, spare / "home")), spare)
            if outcome.how == "interrupted":
                raise Interrupted
            stdout, stderr = (tail(spare / name).replace(f"{tree}/", "") for name in ("stdout", "stderr"))
            return Ran("" if outcome.ok else str(outcome), stdout, stderr)

        try:
            return suite(subject.judging.prepare, command, run, [change.path for change in subject.changes])
        except Unstarted as error:
            raise BadAnswer(str(error)) from None


_CHECKS: dict[str, Callable[[Site, Subject], Metric]] = {
    "delivered": _delivered,
    "in_scope": _in_scope,
    "tests": _tests,
    "hidden_tests": _hidden_tests,
    "touched": lambda _, subject: Metric(sorted(change.path for change in subject.changes)),
    "lines_changed": lambda _, subject: Metric(sum(change.lines for change in subject.work)),
}
