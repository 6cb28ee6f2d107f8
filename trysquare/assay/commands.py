"""Running the agent's code from a validator: in the sandbox, and without credentials."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trysquare.assay.globs import matches
from trysquare.assay.suite import Ran
from trysquare.processes.runner import Command, Processes

TREE = "/{tree}"
"""Stands for the tree in the context's `sandbox`, the command line that confines a command."""


def execute(context: Mapping[str, Any], argv: Sequence[str], tree: Path, timeout: float) -> Ran:
    def filled(text: str) -> str:
        return text.replace(TREE, str(tree))

    sandbox = context["sandbox"]
    command = Command(
        [*map(filled, sandbox["argv"]), *map(str, argv)],
        tree,
        {name: filled(value) for name, value in sandbox["env"].items()},
        [*map(filled, sandbox["cleanup"])],
        sandbox["unstarted"],
        sandbox["unstarted_prefix"],
    )
    with Processes() as processes, tempfile.TemporaryDirectory(dir=context["scratch"]) as logs:
        return Ran.read(processes.run(command, Path(logs), timeout, context["stream_limit"]), Path(logs))


def scratch_copy(
    tree: Path, copy: Path, drop: Iterable[str], write: Mapping[str, str], append: Mapping[str, str]
) -> None:
    def dropped(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if matches(str(Path(folder, name).relative_to(tree)), drop)]

    shutil.copytree(tree, copy, symlinks=True, ignore=dropped)
    for mode, files in (("w", write), ("a", append)):
        for name, text in files.items():
            # The agent may have left a link there, to any file of ours.
            if not (path := (copy / name).resolve()).is_relative_to(copy.resolve()):
                raise ValueError(f"{name} leads out of the tree")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open(mode, encoding="utf-8") as file:
                file.write(text)
