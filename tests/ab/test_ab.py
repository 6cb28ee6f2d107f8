"""`trysquare ab` as a user meets it."""

import shlex
import shutil
import sys
import tomllib

import pytest

from tests.ab.shop import BETTER, RULES, TEST_COMMAND, Shop, feature
from tests.support import commit, git, need_sandbox, write
from trysquare.loading import load
from trysquare.workspace.files import scan

pytestmark = pytest.mark.slow


def latest(shop):
    return tomllib.loads((shop.into / "scenario.toml").read_text())


def task_ids(shop):
    return {entry["id"] for entry in latest(shop)["tasks"]}


def test_each_version_of_the_rules_is_paid_for_once_and_keeps_its_verdict(shop):
    assert "Passed: “head” is better than “base”" in shop(answer="y")
    [first] = shop.archives
    assert shop.scores(first) == ["0/6", "6/6"]
    verdict = latest(shop)["verdict"]
    assert (verdict["criterion"], verdict["claim"]) == ("hidden_tests", "these_tasks")
    report = (first / "synthesis.md").read_text()

    shop.rules(f"{RULES}Be polite.\n")
    output = shop("--yes", code=3)
    assert "Checking" not in output and "about $3.00 if no look stops it" in output
    assert "unknown" not in output
    [second] = shop.archives - {first}
    # With fresh runs of the base, until the first look gives up.
    assert shop.scores(second) == ["0/3", "0/3"] and len(shop.launches) == 18
    assert (first / "synthesis.md").read_text() == report

    # The branch is committed, and rebased on a main that has a newer task.
    commit(shop.repo, {"AGENTS.md": BETTER})
    git(shop.repo, "switch", "-q", "main")
    feature(shop.repo, "owl")
    git(shop.repo, "rebase", "main", "rules")
    assert "Passed" in shop()
    assert len(shop.launches) == 18

    git(shop.repo, "switch", "-q", "main")
    git(shop.repo, "branch", "-D", "rules")
    for archive, code in ((first, 0), (second, 3)):
        scenario = shop.into / f"{archive.name.partition('_')[0]}.toml"
        shop.run([sys.executable, "-m", "trysquare", "gate", scenario, "--cell", "head"], code=code)


def test_a_budget_stops_it_and_typing_it_again_repeats_no_run(shop):
    summary = shop.root / "verdict.md"
    assert "the same `trysquare ab` again" in shop("--yes", "--max-cost", 1, "--summary", summary, code=1)
    assert len(shop.launches) == 4 and "no verdict yet" in summary.read_text()
    shop("--yes", "--max-tokens", 250, code=1)
    assert len(shop.launches) == 6
    (shop.into / "ab.json").unlink()
    shop("--yes", "--tasks", 3, "--summary", summary)
    assert len(shop.launches) == 12 and "100% against 0%" in " ".join(summary.read_text().split())


def test_nothing_is_paid_for_without_a_yes(shop):
    output = shop("--dry-run", "--yes")
    assert "edited  AGENTS.md (+3 -0)" in output and "The history gives 3 tasks, not 10." in output
    assert "no terminal to ask on. To pay, add --yes" in shop(code=1)
    assert "Pay for 12 runs?" in shop(code=1, answer="n")
    assert not shop.launches and not shop.archives


def test_equal_sides_spend_and_write_nothing(tmp_path):
    shop = Shop(tmp_path)
    shop.rules(RULES)
    write(shop.repo, {"src/new": "", ".gitignore": "local/\n", "local/AGENTS.md": "Ignored."})
    assert "nothing to compare" in shop("--yes")
    assert "same agent" in shop("--yes", "--model", "m", "--head-model", "m")
    assert not list((tmp_path / "home").iterdir())


def test_a_dirty_repository_is_measured_as_it_is_and_left_so(tmp_path):
    need_sandbox()
    shop = Shop(tmp_path)
    write(shop.repo, {"src/staged": "x", ".agents/skills/tidy/SKILL.md": "---\nname: tidy\n---\nTidy."})
    git(shop.repo, "add", "src/staged")
    before = scan(shop.repo)
    output = shop("--yes", "--repetitions", 2, cwd=shop.repo / "src")
    assert "added   skill tidy/SKILL.md" in output and "isolation  bwrap" in output
    assert scan(shop.repo) == before

    # Another worktree shares the folder, and another repository of the same name does not.
    commit(shop.repo, {})
    git(shop.repo, "worktree", "add", "--detach", tmp_path / "second")
    assert "0 runs to perform" in shop("--repetitions", 2, cwd=tmp_path / "second")
    shutil.copytree(shop.repo, tmp_path / "other/shop")
    shop("--dry-run", cwd=tmp_path / "other/shop")
    assert len(list((tmp_path / "home/.local/share/trysquare").glob("shop-*/scenario.toml"))) == 2


