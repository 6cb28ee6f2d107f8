"""Works out, once for each template and cell, what is put in a tree before its agent starts."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from trysquare.agents.files import first_edition
from trysquare.agents.files.cell_setup import CellSetup
from trysquare.archive.records import Given
from trysquare.spec.model import Contents, Digest, Inputs, digest
from trysquare.workspace.files import Files
from trysquare.workspace.listing import Listing
from trysquare.workspace.template import Template


class Placement(NamedTuple):
    files: Files
    given: Given | None = None


_known: WeakKeyDictionary[Template, dict[Digest, Placement]] = WeakKeyDictionary()


def placement(inputs: Inputs, contents: Contents, template: Template) -> Placement:
    known, key = _known.setdefault(template, {}), digest(inputs)
    if key not in known:
        listing = Listing.of_template(template)
        if inputs.edition == 1:
            known[key] = Placement(first_edition.placed_files(inputs, contents, listing))
        else:
            setup = CellSetup(inputs, contents, listing)
            edits = setup.tree.listing.edits
            needed = {name: file for name, file in edits.items() if file or name in listing.modes}
            known[key] = Placement(needed, setup.given)
    return known[key]
