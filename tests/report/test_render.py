"""The files: what they disclose, and when they are current."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

import trysquare
from tests.report import made
from tests.report.made import CONDITIONS, Written, cell
from tests.support import ROOT
from trysquare import report
from trysquare.archive.records import Attempt, Event, Usage
from trysquare.errors import Refusal
from trysquare.spec.model import Run

ROWS = [*cell("base", 1, 6), *cell("rule", 6, 6)]


def test_a_clean_matrix_has_no_caveat_and_shows_what_was_really_used(tmp_path):
    written = Written(tmp_path, [*cell("base", 0, 10), *cell("rule", 10, 10)])
    assert written.json["caveats"] == []
    assert "- concurrency: 3\n- timeout: 120 s\n" in written.md


def test_measures_that_came_alone_say_that_their_conditions_are_not_recorded(tmp_path):
    assert "- concurrency: not recorded\n" in Written(tmp_path, ROWS, {"conditions": {}}).md


def test_whatever_weakens_the_result_stands_above_the_tables(tmp_path):
    rows = [replace(ROWS[0], ending="timeout"), replace(ROWS[1], usage=Usage(1000, retries=2)), *ROWS[2:]]
    failed = Attempt(Run("x", "rule", 0), 1, "provider_error", usage=Usage(700, output=7, cost=0.25))
    facts = {
        "conditions": {
            "a": CONDITIONS,
            "b": replace(CONDITIONS, version="2.0", isolation="none", timeout=60),
        },
        "failed_attempts": [failed, failed],
        "stale": ["rule"],
        "superseded": 4,
        "carried": 3,
        "judge_usage": Usage(5000, output=50),
    }
    written = Written(tmp_path, rows, facts)
    for page, first_table in [(written.md, "## Scores"), (written.html, "<h2>")]:
        top = page.partition(first_table)[0]
        assert "1 run cut short by the timeout" in top
        assert "2 attempts gave no result (2 in “rule”)" in top
        assert "retried calls to its provider in 1 run" in top
        assert "no sandbox for 1 of 2 runs" in top
        assert "version of command changed within the matrix: 1.0 (1 run) and 2.0 (1 run)" in top
        assert "same timeout: 60 and 120" in top
        assert "STALE cells" in top
        assert "4 earlier runs" in top
        assert "3 runs carried" in top
    assert "| base | 5 | 1 | 2 | 0 |  |" in written.md
    assert "| rule | 6 | 0 | 0 | 2 provider_error | 1 400 tokens in, 14 out, cost 0.5 |" in written.md
    assert "judge spend: 5 000 tokens in, 50 out" in written.md


def test_a_cell_that_the_scenario_does_not_declare_is_in_the_tables(tmp_path):
    archive = made.archive(tmp_path, [])
    report.write(made.experiment(ROWS), made.measures([*cell("old", 3, 6), *ROWS]), archive)
    assert [line.split()[0] for line in report.summary(archive).splitlines()[2:4]] == ["rule", "old"]


def test_a_control_with_a_star_is_pointed_out(tmp_path):
    archive, experiment = made.archive(tmp_path, []), made.experiment(ROWS)
    experiment.cells["rule"] = replace(experiment.cells["base"], name="rule", control=True)
    report.write(experiment, made.measures(ROWS), archive)
    assert "The control “rule”" in report.summary(archive)


def test_runs_made_before_a_cell_was_edited_are_said_to_be(tmp_path):
    archive = made.archive(tmp_path, ROWS, model="earlier")
    report.write(made.experiment(ROWS), made.measures(ROWS), archive)
    assert "CHANGED since it was measured: “base” and “rule”" in report.summary(archive)
    assert "- model: scripted/earlier\n" in archive.synthesis(".md").read_text()


def test_reasons_are_grouped_counted_and_linked(tmp_path):
    texts = ["1 failed in 0.12s", "1 failed in 0.31s", "2 failed in 0.12s"]
    rows = [replace(r, reasons={"tests": texts[r.repetition]}) for r in cell("base", 0, 3)]
    archive = made.archive(tmp_path, rows)
    report.write(made.experiment(rows), made.measures(rows), archive)
    assert "- 2 runs: tests is false: 1 failed in 0.12s\n  - 1 run: " in archive.synthesis(".md").read_text()
    assert "tests is false in 3 runs" in archive.synthesis(".html").read_text()
    assert f'href="runs/{rows[0].id}/diff.patch"' in archive.synthesis(".html").read_text()


def test_a_report_is_current_until_something_that_it_shows_changes(tmp_path):
    written = Written(tmp_path, ROWS)
    experiment, measures, archive = written.experiment, written.measures, written.archive
    assert report.is_current(experiment, measures, archive)
    changes = [
        {"title": "other"},
        {"hypothesis": "other"},
        {"overrides": {"timeout": 5}},
        {"verdict": replace(experiment.verdict, seed=1)},
        {"cells": dict(reversed(experiment.cells.items()))},
    ]
    assert not any(report.is_current(replace(experiment, **change), measures, archive) for change in changes)
    assert not report.is_current(experiment, replace(measures, rows=ROWS[1:]), archive)
    assert not report.is_current(experiment, measures, archive, pages=True)
    archive.synthesis(".html").unlink()
    assert not report.is_current(experiment, measures, archive)


def test_a_damaged_report_is_not_current_and_has_no_summary(tmp_path):
    written = Written(tmp_path, ROWS)
    written.archive.synthesis(".json").write_text("{")
    assert not report.is_current(written.experiment, written.measures, written.archive)
    with pytest.raises(Refusal, match="trysquare render"):
        report.summary(written.archive)


def test_another_reference_goes_beside_the_main_report(tmp_path):
    written = Written(tmp_path, ROWS)
    given = (written.experiment, written.measures, written.archive)
    assert not report.is_current(*given, reference="rule")
    report.write(*given, reference="rule")
    assert report.is_current(*given, reference="rule")
    assert "-83 pts *" in report.summary(written.archive, "rule")
    assert (tmp_path / "synthesis.md").read_text() == written.md


def test_pages_stay_while_they_are_true_and_go_when_they_are_not(tmp_path):
    given = (made.experiment(ROWS), made.measures(ROWS), archive := made.archive(tmp_path, ROWS))
    report.write(*given, pages=True)
    assert report.is_current(*given) and report.is_current(*given, pages=True)
    assert all(f'href="pages/{r.id}.html"' in archive.synthesis(".html").read_text() for r in ROWS)
    (archive.pages / f"{ROWS[0].id}.html").unlink()
    assert not report.is_current(*given)
    report.write(*given)
    assert not archive.pages.exists()
    assert "pages/" not in archive.synthesis(".html").read_text()


def test_a_published_id_never_names_a_file(tmp_path):
    rows = [replace(r, id="../../x") for r in ROWS]
    archive = made.archive(tmp_path, [])
    report.write(made.experiment(rows), made.measures(rows, conditions={}), archive, pages=True)
    assert len(list(archive.pages.glob("*.html"))) == len(rows)


def test_a_long_diff_and_transcript_are_cut_with_a_link_to_the_whole(tmp_path):
    patch = b"diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- caf\xe9\n" + b"+new\n" * 100_000
    events = [*(Event("tool", "x" * 9000, "bash") for _ in range(300)), Event("assistant", "All done")]
    archive = made.archive(tmp_path, ROWS[:1], patch, events)
    report.write(made.experiment(ROWS[:1]), made.measures(ROWS[:1]), archive, pages=True)
    page = (archive.pages / f"{ROWS[0].id}.html").read_text()
    assert '<span class="file">--- a/x</span>' in page
    assert '<span class="removed">--- caf\ufffd</span><span class="added">+new</span>' in page
    assert page.count("Cut here") == 2
    assert "All done" in page
    assert len(page) < 700_000
    for name in ("diff.patch", "session/transcript.json"):
        assert f'href="../runs/{ROWS[0].id}/{name}"' in page


def test_reading_a_report_back_imports_no_heavy_library(tmp_path):
    Written(tmp_path, ROWS)
    script = f"""
