"""The report's first screen, and where the cells differ."""

import re

import pytest
from msgspec.structs import replace

from tests.report import made
from tests.report.made import Written, cell, row
from trysquare import report
from trysquare.archive.records import Event

TASKS = [f"t{n}" for n in range(8)]
EIGHT_TO_THREE = [
    row(name, 0, task, cost=price, tests=name == "new" or task < "t3")
    for name, price in (("base", 0.6), ("new", 0.4))
    for task in TASKS
]


def first_screens(written):
    """The text that stands above the first heading, in the Markdown and the page, and the terminal's."""
    page = re.sub(r"<[^>]+>", " ", written.html.partition("<main>")[2].partition("<h2>")[0])
    markdown = re.split("\n## |<details>", written.md)[0].replace("\\", "")
    return [" ".join(text.split()) for text in (markdown, page, report.summary(written.archive))]


def test_eight_of_eight_against_three_gives_the_scores_why_it_is_open_and_what_would_settle_it(tmp_path):
    written = Written(tmp_path, EIGHT_TO_THREE, better="higher")
    assert ("new", "tests", "higher") not in written.claims
    for text in first_screens(written):
        parts = (
            "“new” scored 8/8 on tests and “base” 3/8, but that gap is not yet certain.",
            "cost per solved task",
            "$1.60",
            "$0.40",
            "Shown, with 95% confidence",
            "Cheaper: “new”",
            "Seen, but not yet certain",
            "chance alone could give this result",
            "What would settle it",
            "more runs on new tasks would settle it, in its favour",
            "A run has cost $0.50 on average.",
        )
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
        assert set(re.findall(r"interval (\S+ to [+-]\d+)", text)) == {"-3 to +86"}
        assert not re.search(r"etalon|\bstars?\b|\bleads?\b|median|criterion", text)


def test_all_but_the_decision_and_the_differences_is_folded(tmp_path):
    written = Written(tmp_path, EIGHT_TO_THREE, hypothesis="It will help.")
    shown, _, rest = written.html.partition("<h2>All the figures</h2>")
    assert "<figure" not in shown
    assert not re.sub(r"(?s)<details.*</details>|</\w+>", "", rest).strip()
    assert '"fold" open' not in rest
    shown, _, rest = written.md.partition("<details><summary>All the figures</summary>")
    assert re.findall("(?m)^## (.*)", shown) == ["Where the cells differ"]
    assert rest.endswith("</details>\n") and "It will help." in rest


@pytest.mark.parametrize(
    ("better", "score"),
    [
        ("higher", "8/20 (12 left out, and counted against it)"),
        ("lower", "20/20 (12 left out, and counted against it)"),
        (None, "8/8 (12 left out)"),
    ],
)
def test_a_cells_score_counts_the_runs_as_its_gap_does(tmp_path, better, score):
    rows = [*cell("base", 9, 20), *(row("new", n, tests=n < 8 or None) for n in range(20))]
    written = Written(tmp_path, rows, better=better)
    assert f"| new | {score} |" in written.md
    passed, runs = map(int, re.match(r"(\d+)/(\d+)", score).groups())
    assert written.mean("new")["gap"] == pytest.approx(passed / runs - 9 / 20)
    assert f"“new” passed {0 if better == 'lower' else 8}/{runs}" in written.md


def test_tasks_with_unequal_runs_weigh_the_same_in_a_score(tmp_path):
    rows = [
        *cell("base", 0, 2, "a"),
        *cell("base", 8, 8, "b"),
        *cell("new", 2, 2, "a"),
        *cell("new", 8, 8, "b"),
    ]
    assert "| base | 50% (mean over tasks; 8/10 runs) |" in Written(tmp_path, rows).md


def test_a_number_has_a_mean_and_a_cost_per_run_and_a_lacking_price_gives_way_to_tokens(tmp_path):
    rows = [
        row(name, n, cost=2, tests=n + more) for name, more in (("base", 2), ("new", 3)) for n in range(4)
    ]
    written = Written(tmp_path, rows)
    assert "cost per run |" in written.md
    assert "| new | 4.5 | \\$2.00 (\\$8.00 in all) |" in written.md
    assert "Where the cells differ" not in written.md
    rows[0] = row("base", 0, tests=2)
    assert "tokens in per run |" in Written(tmp_path, rows).md


