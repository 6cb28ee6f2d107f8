"""One attempt, as a function: an order in, files out. It knows nothing of the archive."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from trysquare.archive.files import file_digest, write
from trysquare.archive.records import Cause, Change, Ending, Transcript, Usage
from trysquare.errors import SetupFailed
from trysquare.measuring.call import Call
from trysquare.measuring.site import Site
from trysquare.spec.cells import FEEDBACK_HEADING
from trysquare.spec.model import Contents, Digest, Inputs, Limits
from trysquare.workspace.files import remove
from trysquare.workspace.patch import Files, capture
from trysquare.workspace.placed import given_files, hide_from_git
from trysquare.workspace.trees import Tree

SENT = "sent"
"""In the folder of an attempt that a cluster's worker was given."""


class Order(Struct, frozen=True):
    inputs: Inputs
    commit: str
    load: Limits
    feedback: bool = False


class Product(Struct):
    """What an attempt gave, beside the files in `files_of(folder)`."""

    order: Order
    isolation: str
    ending: Ending
    detail: str = ""
    usage: Usage | None = None
    duration: float = 0
    patch: Digest = ""
    changes: list[Change] = []
    version: str = ""
    model: str | None = None
    thinking: str | None = None
    image: str | None = None
    build: tuple[str, ...] = ()
    cause: Cause | None = None
    started: datetime | None = None


def files_of(folder: Path) -> Path:
    return folder / "files"


def keep(product: Product, folder: Path) -> None:
    write(folder / "product.json", msgspec.json.encode(product))


def concluded(folder: Path) -> Product | None:
    path = folder / "product.json"
    return msgspec.json.decode(path.read_bytes(), type=Product) if path.exists() else None


def perform(site: Site, order: Order, folder: Path) -> Product:
    """`folder` is the attempt's own, and the caller removes it once the product is safe."""
    files_of(folder).mkdir(parents=True)
    write(folder / "order.json", msgspec.json.encode(order))
    try:
        with site.workspace(order.inputs, order.commit) as (tree, placed):
            hide_from_git(tree, placed.keys() - given_files(order.inputs))
            call = Call(site, folder)
            call.make(order.inputs, tree.path)
            return _conclude(site, order, call, tree, placed, folder)
    except SetupFailed as failure:
        detail = site.masks.text(str(failure))
        return Product(order, site.machine.isolation.backend, "setup_failed", detail)


def recover(site: Site, folder: Path, recall: Callable[[Inputs, Contents], None]) -> Product | None:
    """Finish an attempt whose launch died. None when the agent never started, or nothing is left.

    `recall` fetches the files behind its inputs, which the scenario may no longer hold.
    """
    if product := concluded(folder):
        return product
    call = Call(site, folder)
    if not call.was_started:
        return None
    call.resume()
    order = msgspec.json.decode((folder / "order.json").read_bytes(), type=Order)
    if not Path(call.ticket.tree).parent.exists():
        return None
    remove(files_of(folder))
    files_of(folder).mkdir()
    if call.outcome.how in ("interrupted", "unrecorded"):
        return _conclude(site, order, call, None, {}, folder)
    recall(order.inputs, site.contents)
    template = site.template(msgspec.structs.replace(order.inputs, image=call.ticket.image), order.commit)
    tree = Tree.left_behind(template, Path(call.ticket.tree))
    return _conclude(site, order, call, tree, site.placed(order.inputs, template), folder)


def _conclude(
    site: Site, order: Order, call: Call, tree: Tree | None, placed: Files, folder: Path
) -> Product:
    files = files_of(folder)
    patch = files / "diff.patch"
    patch.touch()
    changes = capture(tree, placed, patch, files / "base.patch", site.desk) if tree else []
    reading = call.read(worked=bool(changes))
    if call.masks.patch(patch):
        reading.detail = f"{reading.detail} (a credential is masked in the patch)".lstrip()
    if order.feedback:
        _take_feedback(reading.transcript)
    call.save_session(reading, files / "session")
    build = site.build_variables(tree.template.source) if tree else {}
    product = Product(
        order=order,
        isolation=site.machine.isolation.backend,
        ending=reading.ending,
        detail=reading.detail,
        usage=reading.usage,
        duration=round(call.outcome.seconds, 3),
        patch=file_digest(patch),
        changes=changes,
        version=call.ticket.version,
        model=reading.model,
        thinking=reading.thinking,
        image=call.ticket.image,
        cause=reading.cause,
        started=(datetime.now(UTC) - timedelta(seconds=call.outcome.seconds)).replace(microsecond=0),
        build=tuple(f"{name}={value}" for name, value in build.items()),
    )
    # From here on the tree is not needed, whatever happens to this process.
    keep(product, folder)
    return product


def _take_feedback(transcript: Transcript) -> None:
    """Out of the response, where it would tell a validator about the cell's prompt."""
    title = re.escape(FEEDBACK_HEADING.lstrip("# "))
    heading = rf"(?im)^[ \t]*(?:#+[ \t]*\**|\*\*){title}[:* \t\r]*$"
    if found := list(re.finditer(heading, transcript.response)):
        before, after = transcript.response[: found[-1].start()], transcript.response[found[-1].end() :]
        feedback, *rest = re.split(r"(?m)^(?=#{1,2} )", after, maxsplit=1)
        transcript.feedback, transcript.response = feedback.strip(), (before + "".join(rest)).rstrip()