def test_an_edit_during_the_launch_reaches_no_run(shop):
    shop.agent(f"echo Spoilt > {shop.repo}/AGENTS.md")
    shop("--yes")
    assert sorted(shop.launches) == [RULES.replace("\n", "")] * 6 + [BETTER.replace("\n", "")] * 6


def test_no_task_holds_the_branchs_work_or_is_answered_by_the_agent_files(shop):
    git(shop.repo, "switch", "-q", "main")
    shop.rules(RULES)
    with_rules = feature(shop.repo, "elk", **{"docs/AGENTS.md": "Elks are in src/elk.\n"})
    named = feature(shop.repo, "yak", **{"src/yak.py": "def shave_yak(): pass\n"})
    git(shop.repo, "switch", "-qC", "rules")
    own = feature(shop.repo, "owl")
    shop.rules(f"{BETTER}Call shave_yak.\n")
    # Against its own last commit, the branch's work is fair game, and stays among the folder's tasks.
    shop("--dry-run", "--base", "HEAD")
    assert task_ids(shop) == {own, *shop.tasks}
    output = shop("--dry-run", "--tasks", 3)
    assert task_ids(shop) == set(shop.tasks)
    assert f"{with_rules} is left out: its solution changes docs/AGENTS.md" in output
    assert f"{named} is left out: one side's agent files name shave_yak" in output


def test_a_task_that_fails_its_check_gives_way_to_another(shop):
    shop("--dry-run", "--tasks", 1)
    [spoilt] = task_ids(shop)
    [test] = shop.into.glob(f"tasks/{spoilt}/hidden/tests/*")
    test.write_text("true\n")
    assert "passes untouched" in shop("--dry-run", "--tasks", 1)
    assert task_ids(shop) < set(shop.tasks) - {spoilt}


@pytest.mark.parametrize("features", [0, 2])
def test_too_few_tasks_are_refused(tmp_path, features):
    output = Shop(tmp_path, features).unboxed()("--yes", code=1)
    assert f"gives {features} tasks, which is too few" in output
    assert ("add --tasks 2" in output) == bool(features)


def test_retry_mines_again_what_failed_for_want_of_something(shop):
    options = ("--dry-run", "--setup", f"cat {shop.root}/library")
    assert "add --retry" in shop(*options, code=1)
    write(shop.root, {"library": ""})
    shop(*options, "--retry")
    assert task_ids(shop) == set(shop.tasks)


def test_a_task_of_the_users_own_is_taken(shop):
    shop("--dry-run")
    listed = shop.into / "tasks.toml"
    listed.write_text(listed.read_text().replace(f'id = "{shop.tasks[0]}"', 'id = "mine"'))
    shop("--dry-run")
    assert task_ids(shop) == {"mine", *shop.tasks[1:]}


def test_refs_and_none_name_the_sides(shop):
    commit(shop.repo, {}, tag="better")
    shop.rules("Not this.")
    shop("--yes", "--base", "none", "--head", "better")
    assert sorted(shop.launches) == [""] * 6 + [BETTER.replace("\n", "")] * 6
    assert not any(cell["history"] for cell in latest(shop)["variants"].values())
    assert "is worse" in shop("--yes", "--base", "better", "--head", "main", code=3)


def test_another_model_is_all_that_differs_and_has_a_margin(shop):
    output = shop("--dry-run", "--model", "big", "--head-model", "small")
    assert "'head (small)' from 'base (big)': model" in output
    experiment = load(shop.into)
    base, head = (cell.inputs[shop.tasks[0]] for cell in experiment.cells.values())
    assert (base.model, head.model, experiment.verdict.margin) == ("big", "small", 0.1)
    assert base.agent_files == head.agent_files


def test_also_brings_a_file_that_git_ignores(shop):
    shop.rules(RULES)
    write(shop.repo, {".gitignore": "tools/\n", "tools/hook.sh": "#!/bin/sh\n"})
    assert "added   tools/hook.sh" in shop("--dry-run", "--also", "tools/*")
    assert "--also 'tool/*' matches no file" in shop("--also", "tool/*", code=1)