import sys
from tests.report.made import *
rows = [*cell("base", 1, 6), *cell("rule", 6, 6)]
folder = Archive(Path({str(tmp_path)!r}))
assert report.is_current(experiment(rows), measures(rows), folder) and report.summary(folder)
print(*{{"pandas", "numpy", "jinja2"}} & set(sys.modules))
"""
    root = ROOT
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root) == "\n"


@pytest.mark.slow
def test_writing_a_report_and_gating_import_no_pandas(tmp_path):
    script = f"""
import sys
from tests.report.made import *
from trysquare.report.gate import decide
for tasks in [None], ["a", "b"]:
    written = Written(Path({str(tmp_path)!r}), noisy(dict(base=0.2, rule=0.8), 4, tasks), better="higher")
    decide(written.experiment, written.measures, written.archive, "rule")
print(*{{"pandas", "jinja2"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT) == "jinja2\n"


def test_load_gives_a_line_for_each_run_with_unjudged_metrics_missing(tmp_path):
    made.archive(tmp_path / "out" / "one", [*ROWS, made.row("rule", 6, tests=None)])
    runs = trysquare.load(f"{tmp_path}/out/one")
    assert runs.groupby("cell")["tests"].mean().to_dict() == {"base": 1 / 6, "rule": 1}
    assert (len(runs), runs["in"].sum()) == (13, 13_000)
    assert len(trysquare.load(tmp_path / "out")) == 13
    made.archive(tmp_path / "out" / "other", ROWS)
    with pytest.raises(Refusal, match="Name one: one, other"):
        trysquare.load(tmp_path / "out")
    with pytest.raises(Refusal, match=r"no measures\.json"):
        trysquare.load(tmp_path / "elsewhere")
