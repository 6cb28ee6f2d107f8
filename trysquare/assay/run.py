"""One run, as a validator sees it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from trysquare.assay.answers import CannotJudge, Metric
from trysquare.assay.globs import is_artefact, matches
from trysquare.assay.suite import Unstarted, suite

Globs = str | Iterable[str] | None


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]
    failed: bool = False


class _Unset(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise TypeError(f"this fake run was not given the part that reads {key!r}. Pass it to Assay.fake")


class Assay:
    def __init__(self, context: dict[str, Any]) -> None:
        self._context = context

    @classmethod
    def fake(cls, **parts: Any) -> Assay:
        """A double with these parts. For a method, give a function or the value that it should return."""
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
        from trysquare.assay.commands import execute

        context = self._context
        if not context["test_command"]:
            raise ValueError("run.tests() needs test_command in the scenario's [task]")
        return suite(
            context["prepare"],
            context["test_command"],
            lambda argv: execute(context["sandbox"], argv, self.repo, timeout),
            self.touched,
        )

    def probe(
        self,
        command: Sequence[str] | str,
        write: Mapping[str, str] | None = None,
        append: Mapping[str, str] | None = None,
        drop: Globs = None,
        timeout: float = 30,
    ) -> Any:
        """Run `command` in a scratch copy of the tree, and give the JSON that it prints last."""
        import shlex
        import tempfile

        from trysquare.assay.commands import execute, scratch_copy
        from trysquare.assay.script import last_json

        argv = shlex.split(command) if isinstance(command, str) else command
        with tempfile.TemporaryDirectory(dir=self._context["scratch"], ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "tree")
            scratch_copy(self.repo, copy, _globs(drop), write or {}, append or {})
            ran = execute(self._context["sandbox"], argv, copy, timeout)
        if not ran.started:
            raise Unstarted(f"{argv[0]} {ran}")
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
        return tuple(
            ToolCall(e.get("name", ""), e.get("arguments", {}), e.get("failed", False)) for e in self._calls
        )

    def first_write(self, path: str) -> int | None:
        """Its index in `tool_calls()`. Only the agent's editing tools count, not its shell commands."""
        writes = (
            n
            for n, event in enumerate(self._calls)
            if path in event.get("writes", ()) and not event.get("failed")
        )
        return next(writes, None)

    @cached_property
    def _transcript(self) -> Any:
        return json.loads(Path(self._context["session"], "transcript.json").read_bytes())

    @property
    def _calls(self) -> list[dict[str, Any]]:
        return [event for event in self._transcript["events"] if event["kind"] == "tool"]


def _globs(globs: Globs) -> list[str]:
    return [globs] if isinstance(globs, str) else list(globs or ())
