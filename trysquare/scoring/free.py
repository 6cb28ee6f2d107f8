"""One free validator's answer on one run, with nothing of this machine in it."""

from pathlib import Path

from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal, SetupFailed
from trysquare.measuring.readiness import cannot_isolate
from trysquare.measuring.site import Site
from trysquare.scoring.answer import Answer, BadAnswer
from trysquare.scoring.checks import check
from trysquare.scoring.script import run_script
from trysquare.scoring.subject import Subject
from trysquare.spec.model import Validator
from trysquare.spec.validators import CHECKS
from trysquare.workspace.git import GitError


def runs_code(validator: Validator) -> bool:
    """Any other reads only the run's record."""
    return validator.mode == "script" or any(
        CHECKS[m] in ("test_command", "hidden") for m in validator.metrics
    )


def answer(site: Site, subject: Subject, entry: RunFolder, validator: Validator, folder: Path) -> Answer:
    """`folder` is where a script runs."""
    if runs_code(validator) and (
        problem := site.once("sandbox", lambda: cannot_isolate(site.machine, site.sandbox))
    ):
        raise Refusal(problem)
    masks = site.masks
    try:
        if validator.mode == "checks":
            metrics, reasons = check(site, subject, validator.metrics)
        else:
            metrics, reasons = run_script(site, subject, entry, validator, folder)
    except (GitError, SetupFailed) as error:
        raise BadAnswer(masks.text(f"the run's tree cannot be rebuilt: {error}")) from None
    except BadAnswer as bad:
        raise BadAnswer(masks.text(str(bad)), masks.text(bad.output)) from None
    return masks.within(metrics), masks.within(reasons)
