"""From a branch to a report, through real agent CLIs and a scripted model."""

import json
import re
import sys

import pytest

from tests.ab.shop import RULE, TEST_COMMAND, WORDS, Shop
from tests.agents.dialects import AGENTS, shell
from tests.support import git, write
from trysquare.rehearsal.script import Reply

pytestmark = pytest.mark.real_agents


@pytest.mark.parametrize("cli", ["claude", "pi"])
def test_a_rule_that_helps_is_found_with_the_model_of_the_users_settings(stage, cli):
    def script(request):
        word = re.search(f"(?m)^Add ({'|'.join(WORDS)})$", "\n".join(request.messages))[1]
        if request.results or RULE.splitlines()[1] not in request.text:
            return Reply("Done.")
        return Reply(call=shell(cli, f"echo {word} > src/{word}"))

    shop, model, stage.model.script = Shop(stage.root), AGENTS[cli]["model"], script
    settings = {
        ".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": stage.model.url}, "model": model},
        ".pi/agent/settings.json": {"defaultProvider": "scripted", "defaultModel": model},
    }
    write(stage.home, {name: json.dumps(content) for name, content in settings.items()})
    shop.env = stage.env | {"TMPDIR": shop.env["TMPDIR"]}
    options = ["--cli", cli, "--repetitions", 2, *TEST_COMMAND]
    output = shop.run([*stage.prefix, sys.executable, "-m", "trysquare", "ab", *options], answer="y")

    assert output.index("2 of 2 cells rehearsed") < output.index("Pay for 12 runs?")
    [report] = stage.home.glob(".local/share/trysquare/shop-*/out/*/synthesis.html")
    assert shop.scores(report.parent) == ["0/6", "6/6"] and str(report) in output
    assert {request.model for request in stage.model.received} == {model}


def test_another_cli_is_rehearsed_and_a_prompt_that_one_would_alter_is_left_out(stage):
    shop = Shop(stage.root, features=4)
    git(shop.repo, "commit", "--amend", "-m", "Add dog, as @docs/dog.md asks")
    git(shop.repo, "branch", "-f", "main")
    shop.env = stage.env | {"TMPDIR": shop.env["TMPDIR"]}
    options = [f"--{key}={value}" for key, value in AGENTS["pi"].items()]
    options += ["--head-cli", "claude", "--head-model", AGENTS["claude"]["model"], *TEST_COMMAND]
    output = shop.run([*stage.prefix, sys.executable, "-m", "trysquare", "ab", "--dry-run", *options])
    assert re.search("is left out: .*@docs/dog.md", output) and "x 3 tasks" in output
    assert "cli       pi -> claude" in output and not stage.model.received
