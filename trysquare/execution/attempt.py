"""One attempt of an agent or a judge, from its spec to its result.

The steps are: borrow a tree and the login, open a private network, write down what is about to start, run the
agent, capture its patch, read its output, and write the result. Each leaves its files in the attempt's
folder, so another process can finish an attempt whose launch died.
"""

import json
import re
import shutil
import signal
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from trysquare.agents import agent, login_copy
from trysquare.agents.base import Output, Reading, Request
from trysquare.agents.files.placing import placement
from trysquare.archive.files import file_digest, write, write_record
from trysquare.archive.records import RESULTS, Conditions, Given, Transcript
from trysquare.errors import DamagedTree, Interrupted, SetupFailed
from trysquare.execution import installs, templates
from trysquare.execution.executor import AttemptResult, AttemptSpec, files_of
from trysquare.execution.host import Host, network_folder
from trysquare.execution.redaction import Redaction
from trysquare.network.visits import Visits
from trysquare.processes.runner import Outcome, tail
from trysquare.sandbox.base import INSIDE, Place
from trysquare.spec.cells import FEEDBACK_HEADING
from trysquare.spec.model import Contents, Digest, Inputs
from trysquare.workspace import extension
from trysquare.workspace.cell_files import commit_placed
from trysquare.workspace.files import Files, remove
from trysquare.workspace.ignored import NOTE
from trysquare.workspace.patch import capture
from trysquare.workspace.template import Template
from trysquare.workspace.tree import Tree

_NO_RESULT_EVEN_AT_A_TIMEOUT = ("provider_error", "mismatch", "setup_failed")


class StartedAttempt(Struct):
    """All that it takes to finish an attempt. It is written once, just before the agent starts."""

    inputs: Inputs
    contents: dict[Digest, bytes]
    feedback: bool
    asked: tuple[str, ...]
    conditions: Conditions
    sccache: bool
    tree: str
    inside: tuple[str, str]
    """The tree and the home, as the agent sees them."""
    secrets: dict[str, str]
    started: datetime
    given: Given | None = None


def perform(host: Host, spec: AttemptSpec, folder: Path) -> AttemptResult:
    """Perform the attempt in `folder`, which the caller removes once the result is safe."""
    files_of(folder).mkdir(parents=True)
    try:
        if not spec.commit:
            (folder / "tree").mkdir()
            return _conclude(host, _run_agent(host, spec, folder / "tree", None, folder), folder)
        with templates.lend(host, spec.inputs, spec.commit, spec.contents) as (tree, placed):
            commit_placed(tree, placed)
            attempt = _run_agent(host, spec, tree.path, tree.template, folder)
            return _conclude(host, attempt, folder, tree, placed)
    except SetupFailed as failure:
        return AttemptResult("setup_failed", str(failure))
    except Interrupted:
        return AttemptResult("interrupted")
    except DamagedTree as damage:
        return _without_patch(host, folder, damage)


def recover(host: Host, folder: Path) -> AttemptResult | None:
    """Finish an attempt whose launch died. Return None if its agent never started."""
    if (path := folder / "result.json").exists():
        return msgspec.json.decode(path.read_bytes(), type=AttemptResult)
    if not (attempt := _started(folder)):
        return None
    remove(files_of(folder))
    files_of(folder).mkdir()
    conditions, inputs, contents = attempt.conditions, attempt.inputs, Contents(attempt.contents)
    if not conditions.commit or _read(attempt, folder).ending == "interrupted":
        return _conclude(host, attempt, folder)
    # The template is the one that the attempt had, whatever the config says by now.
    machine = replace(
        host.machine,
        isolation=replace(host.machine.isolation, backend=conditions.isolation),
        build=replace(host.machine.build, sccache=attempt.sccache),
    )
    with closing(Host(machine, host.limits, host.scratch, host.hidden)) as then:
        try:
            template = templates.template(
                then, replace(inputs, image=conditions.image), conditions.commit, contents
            )
            placed = placement(inputs, contents, template).files
            return _conclude(host, attempt, folder, Tree.left_behind(template, Path(attempt.tree)), placed)
        except DamagedTree as damage:
            return _without_patch(host, folder, damage)


