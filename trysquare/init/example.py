"""Makes the files and the repository of the offline example."""

import tempfile
from importlib import resources
from pathlib import Path

from trysquare.spec.reader import files_under
from trysquare.workspace.git import git

_BUILT = "project.git"


def example_files() -> dict[str, bytes]:
    root = Path(str(resources.files("trysquare.examples")))
    files = {path.relative_to(root): path for path in files_under(root)}
    made_here = {"__init__.py", "out", _BUILT}
    return {str(name): path.read_bytes() for name, path in files.items() if name.parts[0] not in made_here}


def build_repository(folder: Path) -> None:
    """Build the repository from the files in `project`. Its one commit has the same id everywhere."""
    if (folder / _BUILT).exists():
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, _BUILT).absolute()
        git(folder, "init", "--quiet", "--bare", "--template=", "--initial-branch=main", draft)
        add = ("add", "--all", "--", ".", ":!*.pyc")
        for command in (add, ("commit", "--quiet", "-m", "Split a bill"), ("tag", "v1")):
            git(folder / "project", f"--git-dir={draft}", "--work-tree=.", *command)
        draft.rename(folder / _BUILT)
