"""Works out each cell's inputs for each task."""

import re
from typing import Protocol

from trysquare.spec.bricks import load_brick
from trysquare.spec.cell_changes import RULES_KEYS, Changes, Deltas, FilesSource
from trysquare.spec.grid import CellDraft, Grid
from trysquare.spec.model import AgentFiles, Cell, Digest, Inputs, Machine, digest
from trysquare.spec.reader import Reader
from trysquare.spec.schema import AgentTable, ScenarioFile
from trysquare.spec.tasks import TaskDefaults

_AS_GIVEN = ("cli", "provider", "model", "thinking", "command", "usage", "history", "network")
_AS_GIVEN_BY_THE_TASK = ("install", "install_files")
FEEDBACK_HEADING = "## Prompt feedback"
_FEEDBACK_REQUEST = (
    f"\n\nEnd your final message with a section headed `{FEEDBACK_HEADING}`: "
    "at most five lines on what in this request was unclear or needless.\n"
)


EDITION = 2


class FilesReader(Protocol):
    """Reads the sources of `agent_files`, which takes git and each agent's list of files."""

    def read(self, source: FilesSource, repo: str, cli: str) -> AgentFiles: ...

    def idle_globs(self) -> list[str]: ...


class Cells:
    def __init__(self, file: ScenarioFile, reader: Reader, machine: Machine) -> None:
        self._file = file
        self._reader = reader
        self._bricks = {
            name: load_brick(name, table, reader, machine) for name, table in file.harness.items()
        }
        agent = file.agent
        _check_container(agent, reader)
        self._agent: Changes = {key: getattr(agent, key) for key in ("cli", "provider", "model", "thinking")}
        # These describe the [agent] table's own program, so a cell with another `cli` does not inherit them.
        self._program: Changes = {"usage": agent.usage}
        if agent.command is not None:
            self._program["command"] = reader.agent_program(agent.command, "[agent] command")
        self.grid = Grid(file, Deltas(file.presets, self._bricks, reader), reader)

    def build(
        self, drafts: list[CellDraft], tasks: dict[str, TaskDefaults], sources: FilesReader
    ) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        first_with: dict[Digest, str] = {}
        for draft in drafts:
            inputs = {task: self._inputs(draft, defaults, sources) for task, defaults in tasks.items()}
            description = "; ".join(draft.changes.get("description", ()))
            cell = Cell(draft.name, inputs, draft.axes, description, draft.changes.get("control", False))
            # Two refs become equal when one is merged, which must not keep their archive from opening.
            written = digest([inputs, repr(draft.changes.get("agent_files"))])
            if not cell.control and (twin := first_with.setdefault(written, cell.name)) != cell.name:
                raise self._reader.refuse(
                    f"the cells {twin!r} and {cell.name!r}",
                    "have the same inputs. Make them differ, or set control = true on one for an A/A check.",
                )
            cells[cell.name] = cell
        if idle := sources.idle_globs():
            raise self._reader.refuse(
                "agent_files", f"has {idle[0]!r} in `also`, which matches no file. Correct it."
            )
        return cells

    def _inputs(self, draft: CellDraft, defaults: TaskDefaults, sources: FilesReader) -> Inputs:
        changes, agent = draft.changes, self._file.agent
        same_program = changes.get("cli", self._agent["cli"]) == self._agent["cli"]
        keys = self._agent | (self._program if same_program else {}) | defaults.base | changes
        if isinstance(by_task := keys.get("context"), dict):
            keys["context"] = self._of_task(by_task, draft.name, defaults.task.id)
        written, whole = (self._rules(keys, form) for form in ("written", "with_imports"))
        setups = [
            *dict.fromkeys(filter(None, (defaults.base.get("setup"), changes.get("setup")))),
            None,
            None,
        ]
        files = AgentFiles() if keys.get("agent_files") is False else None
        if source := keys.get("agent_files"):
            files = sources.read(source, defaults.task.repo, keys["cli"])
        return Inputs(
            edition=EDITION,
            setup=setups[0],
            cell_setup=setups[1],
            agent_files=files,
            repo=defaults.task.repo,
            etalon=defaults.task.etalon,
            image=agent.image,
            cpus=agent.cpus,
            memory=agent.memory,
            web=keys.get("web", keys.get("network") == "host" if agent.web is None else agent.web),
            prompt=self._reader.contents.add(self._prompt(draft, defaults, keys).encode()),
            context=written["context"],
            no_context=keys.get("context") is False,
            context_append=written["context_append"],
            with_imports={key: text for key in RULES_KEYS if (text := whole[key]) and text != written[key]},
            system=self._add(keys.get("system")),
            bricks=tuple(brick for name, brick in self._bricks.items() if name in keys.get("harness", ())),
            **{key: keys[key] for key in (*_AS_GIVEN, *_AS_GIVEN_BY_THE_TASK) if key in keys},
        )

    def _of_task(self, by_task: Changes, cell: str, task: str) -> object:
        if not task:
            raise self._reader.refuse(
                f"the cell {cell!r}", "has `context_by_task`, which is for a suite. Use `context`."
            )
        if task not in by_task:
            raise self._reader.refuse(
                f"the cell {cell!r}", f"has no rules for {task!r} in `context_by_task`. Name every task."
            )
        return by_task[task]

    def _rules(self, keys: Changes, form: str) -> dict[str, Digest | None]:
        """Return both keys of rules, in one of the two forms that `Rules` holds."""
        appended = "\n\n".join(getattr(rules, form).strip("\n") for rules in keys.get("context_append", ()))
        return {
            "context": self._add(getattr(keys.get("context"), form, None)),
            "context_append": self._add(appended + "\n" if appended else None),
        }

    def _prompt(self, draft: CellDraft, defaults: TaskDefaults, keys: Changes) -> str:
        cell, task = f"the cell {draft.name!r}", defaults.task.id
        if task and "prompt" in draft.changes:
            raise self._reader.refuse(
                cell, "would give every task one prompt. Use prompt_template with {prompt}."
            )
        prompt: str = keys.get("prompt", "")
        if not prompt.strip():
            where = f"the task {task!r}" if task else "[task], or in every cell"
            raise self._reader.refuse(cell, f"has no prompt, or an empty one. Set `prompt` in {where}.")
        prompt = str(keys.get("prompt_template", "{prompt}")).replace("{prompt}", prompt)
        return prompt.rstrip("\n") + _FEEDBACK_REQUEST if self._file.task.prompt_feedback else prompt

    def _add(self, text: object) -> Digest | None:
        return self._reader.contents.add(text.encode()) if isinstance(text, str) else None


def _check_container(agent: AgentTable, reader: Reader) -> None:
    if agent.image and not re.fullmatch(r"\w[\w.:/@-]*", agent.image):
        raise reader.refuse("[agent] image", f'is {agent.image!r}. Name an image, such as "agents:1".')
    if agent.memory is not None and not re.fullmatch(r"[1-9]\d*[mgMG]", agent.memory):
        raise reader.refuse("[agent] memory", f'is {agent.memory!r}. Write it as "512m" or "4g".')
    if (agent.cpus or agent.memory) and not agent.image:
        raise reader.refuse("[agent]", "has `cpus` or `memory`, which limit a container. Set `image` too.")