def _run_agent(
    host: Host, spec: AttemptSpec, tree: Path, template: Template | None, folder: Path
) -> StartedAttempt:
    source, install = (template.source, template.install) if template else (None, None)
    inputs, workspace = spec.inputs, host.workspace(tree, folder, spec.inputs, source, install)
    place, inside = workspace.place, host.sandbox.inside(workspace.place)
    place.home.mkdir()
    request = Request(
        inputs, spec.contents, place, inside, extensions(host, inputs), spec.answer, spec.endpoint
    )
    invocation = agent(inputs.cli).prepare(request)
    (folder / "prompt").write_bytes(spec.contents[inputs.prompt])
    conditions = Conditions(
        commit=spec.commit,
        agent=inputs.cli,
        version=version(host, inputs),
        isolation=host.machine.isolation.backend,
        concurrency=host.limits.concurrency,
        timeout=host.limits.timeout,
        image=host.image(inputs.image),
        build=tuple(f"{name}={value}" for name, value in host.build_variables(source).items()),
    )
    attempt = StartedAttempt(
        inputs=inputs,
        contents=spec.contents.data,
        feedback=spec.feedback,
        asked=spec.answer,
        conditions=conditions,
        sccache=host.machine.build.sccache,
        tree=str(tree),
        inside=(str(inside.tree), str(inside.home)),
        secrets=host.named_variables
        | invocation.secrets
        | (templates.secrets_in(host, template) if template else {}),
        started=datetime.now(UTC).replace(microsecond=0),
        given=placement(inputs, spec.contents, template).given if template else None,
    )
    argv = [installs.own_program(host, install, invocation.argv[0], inputs.image), *invocation.argv[1:]]
    env, login = host.named_variables | invocation.env, invocation.login
    with (
        host.networked(workspace, inputs.network, invocation.hosts, env) as workspace,
        login_copy.lend(login, folder, host.limits.timeout, host.processes.stopped, workspace.door)
        if login
        else nullcontext(),
    ):
        write(folder / "started.json", msgspec.json.encode(attempt))
        workspace.run(argv, stdin=folder / "prompt", env=env, reads=invocation.reads)
    return attempt


def _conclude(
    host: Host, attempt: StartedAttempt, folder: Path, tree: Tree | None = None, placed: Files | None = None
) -> AttemptResult:
    """Capture the patch, save the session and write the result, after which the tree is not needed."""
    paths = {attempt.tree: str(INSIDE.tree), str(folder / "home"): str(INSIDE.home)}
    redaction = Redaction(attempt.secrets | login_copy.settle(folder), paths | host.private_paths)
    patch, base = (files_of(folder) / name for name in ("diff.patch", "base.patch"))
    if not tree:
        patch.touch()
    edits = agent(attempt.inputs.cli).layout.by_products, redaction.files
    changes = capture(tree, placed or {}, patch, base, host.differ, host.thread_dir, *edits) if tree else []
    reading, visits = _read(attempt, folder, worked=bool(changes)), Visits(network_folder(folder))
    refused = sorted({redaction.text(name) for name in visits.refused})
    if refused and not ((changes and reading.ending in RESULTS) or (reading.usage and reading.usage.tokens)):
        _blame_the_network(reading, refused, reached_any=bool(visits.reached))
    detail = redaction.text(reading.detail)[:2000]
    if redaction.has_masked_a_file:
        detail = f"{detail} (a credential is masked in the patch)".lstrip()
    if (note := patch.with_name(NOTE)).exists():
        note.write_bytes(redaction.text(tail(note)).encode())
    if attempt.feedback:
        _separate_feedback(reading.transcript)
    _save_session(reading, redaction, folder)
    result = AttemptResult(
        ending=reading.ending,
        detail=detail,
        cause=reading.cause,
        retry_at=reading.retry_at,
        usage=reading.usage,
        duration=round(Outcome.left_in(folder / "logs").seconds, 3),
        started=attempt.started,
        refused=refused,
        patch=file_digest(patch),
        changes=changes,
        answer=redaction.within(reading.answer),
        asked=attempt.asked,
        inputs=attempt.inputs,
        conditions=attempt.conditions,
        model=reading.model,
        thinking=reading.thinking,
        given=attempt.given,
    )
    if tree or not attempt.conditions.commit:
        result.save(folder)
    return result


def _blame_the_network(reading: Reading, refused: list[str], *, reached_any: bool) -> None:
    """Name the refused hosts of an attempt that did nothing. If it reached no other, one is its provider."""
    if reading.ending == "interrupted" or (reached_any and reading.ending in RESULTS):
        return
    advice = (
        f"the sandbox refused {', '.join(refused[:5])}. If the agent's model is there, add under "
        f"[task]: network = {json.dumps(refused[:5])}"
    )
    if reached_any:
        reading.detail = f"{advice}. {reading.detail}"
    else:
        reading.ending, reading.cause, reading.retry_at, reading.detail = (
            "provider_error",
            "blocked",
            None,
            advice,
        )


