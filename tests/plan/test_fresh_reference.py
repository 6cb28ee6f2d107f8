"""The plan says before the spend when a new cell could not be compared with the archived reference."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest


@pytest.mark.slow
def test_an_old_reference_is_named_with_the_command_that_mends_it(lab):
    lab.one_cell()
    lab.scenario["protocol"]["repetitions"] = 6
    lab.agent(f"test -e {lab.root}/improved && echo x > a.txt")
    lab("run", "-o", "out")
    for path in lab.archive.rglob("run.json"):
        record = json.loads(path.read_text())
        assert abs(datetime.fromisoformat(record["started"]) - datetime.now(UTC)) < timedelta(minutes=9)
        path.write_text(
            json.dumps(record | {"started": (datetime.now(UTC) - timedelta(days=30)).isoformat()})
        )
    (lab.root / "improved").touch()
    lab.scenario["variants"]["placebo"] = {"context": "Be nice"}
    lab.scenario["verdict"]["better"] = "higher"

    plan = lab("run", "-o", "out", "--dry-run")
    assert "'placebo' will get no claim and no pass, since the reference ran 30 days before it" in plan
    command = shlex.split(plan.partition("fresh reference beside it: ")[2].splitlines()[0])
    assert command == ["trysquare", "run", "-o", "out", "--overwrite", "base"]
    assert "no claim" in lab("run").partition("ok  placebo")[0]
    assert lab.read("synthesis.json")["claims"] == []
    lab("gate", "--cell", "placebo", code=3)
    assert "APART" not in lab(*command[1:])
    assert {row["metrics"]["delivered"] for row in lab.rows()} == {True}
