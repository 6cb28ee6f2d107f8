import json
import shutil
import tomllib

import pytest

from tests.support import commit, git, write
from trysquare.errors import Refusal
from trysquare.init.project import read_project


def scripts(**named):
    return {"package.json": json.dumps({"scripts": named})}


def test_any_folder_leads_to_the_top_and_to_its_own_package_as_committed(tmp_path):
    commit(tmp_path, {"go.mod": "", "web/src/a.js": "", "web/package.json": "{}", "docs/a.md": ""}, tag="v2")
    write(tmp_path, {"web/yarn.lock": ""})
    web, whole = read_project(tmp_path / "web/src"), read_project(tmp_path / "docs")
    assert (web.top, web.etalon, web.package, web.programs) == (tmp_path, "v2", "web", ("npm",))
    assert (whole.package, whole.programs) == ("", ("go",))
    git(tmp_path, "clone", "-q", "--bare", ".", "bare.git")
    assert read_project(tmp_path / "bare.git").top == tmp_path / "bare.git"


def test_the_language_with_most_sources_counts(tmp_path):
    commit(tmp_path, {"pyproject.toml": "", "tool.py": "", "a.ts": "", "b.ts": "", **scripts(test="jest")})
    assert read_project(tmp_path).test_command == "npm test"


@pytest.mark.parametrize(
    ("named", "whole", "narrow"),
    [
        ({"test": "jest --coverage && npm run types", "types": "tsd"}, "npm test", "jest {tests}"),
        ({"test": "pnpm lint && pnpm unit", "unit": "vitest run"}, "vitest run", "vitest run {tests}"),
        ({"test": "mocha --exit src/ 'test/**/*.js'"}, "npm test", "mocha --exit {tests}"),
        ({"test": "jest --rootDir src"}, "npm test", "jest --rootDir src {tests}"),
        ({"test": "TZ=UTC mocha"}, "npm test", """sh -c 'TZ=UTC mocha "$@"' sh {tests}"""),
        ({"test": "mocha", "pretest": "npm run build", "build": "tsc"}, "npm test", None),
        ({"test": "ava"}, "npm test", None),
        ({"test": 'echo "Error: no test specified" && exit 1'}, None, None),
    ],
)
def test_a_test_script_is_narrowed_to_its_runner_only_where_nothing_is_built(tmp_path, named, whole, narrow):
    commit(tmp_path, scripts(**named) | {"src/a.js": ""})
    project = read_project(tmp_path)
    assert (project.test_command, project.narrow_command) == (whole, narrow)


def test_what_needs_the_sources_is_left_to_setup(tmp_path):
    manifest = (
        '[project]\nname = "calc"\ndependencies = ["a>=1"]\noptional-dependencies.test = ["calc[x]", "b"]\n'
        '[dependency-groups]\ntests = [{include-group = "base"}]\nbase = ["c"]\ndev = ["slow"]\n'
    )
    commit(tmp_path, {"pyproject.toml": manifest, "requirements.txt": "-e .\n", "requirements/docs.txt": ""})
    project = read_project(tmp_path)
    assert project.install[1].endswith("install -q pytest 'a>=1' b c")
    assert project.setup.endswith("install -q -r requirements.txt -e '.[test]'")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"package.json": "{"}, "package.json of .* does not parse"),
        ({"pyproject.toml": "project = 1"}, "a manifest of .* is not as its tools want it"),
        ({"package.json": '{"scripts": {"test": 1}}'}, "a manifest of .* is not as its tools want it"),
        (None, "no folder of a git repository"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, files, said):
    if files:
        commit(tmp_path, files)
    with pytest.raises(Refusal, match=f"(?i){said}"):
        read_project(tmp_path)


def test_a_missing_tool_is_named_with_its_fix_and_nothing_is_written(lab):
    commit(lab.repo, {"pyproject.toml": "", "uv.lock": ""})
    (lab.root / "git").symlink_to(shutil.which("git"))
    lab.env["PATH"] = str(lab.root)
    assert "needs uv, which is not on PATH. Run: pipx" in lab("init", "new", "--repo", lab.repo, code=1)
    assert not (lab.folder / "new").exists()


@pytest.mark.slow
def test_each_commit_is_mined_with_its_own_tools_unless_the_user_chose_them(lab):
    def change(word, files):
        commit(lab.repo, files)
        commit(lab.repo, {f"{word}.js": "", f"test/{word}.js": f"require('../{word}')"}, message=word)

    write(lab.root, {f"bin/{name}": "#!/bin/sh\n" for name in ("npm", "yarn")})
    write(lab.root, {"bin/mocha": '#!/bin/sh\ntest -e "${1#test/}"', "bin/jest": '#!/bin/sh\nmocha "$@"'})
    lab.env["PATH"] = f"{lab.root}/bin:/usr/bin:/bin"
    change("old", scripts(test="mocha"))
    change("new", {**scripts(test="jest"), "yarn.lock": ""})

    def mined(folder, edit=str):
        lab("init", folder, "--repo", lab.repo)
        scenario = lab.folder / folder / "scenario.toml"
        scenario.write_text(edit(scenario.read_text()))
        lab("tasks", "mine", "demo", "--into", folder, "--repeats", 1)
        tasks = tomllib.loads((lab.folder / folder / "tasks.toml").read_text())["tasks"]
        return [(task.get("install", [""])[0][:3], task["hidden"]["command"]) for task in tasks]

    assert mined("read") == [("", "jest test/new.js"), ("npm", "mocha test/old.js")]
    chosen = mined(
        "own", lambda text: text.replace("yarn install", "yarn").replace("npm test", "mocha {tests}")
    )
    assert chosen == [("", "mocha test/new.js"), ("", "mocha test/old.js")]
