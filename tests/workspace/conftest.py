import pytest

from tests.support import commit
from trysquare.workspace.differ import Differ
from trysquare.workspace.patch import capture
from trysquare.workspace.pool import Trees
from trysquare.workspace.source import pin
from trysquare.workspace.template import Template
from trysquare.workspace.trash import Trash


class Workdir:
    """This holds a pinned clone, a template and a pool of trees, with no launch around them."""

    def __init__(self, lab, folder):
        self.folder = folder
        self._outside = lab.root
        self.source = pin(folder, "demo", str(lab.repo), "v1")
        self.differ = Differ(lab.root / "objects")
        self.trash = Trash(folder / "trash")
        self.trees = Trees(folder / "copies", self.trash, most=4)

    def template(self, setup=None):
        prepare = setup and (lambda template: setup(template.tree) and None)
        return Template(self.folder / "templates/0123456789abcdef", self.source, True, prepare)

    def changes(self, tree):
        patches = (self._outside / name for name in ("diff.patch", "base.patch"))
        return sorted(change.path for change in capture(tree, {}, *patches, self.differ, self._outside))


@pytest.fixture
def workdir(lab):
    commit(lab.repo, {".gitignore": "*.log\n"}, tag="v1")
    yield (workdir := Workdir(lab, lab.workdir))
    workdir.differ.close()
    workdir.trash.close()
