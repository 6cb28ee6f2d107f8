"""An archive that a release wrote opens, whole, in every later one. Never regenerate these folders."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT
from trysquare.archive.records import FORMAT
from trysquare.init.example import build_repository


@pytest.fixture(params=range(1, FORMAT + 1))
def old(lab, request):
    old = Path(shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), lab.root / "old"))
    shutil.copytree(ROOT / "examples/project", old / "project")
    build_repository(old)
    (old / "trysquare.toml").write_text(
        '[repos]\nsplitbill = "project.git"\n[defaults]\nworkdir = "work"\n[isolation]\nbackend = "none"\n'
    )
    return old


def test_an_archive_of_each_format_resumes_rescores_and_exports_with_nothing_paid_again(lab, old):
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


@pytest.mark.slow
def test_an_archive_of_each_format_stands_alone_after_one_render_beside_its_scenario(lab, old):
    [archive] = (old / "out").iterdir()
    assert "2 of 2 runs valid" in lab("status", archive)
    assert "To add it, run `trysquare render` once on its scenario" in lab("render", archive, code=1)
    beside = lab("render", old).partition("Report:")[0]
    alone = shutil.copytree(archive, lab.root / "alone")
    (alone / "synthesis.md").unlink()
    assert lab("render", alone).partition("Report:")[0] == beside
    assert (alone / "synthesis.md").read_text() == (archive / "synthesis.md").read_text()
