"""Works out a task's judging as release 0.1.0 did, so that the scores which it recorded still stand.

Its default for `protected` is part of those scores' fingerprints, so nothing here may ever change.
"""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from msgspec.structs import replace

from trysquare.spec.model import Judging
from trysquare.spec.tasks import default_protected

_NAMES = ("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb")
_FOLDER = r"(?i)(.*[/_.-])?tests?_*|(.*/)?(tests?[_-][^/]*|testdata|testsuite)|testing|specs?|checks|hidden"
_SCRIPT = r"([\w.-]+/)*(run[_-]?)?tests?(\.\w+)?"
_ALWAYS = (
    *(f"**/{name}" for name in ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")),
    *(f"**/{name}" for name in ("sitecustomize.py", "usercustomize.py", "site-packages", "__pycache__")),
    *(f"{name}{end}" for name in ("pytest", "_pytest", "pluggy", "unittest") for end in (".py", ".pyc", "/")),
    "*-info/entry_points.txt",
)


def as_first_released(judging: Judging) -> Judging:
    hidden = judging.hidden
    if not hidden or hidden.protected != default_protected(hidden.files, hidden.command):
        return judging
    globs = {
        word.removeprefix("./") for word in hidden.command if "." in word and re.fullmatch(_SCRIPT, word)
    }
    for path in map(PurePosixPath, hidden.files):
        folders = [f"{above}/" for above in path.parents if re.fullmatch(_FOLDER, str(above))]
        globs.update(folders[:1] or (str(path.with_name(n)) for n in _NAMES if fnmatchcase(path.name, n)))
    return replace(judging, hidden=replace(hidden, protected=(*sorted(globs), *_ALWAYS)))
