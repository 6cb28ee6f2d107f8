"""What a free validator scores, and its tree rebuilt from the template and the patch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from trysquare.archive.files import file_digest
from trysquare.archive.records import Change
from trysquare.archive.run_folder import RunFolder
from trysquare.assay.globs import is_artefact, matches
from trysquare.errors import Refusal
from trysquare.measuring.site import Site
from trysquare.spec.model import Inputs, Judging
from trysquare.workspace import cargo, patch
from trysquare.workspace.files import LINK


class Subject(Struct, frozen=True):
    inputs: Inputs
    commit: str
    judging: Judging
    changes: Sequence[Change]
    patch: Path
    base_patch: Path | None = None

    @classmethod
    def of(cls, entry: RunFolder, judging: Judging) -> "Subject":
        assert entry.result
        if not entry.patch.exists() or file_digest(entry.patch) != entry.result.patch:
            raise Refusal(f"{entry.patch} is missing or was edited. Restore it from a copy.")
        configuration, base = entry.configuration, entry.base_patch if entry.base_patch.exists() else None
        return cls(
            # The very image that the run had, wherever its name points now.
            replace(configuration.inputs, image=configuration.conditions.image),
            configuration.conditions.commit,
            judging,
            entry.result.changes,
            entry.patch,
            base,
        )

    @property
    def work(self) -> list[Change]:
        return [change for change in self.changes if not is_artefact(change.path, self.judging.artefacts)]


@contextmanager
def rebuilt(site: Site, subject: Subject, protected: Sequence[str] = ()) -> Iterator[Path]:
    """The tree as the agent left it, but for the `protected` globs, which stay as it found them."""
    with site.workspace(subject.inputs, subject.commit) as (tree, placed):
        names = [patch.real_name(change) for change in subject.changes]
        found = {name: placed[name] if name in placed else tree.template.file(name) for name in names}
        if subject.base_patch:
            files = patch.apply(dict.fromkeys(names), [subject.base_patch, subject.patch], site.desk)
        else:
            files = patch.apply(found, [subject.patch], site.desk)
        patch.place(tree.path, {name: file for name, file in files.items() if not matches(name, protected)})
        # Cargo follows a new link to an old file, and takes it for unchanged.
        if any(file and file.mode == LINK for file in (*files.values(), *found.values())):
            cargo.make_cold(tree.path)
        yield tree.path