def _without_patch(host: Host, folder: Path, damage: DamagedTree) -> AttemptResult:
    """Return no result for an attempt whose tree was damaged, but keep its session and its spend."""
    files_of(folder).mkdir(parents=True, exist_ok=True)
    result = _conclude(host, attempt, folder) if (attempt := _started(folder)) else AttemptResult("crashed")
    return replace(result, ending="crashed", cause=None, detail=host.redaction.text(str(damage)))


def _started(folder: Path) -> StartedAttempt | None:
    path = folder / "started.json"
    return msgspec.json.decode(path.read_bytes(), type=StartedAttempt) if path.exists() else None


def _read(attempt: StartedAttempt, folder: Path, *, worked: bool = False) -> Reading:
    """Decide how the attempt ended, from its output and its process. `worked` means it changed files."""
    inputs, outcome = attempt.inputs, Outcome.left_in(folder / "logs")
    stdout, stderr = folder / "logs/stdout", folder / "logs/stderr"
    if outcome.how == "unstarted":
        return Reading("crashed", f"the agent {outcome} {tail(stderr, 300)}".strip())
    if not stderr.exists():
        return Reading("interrupted")
    output = Output(inputs, outcome, stdout, stderr, folder / "home", Place(*map(Path, attempt.inside)))
    reading = agent(inputs.cli).read(output)
    if outcome.how == "interrupted" and reading.final:
        # Only its exit was left, so the run is whole.
        outcome = Outcome("exited")
        reading = agent(inputs.cli).read(replace(output, outcome=outcome))
    spent = not inputs.usage or bool(reading.usage and reading.usage.tokens)
    if outcome.how in ("interrupted", "unrecorded"):
        reading.ending, reading.detail, reading.cause = "interrupted", "", None
    elif inputs.memory and outcome.signal == signal.SIGKILL:
        reading.ending, reading.cause = "limit", "memory"
        reading.detail = f"the agent was killed at its memory limit of {inputs.memory}"
    elif outcome.how in ("timeout", "limit") and reading.ending not in _NO_RESULT_EVEN_AT_A_TIMEOUT:
        # An agent that reports usage only at its end has still spent tokens on its edits.
        reading.ending = outcome.how if spent or worked else "no_tokens"
        reading.detail = f"the agent {outcome}"
        reading.usage = reading.usage if spent else None
    elif reading.ending in RESULTS and not (spent or reading.cause):
        reading.ending, reading.detail = "no_tokens", reading.detail or "the agent reported no tokens"
    if reading.ending == "crashed" and not reading.detail:
        reading.detail = f"the agent {outcome}: {tail(stderr, 300)}"
    return reading


def _separate_feedback(transcript: Transcript) -> None:
    """Move the feedback out of the response, where it would tell a validator about the cell's prompt."""
    title = re.escape(FEEDBACK_HEADING.lstrip("# "))
    heading = rf"(?im)^[ \t]*(?:#+[ \t]*\**|\*\*){title}[:* \t\r]*$"
    if found := list(re.finditer(heading, transcript.response)):
        before, after = transcript.response[: found[-1].start()], transcript.response[found[-1].end() :]
        feedback, *rest = re.split(r"(?m)^(?=#{1,2} )", after, maxsplit=1)
        transcript.feedback, transcript.response = feedback.strip(), (before + "".join(rest)).rstrip()


def _save_session(reading: Reading, redaction: Redaction, folder: Path) -> None:
    session = files_of(folder) / "session"
    session.mkdir(exist_ok=True)
    logs = {f"{name}.log": folder / "logs" / name for name in ("stdout", "stderr")}
    for name, path in ({path.name: path for path in reading.sessions} | logs).items():
        # The agent can write its own home, and a link there could name any file of ours.
        if path.is_file() and path.resolve().is_relative_to(folder) and path.stat().st_size:
            redaction.copy(path, session / name)
    transcript = redaction.transcript(reading.transcript)
    write_record(session / "transcript.json", transcript)
    (session / "response.txt").write_bytes(transcript.response.encode())


def extensions(host: Host, inputs: Inputs) -> dict[str, Path]:
    """Return the checkout of each pinned extension by `repo@tag`, installing it the first time."""
    pinned = [(f"{brick.repo}@{brick.tag}", brick) for brick in inputs.bricks if brick.repo]
    return {
        name: host.once((name, b.load), partial(extension.install, b, host.machine)) for name, b in pinned
    }


def version(host: Host, inputs: Inputs) -> str:
    """Return the agent's version. It is asked again when its file changes, since some update themselves."""
    if not (program := agent(inputs.cli).program):
        return ""

    def ask() -> str:
        number = re.search(r"\d+(\.\d+)+\S*", host.output_of([program, "--version"], inputs.image))
        return number[0] if number else "unknown"

    path = shutil.which(program)
    return host.once((program, inputs.image, path and Path(path).stat().st_ctime_ns), ask)
