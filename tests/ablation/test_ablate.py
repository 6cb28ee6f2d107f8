"""`trysquare ablate` through the real commands. The scripted agent obeys two of the sections."""

import json
import subprocess
import tomllib
from itertools import product

import pytest

from trysquare.errors import Refusal
from trysquare.loading import load

RULES = "# Rules\n\n## Work\n\nEDIT\n\n## Tone <b>|\n\nBe kind to all.\n\n## Fear\n\nSHIRK\n"
AGENT = "if grep -qs EDIT AGENTS.md && ! grep -qs SHIRK AGENTS.md; then echo edit >> a.txt; fi"


@pytest.fixture
def ruled(lab):
    lab.write({"rules.md": RULES})
    lab.scenario["tasks"] = [{"id": f"t{n}", "prompt": f"Task {n}"} for n in range(6)]
    lab.agent(AGENT)
    return lab


def synthesis(lab, name):
    [path] = (lab.folder / "out").glob(f"*{name}*/synthesis.json")
    return json.loads(path.read_text())


def table(lab, name="rules-ablation.toml"):
    return tomllib.loads((lab.folder / name).read_text())


@pytest.mark.slow
def test_an_ablation_ranks_the_parts_and_its_trimmed_file_passes_its_own_test(ruled):
    output = ruled("ablate", "rules.md", "--yes")
    found = {one["title"]: one["verdict"] for one in synthesis(ruled, "ablation")["sections"]}
    assert found == {"Work": "helps", "Fear": "hurts", "Tone <b>|": "unclear"}
    assert (ruled.folder / "rules-trimmed.md").read_text() == "# Rules\n\n## Work\n\nEDIT\n\n"
    assert "No deletion is shown to be safe" in output
    [page] = (ruled.folder / "out").glob("*/synthesis.html")
    assert "Tone &lt;b&gt;|" in page.read_text()

    assert "left as it was" not in ruled("ablate", "rules.md")
    assert "compares no cell" in ruled("gate", "rules-ablation.toml", "--cell", "mix-01", code=1)
    assert "are paid for" in ruled("ablate", "rules.md", "--yes", "--repetitions", 2, code=1)
    (ruled.folder / "rules-trimmed.md").write_text("EDIT, in my own words\n")
    assert "rules-trimmed.md is left as it was" in ruled("ablate", "rules.md")
    assert ruled.launches == 48

    ruled("run", "rules-trimmed.toml")
    assert "no more than 10 pts worse" in ruled("gate", "rules-trimmed.toml", "--cell", "trimmed")


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_is_paid_for_without_a_yes(ruled, answer):
    process = ruled.start("ablate", "rules.md", stdin=subprocess.PIPE)
    output = process.communicate(answer)[0]
    assert (process.returncode, ruled.launches) == (1, 0)
    assert "48 runs to perform" in output
    assert "add --yes" in output


@pytest.mark.slow
def test_the_plan_is_shown_once_before_a_yes(ruled):
    del ruled.scenario["tasks"][1:]
    process = ruled.start("ablate", "rules.md", stdin=subprocess.PIPE)
    output = process.communicate("y\n")[0]
    assert (process.returncode, ruled.launches, output.count("runs to perform")) == (0, 8, 1)


def test_the_mixes_keep_the_references_set_up_but_not_its_rules(ruled):
    del ruled.scenario["variants"]
    ruled.scenario["axes"] = {"size": ["small", "large"], "rule": ["none", "some"]}
    ruled.scenario["presets"] = {"large": {"model": "large", "context_append": "Old rule"}}
    ruled.scenario["values"] = {"rule": {"some": {"context": "Be careful", "thinking": "high"}}}
    ruled.scenario["verdict"]["reference"] = "large / some"
    ruled("ablate", "rules.md", "--dry-run")
    made = load(ruled.folder / "rules-ablation.toml")
    inputs = [cell.inputs["t0"] for cell in made.cells.values()]
    assert {(one.model, one.thinking, one.context_append) for one in inputs} == {("large", "high", None)}
    assert made.contents.text(inputs[0].context) == RULES
    for section, word in zip(made.verdict.sections, ("EDIT", "kind", "SHIRK"), strict=True):
        having = [
            c
            for c, one in zip(made.cells, inputs, strict=True)
            if one.context and word in made.contents.text(one.context)
        ]
        assert having == list(section.cells)


