from collections import Counter

import pytest


def priced(usage):
    return f"""echo '{{"usage": {{"input": 100, "output": 10, {usage}}}}}'"""


@pytest.fixture
def three(lab):
    """A round costs $0.50 and 330 tokens."""
    lab.scenario["protocol"]["repetitions"] = 6
    lab.scenario["variants"]["big"] = {"model": "big"}
    lab.scenario["agent"]["command"] += " {model}"
    lab.agent("", f"""if test $1 = big; then {priced('"cost": 0.3')}; else {priced('"cost": 0.1')}; fi""")
    return lab


def valid(lab):
    return sorted(Counter(row["cell"] for row in lab.rows() if row["state"] == "valid").values())


def test_a_budget_stops_with_the_cells_level_and_a_later_run_resumes(three):
    assert "this launch spent $1.00" in three("run", "--max-cost", "1.4", "--until-complete", code=1)
    assert (valid(three), three.launches) == ([2, 2, 2], 6)
    three("run", "--max-tokens", "990", "--max-cost", "9", code=1)
    assert valid(three) == [5, 5, 5]
    three("run", "--max-cost", "0.49", code=1)
    assert three.launches == 15
    three("run", "--max-cost", "0.5")
    assert (valid(three), three.launches) == ([6, 6, 6], 18)


def test_failed_attempts_count_against_the_budget(lab):
    lab.scenario["protocol"] |= {"repetitions": 9, "concurrency": 1}
    fail = """echo '{"usage": {"input": 90}, "error": "400"}'; exit"""
    lab.agent(f"if test $(($(wc -l < {lab.root}/launches) % 2)) = 1; then {fail}; fi")
    assert "spent 800 tokens" in lab("run", "--max-tokens", "1100", code=1)
    assert valid(lab) == [2, 2]


def test_judges_count_against_the_budget(lab):
    lab.scenario["protocol"]["repetitions"] = 9
    lab.write({"judge.sh": """#!/bin/sh\necho '{"usage": {"input": 390}, "metrics": {"neat": true}}'\n"""})
    lab.scenario["validation"].append(
        {"mode": "judge", "command": "./judge.sh", "rubric": "Neat?", "metrics": ["neat"]}
    )
    assert "spent 2,000 tokens" in lab("run", "--max-tokens", "2900", code=1)
    assert valid(lab) == [2, 2]


def test_a_limit_in_money_stops_when_no_price_is_reported(lab):
    lab.scenario["protocol"]["repetitions"] = 9
    assert "--max-tokens" in lab("run", "--max-cost", "5", code=1)
    assert lab.launches == 1
    lab("run", "--max-cost", "nan", code=2)


def test_an_archived_run_with_no_price_does_not_bar_a_limit_in_money(lab):
    lab.one_cell()
    lab.scenario["protocol"]["repetitions"] = 3
    first = f"test $(wc -l < {lab.root}/launches) = 1"
    lab.agent("", f"""if {first}; then {priced('"turns": 1')}; else {priced('"cost": 0.1')}; fi""")
    assert "--max-tokens" in lab("run", "--max-cost", "5", code=1)
    assert "budget     $5.00" in lab("run", "--max-cost", "5", "--dry-run")
    lab("run", "--max-cost", "5")
    assert valid(lab) == [3]