def test_a_folder_that_is_not_its_own_is_refused(shop):
    assert "inside the repository" in shop("--into", "experiment", code=1)
    write(shop.root, {"mine/scenario.toml": "", "theirs/trysquare.toml": '[repos]\nshop = "/elsewhere"'})
    assert "is yours" in shop("--into", "../mine", code=1)
    assert "is for another repository" in shop("--into", "../theirs", code=1)
    assert "--base is empty" in shop("--base", "", code=2)


def test_another_size_says_before_the_question_that_it_starts_afresh(shop):
    assert "AFRESH" not in shop("--yes")
    plan, _, _ = shop("--repetitions", 4, answer="n", code=1).partition("Pay for 24 runs?")
    assert "! AFRESH: the runs that were paid for with --tasks 3 --repetitions 2 are not used" in plan
    assert "0 runs to perform" in shop("--tasks", 3, "--repetitions", 2) and len(shop.launches) == 12
    shop.rules(f"{RULES}Be polite.\n")
    assert "AFRESH" not in shop("--repetitions", 4, "--dry-run")


def test_yes_does_not_pay_for_a_design_that_can_establish_nothing(shop):
    output = shop("--yes", "--tasks", 1, "--repetitions", 1, code=1)
    assert output.count("can establish nothing") == 2 and "--yes does not pay" in output and not shop.launches


def test_a_command_and_its_model_are_remembered(tmp_path):
    need_sandbox()
    shop = Shop(tmp_path)
    shop.options = [*TEST_COMMAND, "--repetitions", 2]
    command = ("--command", "../agent.sh {model}")
    assert "Add --model NAME." in shop(*command, code=1)
    shop(*command, "--model", "big", "--yes")
    output = shop(cwd=shop.repo / "src")
    assert "0 runs to perform" in output and "model, command as last time" in output
    assert "model big" in shop("--dry-run", "--into", "../new")
    shop.agent(easy="ant")
    assert "12 runs to perform, 0 archived" in shop("--dry-run")
    (tmp_path / "agent.sh").unlink()
    assert "/frozen/" in shop("--dry-run")


def test_an_unpushed_commit_is_the_base_of_an_edit_and_else_the_change_itself(shop):
    git(shop.repo, "switch", "-q", "main")
    git(shop.repo, "update-ref", "refs/remotes/origin/main", "main")
    unpushed = commit(shop.repo, {})
    output = shop("--dry-run")
    assert "merge base with origin/main" in output and "AGENTS.md (+3 -0)" in output
    shop.rules(f"{BETTER}Be polite.\n")
    output = shop("--dry-run")
    assert f"merge base with main ({unpushed[:10]})" in output and "AGENTS.md (+1 -0)" in output


def test_the_summary_of_a_refusal_says_so(shop):
    git(shop.repo, "tag", "v1.0")
    output = shop("--base", "absent", "--summary", summary := shop.root / "verdict.md", code=1)
    assert "'rules'" in output and "v1.0" not in output
    assert summary.read_text().startswith("### trysquare: refused") and "goes on" not in summary.read_text()


def test_its_advice_works_as_typed_and_is_given_once(shop):
    commit(shop.repo, {"src/untested": ""})
    shop.rules(f"{BETTER}Be polite.\n")
    plan = shop("--dry-run", "--base", "HEAD")
    assert "--max-cost 5 buys" in plan and "no test file" in plan and "--tests" not in plan
    output = shop("--yes", "--max-cost", 1, code=1)
    assert "--max-cost 5" not in output and "`trysquare run`" not in output
    go_there = output.splitlines()[-2].partition("first: ")[2]
    shop.run(["sh", "-c", f"{go_there} && {shlex.quote(sys.executable)} -m trysquare power"])

    shop.agent(f"mkdir {shop.root}/once && kill -INT $(cat {shop.root}/pid); sleep 5")
    ab = shlex.join(map(str, [sys.executable, "-m", "trysquare", "ab", *shop.options, "--yes"]))
    output = shop.run(["sh", "-c", f"echo $$ > ../pid; exec {ab}"], code=130)
    assert "Interrupted" in output and "`trysquare ab` again" in output and "`trysquare run`" not in output


def test_runs_that_give_no_result_leave_it_unfinished_and_not_refused(shop):
    shop.agent(f"[ $word = ant ] && [ ! -e {shop.root}/mended ] && exit 1")
    output = shop("--yes", "--summary", summary := shop.root / "verdict.md", code=1)
    assert "`trysquare ab` again" in output and "`trysquare run`" not in output
    assert "no verdict yet" in summary.read_text()
    write(shop.root, {"mended": ""})
    assert "Passed" in shop("--yes")
