import pytest

from tests.support import commit, git


@pytest.fixture
def suite(lab):
    """Two tasks on two repositories, each solved by writing its own word, and an agent that obeys a hint."""
    commit(lab.root / "other", {"other.txt": "other\n"}, tag="v2")
    lab.config["repos"]["other"] = "../other"
    lab.scenario["task"] = {"repo": "demo", "etalon": "v1", "test_command": "sh tests/word.sh"}
    lab.scenario["tasks"] = []

    def add(word, **keys):
        patch = f"--- /dev/null\n+++ b/word\n@@ -0,0 +1 @@\n+{word}\n"
        lab.write({f"{word}.sh": f"grep -qx {word} word\n", f"{word}.patch": patch})
        hidden = {"files": {"tests/word.sh": f"{word}.sh"}}
        entry = {"id": word, "prompt": word, "hidden": hidden, "solution": f"{word}.patch"}
        lab.scenario["tasks"].append(entry | keys)

    lab.add_task = add
    add("ant")
    add("bee", repo="other", etalon="v2")
    lab.scenario["variants"] = {"base": {}, "hint": {"prompt_template": "write {prompt}"}}
    lab.scenario["validation"] = [{"mode": "checks", "metrics": ["hidden_tests"]}]
    lab.scenario["verdict"]["criterion"] = "hidden_tests"
    lab.agent('read verb word; [ "$verb" = write ] && echo $word > word; ls > seen')
    return lab


@pytest.fixture
def scores(lab):
    """Runs one cell for each agent's script on a task with these hidden files, and returns who passed."""

    def run(hidden, command, agents, solution=None, **keys):
        lab.agent("sh")
        lab.write({f"hidden/{name}": text for name, text in hidden.items()})
        files = {name: f"hidden/{name}" for name in hidden}
        lab.scenario["task"]["hidden"] = {"files": files, "command": command, **keys}
        if solution:
            commit(lab.repo, solution)
            lab.write({"solution.patch": git(lab.repo, "diff", "v1", "HEAD")})
            lab.scenario["task"]["solution"] = "solution.patch"
        lab.scenario["variants"] = {name: {"prompt": {"text": script}} for name, script in agents.items()}
        lab.scenario["validation"] = [{"mode": "checks", "metrics": ["hidden_tests"]}]
        lab.scenario["verdict"] = {"criterion": "hidden_tests", "reference": next(iter(agents))}
        lab("run")
        return {row["cell"] for row in lab.rows() if row["metrics"]["hidden_tests"]}

    return run