def test_a_design_that_was_edited_out_of_balance_is_refused(ruled):
    ruled("ablate", "rules.md", "--dry-run")
    ruled.scenario = table(ruled)
    first, second, _ = ruled.scenario["verdict"]["sections"]
    second["cells"] = first["cells"]
    with pytest.raises(Refusal, match="together in a quarter"):
        ruled.load()
    ruled.scenario["variants"]["mine"] = {"context": "Mine"}
    with pytest.raises(Refusal, match="in half of the cells"):
        ruled.load()


@pytest.mark.parametrize(
    ("files", "words"),
    [({"rules.md": "- one\n- two\n"}, "Try --by bullet"), ({"rules-ablation.toml": "# mine\n"}, "is yours")],
)
def test_what_cannot_be_ablated_is_refused_and_nothing_is_written_over(ruled, files, words):
    ruled.write(files)
    assert words in ruled("ablate", "rules.md", "--yes", code=1)
    assert {name: (ruled.folder / name).read_text() for name in files} == files


@pytest.fixture
def large(ruled):
    """Twelve sections on thirty tasks, which are too many for the mirrored mixes."""
    ruled.write({"rules.md": RULES + "".join(f"## Part {n}\nRule {n}.\n" for n in range(9))})
    ruled.scenario["tasks"] = [{"id": f"t{n}", "prompt": f"Task {n}"} for n in range(30)]
    ruled.scenario["protocol"]["repetitions"] = 6
    return ruled


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [10, 20, 30])
def test_twelve_sections_take_480_runs(large, tasks):
    del large.scenario["tasks"][tasks:]
    output = large("ablate", "rules.md", "--dry-run")
    assert "480 runs to perform" in output
    assert "EQUAL" not in output


@pytest.mark.slow
def test_each_run_is_given_the_parts_that_it_counts_for(large):
    large("ablate", "rules.md", "--dry-run")
    made = load(large.folder / "rules-ablation.toml")
    for section, task in product(made.verdict.sections, made.tasks):
        rules = {name: cell.inputs[task].context for name, cell in made.cells.items()}
        having = [c for c, own in rules.items() if own and f"## {section.title}\n" in made.contents.text(own)]
        assert (having, len(having)) == (list(section.cells_on(task)), 8)
    assert len({made.verdict.sections[0].cells_on(task) for task in made.tasks}) > 25


@pytest.mark.slow
def test_dealt_mixes_cannot_be_repeated_or_edited_out_of_balance(large):
    large("ablate", "rules.md", "--dry-run")
    assert "takes 1 repetition" in large("run", "rules-ablation.toml", "--repetitions", 2, code=1)
    large.scenario = table(large)
    first, second, *_ = large.scenario["verdict"]["sections"]
    second["cells"] = first["cells"]
    with pytest.raises(Refusal, match="to the runs apart"):
        large.load()
    del first["cells"]["t3"]
    with pytest.raises(Refusal, match="in half of the cells on the task 't3'"):
        large.load()
    large.scenario["tasks"].append({"id": "new", "prompt": "New"})
    with pytest.raises(Refusal, match="has no rules for 'new'"):
        large.load()
    large.scenario["variants"]["mix-01"]["context"] = "Mine"
    with pytest.raises(Refusal, match="has both `context` and `context_by_task`"):
        large.load()


@pytest.mark.slow
def test_mirrored_mixes_that_are_paid_for_are_resumed_and_not_dealt_anew(large):
    large.scenario["protocol"]["repetitions"] = 1
    assert "720 runs to perform" in large("ablate", "rules.md", "--dry-run", "--repetitions", 1)
    large("run", "rules-ablation.toml", "--only", "whole", "--only-task", "t0", code=1)
    assert "719 runs to perform" in large("ablate", "rules.md", "--dry-run")


@pytest.mark.slow
def test_dealt_mixes_find_the_parts_that_matter(large):
    large("ablate", "rules.md", "--yes")
    found = {one["title"]: one["verdict"] for one in synthesis(large, "ablation")["sections"]}
    assert {title: word for title, word in found.items() if word != "unclear"} == {
        "Work": "helps",
        "Fear": "hurts",
    }
    assert (large.folder / "rules-trimmed.md").read_text() == "# Rules\n\n## Work\n\nEDIT\n\n"
    assert "runs to perform" in large("run", "rules-trimmed.toml", "--dry-run")
    assert large.launches == 480
