"""A validator that is the user's own program."""

import json
import shutil
from pathlib import Path

from trysquare.archive.run_folder import RunFolder
from trysquare.assay.commands import TREE
from trysquare.assay.script import last_json
from trysquare.errors import Interrupted
from trysquare.measuring.site import Site
from trysquare.sandbox.base import Job, Place, user_environment
from trysquare.sandbox.processes import Command, output_tail, tail
from trysquare.scoring.answer import Answer, BadAnswer, read_answer
from trysquare.scoring.subject import Subject, rebuilt
from trysquare.spec.model import Validator
from trysquare.workspace.patch import real_name
from trysquare.workspace.placed import given_files

_LONGEST_ANSWER = 16_000_000


def run_script(site: Site, subject: Subject, entry: RunFolder, validator: Validator, folder: Path) -> Answer:
    """It runs in `folder` as the user, with their variables: it is their code, not the agent's."""
    with rebuilt(site, subject) as tree, site.spare() as spare:
        context = spare / "context.json"
        context.write_text(json.dumps(_context(site, subject, entry, validator, tree, spare)))
        # A cached module beside the script could outlive an edit made within the same second.
        env = user_environment() | {"PYTHONDONTWRITEBYTECODE": "1"}
        # A script that calls cargo itself must not build every run in one folder.
        env.pop("CARGO_TARGET_DIR", None)
        command = Command(
            [*validator.command, str(context)], folder, env, site.sandbox.leftovers(spare / "home")
        )
        outcome = site.processes.run(command, spare, site.load.timeout)
        stdout = tail(spare / "stdout", _LONGEST_ANSWER).replace(f"{tree}/", "")
        output = output_tail(spare, 20_000)
    if outcome.how == "interrupted":
        raise Interrupted
    try:
        if not outcome.ok:
            raise BadAnswer(f"it {outcome}: {output.rpartition(chr(10))[2]}".rstrip(": "))
        return read_answer(last_json(stdout), validator.metrics)
    except ValueError:
        raise BadAnswer("its output does not end with a JSON object", output) from None
    except BadAnswer as bad:
        raise BadAnswer(str(bad), output) from None


def _context(
    site: Site, subject: Subject, entry: RunFolder, validator: Validator, tree: Path, spare: Path
) -> dict[str, object]:
    inputs, judging = subject.inputs, subject.judging
    # Copies, so that a careless validator cannot spoil the archive.
    session = shutil.copytree(entry.session, spare / "session", copy_function=shutil.copyfile)
    (spare / "prompt.txt").write_bytes(site.contents[inputs.prompt])
    (spare / "home").mkdir()
    confined = site.wrap(Job([], Place(Path(TREE), spare / "home")), like=tree)
    return {
        "repo": str(tree),
        "session": str(session),
        "prompt": str(spare / "prompt.txt"),
        "response": str(session / entry.response.name),
        "etalon": {"tag": inputs.etalon, "checkout": str(site.checkout(inputs, subject.commit))},
        "cell": entry.run.cell,
        "task": entry.run.task or None,
        "repetition": entry.run.repetition,
        "touched": sorted(map(real_name, subject.changes)),
        "files": sorted(site.source(inputs.repo, inputs.etalon, subject.commit).files),
        "given": sorted(given_files(inputs)),
        "declared": validator.metrics,
        "test_command": judging.test_command,
        "prepare": judging.prepare,
        "artefacts": judging.artefacts,
        "scratch": str(spare),
        "sandbox": {key: getattr(confined, key) for key in ("argv", "env", "cleanup", "unstarted")},
    }
