"""Against a matrix and a table that others published. Give their folder with --published."""

import shutil
from pathlib import Path

import pytest

from tests.report import made
from trysquare import report
from trysquare.archive.folder import Archive


def table_rows(text):
    lines = (line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| +"))
    return {cell: entries for cell, *entries in lines}


def test_all_twenty_five_published_gaps_and_marks_come_out_exactly(request, tmp_path):
    if not (folder := request.config.getoption("--published", default=None)):
        pytest.skip("the published matrix is not in the repository: give its folder with --published")
    shutil.copy(Path(folder, "measures.json"), tmp_path)
    archive = Archive(tmp_path)
    rows = archive.read_rows()
    verdict = {"criterion": "overflow", "reference": "base", "validity": ("delivered", "tests")}

    report.write(made.experiment(rows, draws=10_000, **verdict), made.measures(rows, conditions={}), archive)

    published = table_rows(Path(folder, "README.md").read_text())
    ours = archive.synthesis(".md").read_text().partition("## Gaps")[2].partition("<details>")[0]
    assert sum(map(len, published.values())) == 25
    assert table_rows(ours) == published
