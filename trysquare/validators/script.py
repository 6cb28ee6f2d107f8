"""The mode `script`: the user's own program answers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from trysquare.assay.answers import last_json
from trysquare.assay.commands import TREE
from trysquare.assay.suite import Execution, Ran
from trysquare.errors import Interrupted, Refusal
from trysquare.processes.runner import Command, output_tail
from trysquare.sandbox.base import user_environment
from trysquare.spec.model import Digest, Validator, Words, digest
from trysquare.spec.reader import Reader
from trysquare.spec.validator_files import closure, fingerprint
from trysquare.validators.base import (
    Answer,
    BadAnswer,
    Declaration,
    Mode,
    RunTrees,
    ScoringInput,
    ValidationTable,
    read_answer,
)
from trysquare.workspace.cell_files import given_files
from trysquare.workspace.patch import real_name
from trysquare.workspace.workspace import Workspace

# Without a `__main__` guard, importing a script would start it, so only its first imports are tried.
_IMPORT = """
import ast, itertools, os, runpy, sys
sys.argv = sys.argv[1:]
sys.path[0], source = os.path.dirname(os.path.realpath(sys.argv[0])), open(sys.argv[0], "rb").read()
if b"__main__" in source:
    runpy.run_path(sys.argv[0])
else:
    body = ast.parse(source).body
    head = itertools.takewhile(
        lambda line: isinstance(line, (ast.Import, ast.ImportFrom)),
        body[ast.get_docstring(ast.Module(body, [])) is not None :],
    )
    exec(compile(ast.Module(list(head), []), sys.argv[0], "exec"))
"""


class ScriptTable(ValidationTable, frozen=True, tag="script"):
    command: str


def _load(table: ScriptTable, declaration: Declaration) -> Validator:
    reader, key = declaration.reader, f"{declaration.where} command"
    words = reader.words(table.command, key)
    validator = Validator(declaration.name, "script", table.metrics, "", runs_code=True, folder=reader.folder)
    try:
        command, content, files = _resolve(words, reader, key)
    except Refusal as refusal:
        return replace(validator, problem=str(refusal))
    whole = digest([content, sorted(table.metrics)])
    return replace(validator, fingerprint=whole, command=command, files=tuple(sorted(files)))


def _resolve(words: Words, reader: Reader, key: str) -> tuple[Words, Digest, set[Path]]:
    """Return the command to run, a digest of all that it depends on, and the files among that."""
    first, *arguments = words
    # Only our own interpreter is sure to have trysquare.assay.
    if re.fullmatch(r"python[\d.]*", first) and arguments and _imports_assay(reader.path(arguments[0])):
        first, *arguments = arguments
    if ("/" in first or first.endswith((".py", ".sh"))) and not reader.path(first).exists():
        raise reader.refuse(
            key, f'names {first}, which does not exist. Write it, or score without code: mode = "checks".'
        )
    script = reader.script(first, key)
    if not script and not shutil.which(first):
        raise reader.refuse(key, f"names {first!r}, which is neither beside the scenario nor on PATH.")
    # In `python3 score.py`, the script is an argument.
    files = [path for word in arguments if os.path.isfile(path := reader.path(word))]  # noqa: PTH113
    for word in arguments[:1]:
        if word.endswith(".py") and not script:
            reader.script(word, key)
    start = (
        [first] if not script else [sys.executable, str(script)] if script.suffix == ".py" else [str(script)]
    )
    own = closure([script, *files] if script else files, " ".join(arguments), reader.folder)
    return (*start, *arguments), digest([fingerprint(own), None if script else first, arguments]), own


def _imports_assay(path: Path) -> bool:
    return path.suffix == ".py" and path.is_file() and b"trysquare" in path.read_bytes()


def _environment() -> dict[str, str]:
    # A cached module beside the script could outlive an edit made within the same second.
    env = user_environment() | {"PYTHONDONTWRITEBYTECODE": "1"}
    # A script that calls cargo itself must not build every run in one folder.
    env.pop("CARGO_TARGET_DIR", None)
    return env


def _import_problem(validator: Validator) -> str | None:
    if validator.command[:1] != (sys.executable,):
        return None
    argv = [sys.executable, "-c", _IMPORT, *validator.command[1:]]
    done = subprocess.run(argv, cwd=validator.folder, env=_environment(), input=b"", capture_output=True)
    error = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    advice = "Mend the script, or install what it needs beside trysquare."
    return (
        f"The validator {validator.name!r} cannot be imported: {error}\n{advice}" if done.returncode else None
    )


def _answer(validator: Validator, scoring: ScoringInput, trees: RunTrees) -> Answer:
    """Run the script as the user, with their variables and no sandbox: it is their code, not the agent's."""
    with trees.patched() as workspace:
        context = workspace.folder / "context.json"
        context.write_text(json.dumps(_context(validator, scoring, trees, workspace)))
        leftovers = workspace.sandbox.leftovers(workspace.place.home)
        argv = workspace.unconfined([*validator.command, str(context)])
        command = Command(argv, validator.folder, _environment(), leftovers)
        outcome = workspace.execute(command)
        ran, output = Ran.read(outcome, workspace.logs), output_tail(workspace.logs, 20_000)
    if outcome.how == "interrupted":
        raise Interrupted
    try:
        if not outcome.ok:
            raise BadAnswer(f"it {outcome}: {output.rpartition(chr(10))[2]}".rstrip(": "))
        printed = last_json(ran.stdout.replace(f"{workspace.path}/", ""))
        answer = read_answer(printed, validator.metrics)
        answer.executions = msgspec.convert(printed.get("executions", []), list[Execution])
    except ValueError:
        raise BadAnswer("its output does not end with a JSON object", output) from None
    except BadAnswer as bad:
        raise BadAnswer(str(bad), output, ran.result == "disturbed") from None
    if any(execution.result == "timeout" for execution in answer.executions):
        answer.timed_out = [name for name, value in answer.metrics.items() if not value]
    return answer


