"""An archive that a release wrote opens, whole, in every later one. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT
from trysquare.archive.records import FORMAT
from trysquare.init.example import build_repository


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_an_archive_of_each_format_resumes_rescores_and_exports_with_nothing_paid_again(lab, number):
    old = Path(shutil.copytree(Path(__file__).with_name(f"format-{number}"), lab.root / "old"))
    shutil.copytree(ROOT / "examples/project", old / "project")
    build_repository(old)
    (old / "trysquare.toml").write_text(
        '[repos]\nsplitbill = "project.git"\n[defaults]\nworkdir = "work"\n[isolation]\nbackend = "none"\n'
    )
    [archive] = (old / "out").iterdir()
    rows = json.loads((archive / "measures.json").read_text())

    output = lab("run", old)
    assert "0 runs to perform, 2 archived" in output
    assert "to pay for" not in output
    lab("replay", archive, "--scenario", old, "--rescore")
    lab("render", old, "--html")
    lab("export", old, "--format", "atif")
    now = json.loads((archive / "measures.json").read_text())
    assert all(new.items() >= row.items() for new, row in zip(now, rows, strict=True))
    assert "provider_error" in (archive / "synthesis.md").read_text()
    assert "superseded" in (archive / "synthesis.md").read_text()
