"""From an attempt's scratch folder into the archive, at once or after a crash."""

from pathlib import Path

from trysquare.archive.records import RESULTS, Attempt, Conditions, Configuration, Result
from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.measuring import wording
from trysquare.measuring.attempt import Product, files_of
from trysquare.measuring.launch import Launch
from trysquare.spec.model import digest
from trysquare.workspace.files import remove


def settle(launch: Launch) -> None:
    """Record what the last launch paid for and could not write, then clear its scratch folder."""
    for entry in launch.archive.entries.values():
        if not entry.result and (attempt := entry.failures[-1]).scratch:
            launch.changing()
            folder = scratch_of(launch, attempt)
            try:
                product = launch.recover(folder)
            except Refusal as refusal:
                raise Refusal(
                    f"An unrecorded attempt of {wording.label(entry.run)} cannot be finished: {refusal}\n"
                    f"Mend that, or give the attempt up by deleting {folder}."
                ) from None
            if product:
                record(launch, entry, attempt, product)
            else:
                entry.save_attempt(Attempt(run=attempt.run, number=attempt.number))
    launch.site.sweep()
    launch.file_blind()


def record(launch: Launch, entry: RunFolder, attempt: Attempt, product: Product) -> None:
    folder, inputs, load = scratch_of(launch, attempt), product.order.inputs, product.order.load
    ended = {
        key: getattr(product, key) for key in ("ending", "detail", "usage", "duration", "cause", "started")
    }
    if product.ending in RESULTS:
        conditions = Conditions(
            product.order.commit,
            inputs.cli,
            product.version,
            product.isolation,
            load.concurrency,
            load.timeout,
            product.image,
            product.build,
        )
        entry.save_result(
            Result(
                run=entry.run, attempts=attempt.number, patch=product.patch, changes=product.changes, **ended
            ),
            Configuration(
                conditions=conditions,
                inputs=inputs,
                model_answered=product.model,
                thinking_answered=product.thinking,
            ),
            files_of(folder),
        )
    else:
        entry.save_failure(Attempt(run=entry.run, number=attempt.number, **ended), files_of(folder))
    remove(folder)


def scratch_of(launch: Launch, attempt: Attempt) -> Path:
    return launch.site.scratch / "attempts" / digest(attempt.scratch)[:16]