def _context(
    validator: Validator, scoring: ScoringInput, trees: RunTrees, workspace: Workspace
) -> dict[str, object]:
    inputs, judging, folder = scoring.inputs, scoring.judging, workspace.folder
    # The script gets copies, so that a careless one cannot spoil the archive.
    session = shutil.copytree(scoring.folder / "session", folder / "session", copy_function=shutil.copyfile)
    (folder / "prompt.txt").write_bytes(scoring.contents[inputs.prompt])
    checkout, files = trees.etalon()
    confined = replace(workspace, path=Path(TREE), under=None)
    return {
        "repo": str(workspace.path),
        "session": str(session),
        "prompt": str(folder / "prompt.txt"),
        "response": str(session / "response.txt"),
        "etalon": {"tag": inputs.etalon, "checkout": str(checkout)},
        "cell": scoring.run.cell,
        "task": scoring.run.task or None,
        "repetition": scoring.run.repetition,
        "touched": sorted(map(real_name, scoring.changes)),
        "files": sorted(files),
        "given": sorted(given_files(inputs)),
        "declared": validator.metrics,
        "test_command": judging.test_command,
        "prepare": judging.prepare,
        "artefacts": judging.artefacts,
        "scratch": str(folder),
        "sandbox": _plain(confined.command([])),
        "own_folders": sorted({str(path.parent) for path in validator.files}),
        "sandbox_with_own_files": _plain(confined.command([], reads=validator.files)),
        "stream_limit": workspace.limits.stream_limit,
        "retry": scoring.retry,
    }


def _plain(command: Command) -> dict[str, object]:
    return {key: value for key, value in command._asdict().items() if key != "cwd"}


MODE = Mode(ScriptTable, _load, _answer, _import_problem)
