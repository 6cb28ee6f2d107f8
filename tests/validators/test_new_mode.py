"""A new validator mode is one file and its registration."""

import os
import subprocess
import sys

MODE = """
from trysquare.cli import main
from trysquare.spec.model import Validator, digest
from trysquare.validators import MODES
from trysquare.validators.base import Answer, Mode, ValidationTable

class SizeTable(ValidationTable, frozen=True, tag="size"):
    file: str

def load(table, declaration):
    own = {"runs_code": True, "settings": table.file}
    return Validator(declaration.name, "size", table.metrics, digest(table), **own)

def answer(validator, run, trees):
    with trees.patched() as workspace:
        return Answer({validator.metrics[0]: (workspace.path / validator.settings).stat().st_size}, {})

MODES["size"] = Mode(SizeTable, load, answer)
main()
"""


def test_a_registered_mode_is_loaded_scored_and_in_the_schema(lab):
    lab.scenario["validation"].append({"mode": "size", "metrics": ["bytes"], "file": "a.txt"})
    lab.save()

    def trysquare(*words):
        argv = [sys.executable, "-c", MODE, *words]
        return subprocess.check_output(argv, cwd=lab.folder, env=os.environ | lab.env, text=True)

    trysquare("run")
    assert lab.row()["metrics"]["bytes"] == len("one\nedit\n")
    assert "SizeTable" in trysquare("schema", "scenario")
