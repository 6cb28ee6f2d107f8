"""One run, as a validator sees it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from trysquare.assay.answers import CannotJudge, Metric, ProbeTimeout, Unstarted, last_json
from trysquare.assay.globs import is_artefact, matches

Globs = str | Iterable[str] | None


class _ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]
    failed: bool = False


class ToolCall(_ToolCall):
    """One call of a tool. It unpacks into its name, its arguments and whether it failed."""

    writes: Sequence[str] = ()

    def wrote(self, path: str) -> bool:
        """Return whether this call of an editing tool wrote the file at `path`, relative to the tree."""
        return not self.failed and path.removeprefix("./") in self.writes


class _Unset(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise TypeError(f"this fake run was not given the part that reads {key!r}. Pass it to Assay.fake")


class Assay:
    def __init__(self, context: dict[str, Any]) -> None:
        self._context = context
        self.executions: list[tuple[str, str, float]] = []
        """How each test command and probe ended, for the harness: see `suite.Execution`."""

    @classmethod
    def fake(cls, **parts: Any) -> Assay:
        """Return a test double with these parts. For a method, give a function or its return value."""
        run = cls(_Unset(artefacts=()))
        for name, value in parts.items():
            if name.startswith("_") or not hasattr(cls, name):
                raise TypeError(f"a run has no part {name!r}")
            if callable(getattr(cls, name)) and not callable(value):
                answer = Metric(value) if name == "tests" and isinstance(value, bool) else value
                value = lambda *_, answer=answer, **__: answer  # noqa: E731
            elif name in ("touched", "artefacts", "given"):
                value = frozenset(value)
            setattr(run, name, value)
        return run

    @cached_property
    def repo(self) -> Path:
        """The tree as the agent left it. It is this validator's own."""
        return Path(self._context["repo"])

    @cached_property
    def etalon(self) -> str:
        return str(self._context["etalon"]["tag"])

    @cached_property
    def prompt(self) -> str:
        return Path(self._context["prompt"]).read_text("utf-8")

    @cached_property
    def response(self) -> str:
        return Path(self._context["response"]).read_text("utf-8")

    @cached_property
    def declared(self) -> tuple[str, ...]:
        return tuple(self._context["declared"])

    @cached_property
    def files_at_etalon(self) -> tuple[str, ...]:
        return tuple(self._context["files"])

    @cached_property
    def touched(self) -> frozenset[str]:
        return frozenset(self._context["touched"])

    @cached_property
    def artefacts(self) -> frozenset[str]:
        """The touched paths that are by-products. `touched - artefacts` is the work."""
        return frozenset(path for path in self.touched if is_artefact(path, self._context["artefacts"]))

    @cached_property
    def given(self) -> frozenset[str]:
        return frozenset(self._context["given"])

    @cached_property
    def skills_expanded(self) -> tuple[str, ...]:
        return tuple(self._transcript["skills_expanded"])

    def tests(self, timeout: float = 300) -> Metric:
        """Run `prepare` and `test_command` as the built-in check `tests` does."""
        from trysquare.assay.commands import execute
        from trysquare.assay.suite import Retry, run_suite

        context = self._context
        if not context["test_command"]:
            raise ValueError("run.tests() needs test_command in the scenario's [task]")
        metric, execution = run_suite(
            "tests",
            context["prepare"],
            context["test_command"],
            lambda argv, limit: execute(context, argv, self.repo, min(timeout, limit)),
            self.touched,
            Retry(*context["retry"]),
        )
        self.executions.append(execution)
        return metric

    def probe(
        self,
        command: Sequence[str] | str,
        write: Mapping[str, str] | None = None,
        append: Mapping[str, str] | None = None,
        drop: Globs = None,
        timeout: float = 30,
    ) -> Any:
        """Run `command` in a scratch copy of the tree, and return the JSON that it prints last."""
        import shlex
        import tempfile

        from trysquare.assay.commands import execute, scratch_copy

        argv = shlex.split(command) if isinstance(command, str) else command
        # The agent's code runs there too, so the validator's files are shown only to a probe that names one.
        texts = " ".join([*map(str, argv), *(write or {}).values(), *(append or {}).values()])
        names_own = any(folder in texts for folder in self._context["own_folders"])
        sandbox = self._context["sandbox_with_own_files" if names_own else "sandbox"]
        with tempfile.TemporaryDirectory(dir=self._context["scratch"], ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "tree")
            scratch_copy(self.repo, copy, _globs(drop), write or {}, append or {})
            ran = execute(self._context | {"sandbox": sandbox}, argv, copy, timeout)
        if ran.outcome.how == "unstarted":
            raise Unstarted(f"{argv[0]} {ran}")
        self.executions.append(("probe", ran.result, ran.outcome.seconds))
        if ran.result == "timeout":
            raise ProbeTimeout(f"the probe {ran}")
        try:
            return last_json(ran.stdout)
        except ValueError:
            raise CannotJudge(f"the probe printed no JSON: {ran}") from None

    def sources_at_etalon(self, pattern: Globs, exclude: Globs = None) -> str:
        root, wanted, unwanted = Path(self._context["etalon"]["checkout"]), _globs(pattern), _globs(exclude)
        paths = (
            root / name
            for name in self.files_at_etalon
            if matches(name, wanted) and not matches(name, unwanted)
        )
        return "\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())

    def tool_calls(self) -> tuple[ToolCall, ...]:
        calls = []
        for event in self._transcript["events"]:
            if event["kind"] == "tool":
                call = ToolCall(event.get("name", ""), event.get("arguments", {}), event.get("failed", False))
                call.writes = event.get("writes", ())
                calls.append(call)
        return tuple(calls)

    def first_write(self, path: str) -> int | None:
        """Return the index in `tool_calls()` of the first call that wrote `path`. A shell does not count."""
        return next((index for index, call in enumerate(self.tool_calls()) if call.wrote(path)), None)

    @cached_property
    def _transcript(self) -> Any:
        return json.loads(Path(self._context["session"], "transcript.json").read_bytes())


def _globs(globs: Globs) -> list[str]:
    """Return the globs as a list, in which a bare name matches at any depth."""
    listed = [globs] if isinstance(globs, str) else globs or ()
    return [glob if "/" in glob or glob == "." else f"**/{glob}" for glob in listed]