@pytest.mark.parametrize(
    ("passed", "runs", "verdict", "words"),
    [
        ((40, 40), 40, {"margin": 0.2}, "it is no more than 20 pts worse."),
        ((5, 5), 5, {"margin": 0.2}, "more runs would settle it, in its favour"),
        ((5, 5), 10, {}, "More runs would narrow the interval."),
        ((7, 3), 10, {"better": "lower"}, "would settle it, in its favour"),
        ((7, 3), 10, {}, "would settle it, against it"),
        ((7, 3), 10, {"better": None}, "would settle it. "),
    ],
)
def test_what_would_settle_it_answers_the_scenarios_own_question(tmp_path, passed, runs, verdict, words):
    rows = [*cell("base", passed[0], runs), *cell("new", passed[1], runs)]
    written = Written(tmp_path, rows, **{"better": "higher"} | verdict)
    assert words in written.finding
    assert ("What would settle it" in written.md) == (runs < 40)


def test_a_claim_leaves_nothing_to_settle(tmp_path):
    assert "settle" not in Written(tmp_path, [*cell("base", 0, 10), *cell("new", 10, 10)]).md


def test_the_tasks_that_flipped_come_by_title_with_their_prompt_failing_tests_and_two_runs(tmp_path):
    rows = [replace(r, reasons={"tests": f"test_{r.task} failed\nassert 1 == 2"}) for r in EIGHT_TO_THREE]
    rows = [r if not r.metrics["tests"] else replace(r, reasons={}) for r in rows]
    archive = made.archive(tmp_path, rows, b"diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n")
    experiment = made.experiment(rows)
    experiment.tasks["t5"] = replace(experiment.tasks["t5"], title="Round to the cent")
    made.keep_scenario(experiment, archive)
    report.write(experiment, made.measures(rows), archive)
    page = archive.synthesis(".html").read_text().partition("<h2>All the figures")[0]
    assert re.findall("<summary>(.*?) <span", page) == ["t3", "t4", "Round to the cent", "t6", "t7"]
    flip = page.partition("Round to the cent")[2].partition("</details>")[0]
    passed, failed = (next(r for r in rows if (r.cell, r.task) == (name, "t5")) for name in ("new", "base"))
    assert re.findall(r'href="runs/(\w+)/diff.patch">(\w+)', flip) == [
        (passed.id, "Passed"),
        (failed.id, "Failed"),
    ]
    assert re.findall("<dt>Prompt</dt><dd>(.*?)</dd>", flip) == ["new", "base"]
    assert "test_t5 failed (1 run of “base”)" in flip
    assert flip.count('<span class="added">+new</span>') == 2
    markdown = archive.synthesis(".md").read_text()
    assert (
        "- **Round to the cent**: “base” passed 0/1, “new” passed 1/1. What failed: test_t5 failed"
        in markdown
    )
    assert "| Prompt | new | base |" in markdown


def test_the_commands_that_one_cell_runs_and_another_does_not_are_counted(tmp_path):
    lines = {
        "base": ["git diff"],
        "new": ["git diff", "cd app && uv run pytest -q | tail", "python3 -m ruff ."],
    }
    rows = [*cell("base", 1, 4), *cell("new", 4, 4)]
    for name, commands in lines.items():
        events = [Event("tool", name="Bash", arguments={"command": line}) for line in commands]
        archive = made.archive(tmp_path, [r for r in rows if r.cell == name], events=events, cli="claude")
    report.write(made.experiment(rows), made.measures(rows), archive)
    table = archive.synthesis(".md").read_text().partition("behaviour changed\n\n")[2].partition("\n\n")[0]
    assert table.splitlines()[2:] == [
        "| ran python -m ruff | 0/4 | 4/4 |",
        "| ran uv run pytest | 0/4 | 4/4 |",
        "| tool calls | 1 | 3 |",
    ]
