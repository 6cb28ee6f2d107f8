"""Runs a test command so that the runner behind it reports each test, and collects those reports."""

import errno
import shlex
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path, PurePosixPath

from trysquare.processes.runner import Outcome
from trysquare.runners.reports import FORMATS, Case, read_reports
from trysquare.spec.model import Experiment, Hidden
from trysquare.wording import counted
from trysquare.workspace.files import EXECUTABLE, REGULAR, File
from trysquare.workspace.workspace import Workspace

_FOLDER = ".trysquare"
_SCRIPTS = ("start.sh", "run.sh", "libtest.sh", "note.cjs", "node_preload.cjs", "node_reporter.cjs")
_STAND_INS = ("python", "python3", "pytest", "node", "go", "cargo")
_UNLOADED = Case("loading the tests", "broken")
_RUNNERS = ("pytest", "unittest", "node --test", "jest", "vitest", "mocha", "go test", "cargo test")


def exit_code_warning(experiment: Experiment) -> Iterator[str]:
    """Yield a warning about the hidden tests that are not known to give a report."""
    every = (
        task.judging.hidden for task in experiment.tasks.values() if "hidden_tests" in experiment.metrics
    )
    if not (blind := [hidden for hidden in every if hidden and not _is_known_to_report(hidden)]):
        return
    warning = f"! Only the exit code is read from the hidden tests of {counted(len(blind), 'task')}"
    if unsure := [hidden for hidden in blind if hidden.report is None]:
        command = shlex.join(unsure[0].command)
        warning += f", unless `{command}` starts a known runner (then set hidden.report = true)"
    yield f"{warning}. Code that exits 0 early would pass. `hidden.report` can name a JUnit file."


def _is_known_to_report(hidden: Hidden) -> bool:
    """Say whether a report is expected. Only running the command would tell what is behind a script."""
    if hidden.report is not None or hidden.fail_to_pass:
        return hidden.report is not False
    words = f" {' '.join(PurePosixPath(word).name for word in hidden.command)} "
    # A runner writes one report only, and the command's own option wins.
    has_own = any(word.startswith(("--junit", "--outputFile", "--format")) for word in hidden.command)
    return any(f" {runner} " in words for runner in _RUNNERS) and not has_own


def run_reporting(
    workspace: Workspace, argv: Sequence[str], timeout: float, report: str | bool | None
) -> tuple[Outcome, dict[str, Case]]:
    """Run the command, and return how it ended and its tests. `report` is the key of that name."""
    inside = workspace.sandbox.inside(workspace.place)
    if report is False:
        return workspace.run(argv, timeout=timeout), {}
    if isinstance(report, str):
        # A report that came with the agent's patch says nothing about this run.
        for stale in _plain_files(workspace.path.glob(report), workspace.path):
            stale.unlink()
        outcome = workspace.run(argv, timeout=timeout)
        written = _plain_files(workspace.path.glob(report), workspace.path)
        return outcome, read_reports((("junit", path) for path in written), inside.tree)
    _install(folder := workspace.place.home / _FOLDER)
    outcome = workspace.run(["sh", f"{inside.home}/{_FOLDER}/start.sh", *argv], timeout=timeout)
    if outcome.code == 127 and (folder / "unstarted").exists():
        return Outcome("unstarted", errno.ENOENT), {}
    written = _plain_files(folder.glob("reports/*"), workspace.place.home)
    reports = ((path.suffix[1:], path) for path in written if path.suffix[1:] in FORMATS)
    cases = read_reports(reports, inside.tree)
    # Cargo and Mocha report nothing at all when one file fails to build or to load.
    if not (cases or outcome.ok) and (folder / "started").exists():
        return outcome, {_UNLOADED.name: _UNLOADED}
    return outcome, cases


def _install(folder: Path) -> None:
    (folder / "reports").mkdir(parents=True)
    sources = {name: name for name in _SCRIPTS} | {"python/sitecustomize.py": "sitecustomize.py"}
    for name, source in (sources | {f"bin/{name}": "stand_in.sh" for name in _STAND_INS}).items():
        mode = EXECUTABLE if name.startswith("bin/") else REGULAR
        File(mode, files(__package__).joinpath("hooks", source).read_bytes()).put(folder, name)


def _plain_files(paths: Iterable[Path], root: Path) -> list[Path]:
    """Return the regular files that lie in `root`. The agent's code may have left a link to any of ours."""
    return sorted(path for path in paths if path.is_file() and path.resolve().is_relative_to(root.resolve()))
