"""A validator's fingerprint follows where its files lie, and not where the experiment does."""

import hashlib
import shutil

import pytest

from trysquare.loading import load
from trysquare.spec.model import digest
from trysquare.spec.validator_files import closure, fingerprint


def test_a_data_file_that_moves_between_folders_is_scored_again(lab):
    lab.one_cell()
    lab.write({"cases/on/one.txt": "1", "cases/off/two.txt": "2"})
    lab.validator("import os\nreturn {'cases': len(os.listdir('cases/on'))}", ["cases"])
    lab("run")
    assert lab.row()["metrics"]["cases"] == 1
    (lab.folder / "cases/off/two.txt").rename(lab.folder / "cases/on/two.txt")
    lab("render")
    assert (lab.row()["metrics"]["cases"], lab.launches) == (2, 1)


def test_every_place_of_a_file_has_its_own_fingerprint_wherever_the_experiment_lies(lab):
    lab.write({"judging/score.sh": "#!/bin/sh\ncat limits.txt data/*\n"})
    lab.scenario["validation"].append({"mode": "script", "command": "judging/score.sh", "metrics": ["n"]})
    seen = set()
    for number, folder in enumerate([".", "judging", "data", "judging/data", "data/deep"]):
        lab.write({f"{folder}/limits.txt": "1"})
        seen.add(here := lab.load().validators[1].fingerprint)
        copy = shutil.copytree(lab.folder, lab.root / f"copies/{number}")
        assert load(copy).validators[1].fingerprint == here
        (lab.folder / folder / "limits.txt").unlink()
    assert len(seen) == 5


@pytest.mark.parametrize("folder", [".", "judging"])
def test_files_beside_the_script_keep_the_fingerprint_that_archives_hold(lab, folder):
    files = {"limits.txt": b"1", "score.sh": b"#!/bin/sh\ncat limits.txt\n"}
    lab.write({f"{folder}/{name}": content for name, content in files.items()})
    archived = digest([(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()])
    assert fingerprint(closure([lab.folder / folder / "score.sh"], "", lab.folder)) == archived
