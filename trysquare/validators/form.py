"""The mode `form`: a person answers. `trysquare form` writes the form and reads it back."""

from trysquare.spec.model import Validator, digest
from trysquare.validators.base import Declaration, Mode, ValidationTable


class FormTable(ValidationTable, frozen=True, tag="form"):
    pass


def _load(table: FormTable, declaration: Declaration) -> Validator:
    return Validator(declaration.name, "form", table.metrics, digest(["form", sorted(table.metrics)]))


MODE = Mode(FormTable, _load)
