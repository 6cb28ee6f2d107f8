"""An image's name is what the scenario says; its digest is what a run had."""

from collections.abc import Iterable

from trysquare.archive.run_folder import RunFolder
from trysquare.errors import Refusal
from trysquare.sandbox.base import Sandbox
from trysquare.spec.config import FILE_NAME
from trysquare.spec.model import Experiment, Machine


def image_of(experiment: Experiment) -> str | None:
    """A scenario has one for all its cells."""
    return next(inputs.image for cell in experiment.cells.values() for inputs in cell.inputs.values())


def image_digest(machine: Machine, sandbox: Sandbox, image: str | None) -> str | None:
    """None when no image is named and the sandbox takes none."""
    backend, config = machine.isolation.backend, machine.file or FILE_NAME
    if not image:
        if sandbox.takes_image:
            raise Refusal(
                f'[isolation] backend = "{backend}" needs an image, and these runs have none. '
                f"Set [agent] image in the scenario, or choose another backend in {config}."
            )
        return None
    if not sandbox.takes_image:
        raise Refusal(
            f'These runs belong in the image {image}, which the backend "{backend}" would ignore. '
            f'Set [isolation] backend in {config} to "podman" or "docker".'
        )
    if found := sandbox.identify(image):
        return found
    if image.startswith("sha256:"):
        raise Refusal(
            f"The runs were measured in the image {image}, which {backend} does not have. "
            "Pull or load that image, or start again with --overwrite."
        )
    raise Refusal(f"{backend} has no image {image}. Build it, or fetch it: {backend} pull {image}")


def check_unchanged(image: str, present: str, paid: Iterable[RunFolder]) -> None:
    """Refuse to put runs of two images in one table."""
    changed = {
        entry.run.cell: recorded
        for entry in paid
        if (recorded := entry.configuration.conditions.image) != present
        and entry.configuration.inputs.image == image
    }
    if changed:
        lines = [
            f"! CHANGED: {cell}: image {image} is now {present[:19]}, and its runs had {str(had)[:19]}"
            for cell, had in changed.items()
        ]
        way_out = "Tag that image again, rename each such cell, or pay for it again with --overwrite CELL."
        raise Refusal("\n".join([*lines, way_out]))
