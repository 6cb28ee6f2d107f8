import pytest

from tests.support import commit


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
