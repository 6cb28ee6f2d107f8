"""What an agent finds in its tree."""

import shutil
import subprocess
import sys

import pytest

from tests.support import commit, git, write
from trysquare.workspace.pool import Trees
from trysquare.workspace.source import pin


def seen(lab, cell="base"):
    return (
        (lab.run_folder(lab.rows(cell)[0]) / "session/stdout.log")
        .read_text()
        .rpartition("{")[0]
        .rpartition("{")[0]
    )


@pytest.mark.parametrize(("by_url", "by_commit", "history"), [(0, 0, 1), (1, 1, 1), (0, 1, 0), (1, 0, 0)])
def test_nothing_after_the_etalon_is_in_the_tree(lab, by_url, by_commit, history):
    etalon = commit(lab.repo, {"a.txt": "second\n"}, tag="v1")
    later = commit(lab.repo, {"a.txt": "THE FIX\n"}, tag="v2")
    git(lab.repo, "gc", "-q")
    lab.one_cell()
    lab.config["repos"]["demo"] = f"file://{lab.repo}" if by_url else "../repo"
    lab.scenario["task"] |= {"etalon": etalon if by_commit else "v1", "history": bool(history)}
    lab.agent(
        "git fetch --all; git tag -f v2; git push -f --tags; "
        "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'\n"
        f"grep -r {lab.root} .git; echo commits=$(git rev-list --all --count) remotes=$(git "
        "remote) dirty=$(git status -s)."
    )
    lab("run")
    assert f"commits={2 if history else 1} remotes= dirty=.\n" in seen(lab)
    assert "second" in seen(lab)
    assert not any(word in seen(lab) for word in ("THE FIX", later, ".git/"))
    assert git(lab.repo, "rev-parse", "v2") == later


def test_the_operators_git_settings_reach_neither_tree_nor_patch(lab):
    hook = lab.root / "home/hooks"
    settings = f"""
        [color]\nui = always\n[diff]\nnoprefix = true\nexternal = false
        [core]\nautocrlf = true\nexcludesFile = {lab.root}/home/ignore\nhooksPath = {hook}
        [url "file://{lab.repo}"]\ninsteadOf = https://private.invalid/demo
    """
    hooks = {
        f"../home/hooks/{name}": f"#!/bin/sh\ntouch {lab.root}/hooked\n"
        for name in ("post-checkout", "reference-transaction")
    }
    lab.write(
        {"../home/.gitconfig": settings, "../home/ignore": "new.txt", "../home/.config/git/ignore": "new.txt"}
        | hooks
    )
    lab.env["GIT_DIR"] = str(lab.repo / ".git")
    lab.config["repos"]["demo"] = "https://private.invalid/demo"
    lab.agent("echo new > new.txt; echo edit >> a.txt")
    lab("run")
    patch = (lab.run_folder(lab.row()) / "diff.patch").read_bytes()
    assert lab.row()["metrics"]["touched"] == ["a.txt", "new.txt"]
    assert patch.startswith(b"diff --git a/a.txt b/a.txt\n")
    assert b"\n one\n+edit\n" in patch
    assert not (lab.root / "hooked").exists()


def test_rules_are_the_cells_and_never_count_as_work(lab):
    (lab.repo / "AGENTS.md").symlink_to("CLAUDE.md")
    commit(lab.repo, {"CLAUDE.md": "Own rule\n"}, tag="v1")
    lab.scenario["variants"] |= {"more": {"context_append": "Added rule"}, "bare": {"context": False}}
    lab.agent("git stash -uq; git checkout -q .; git status -s; cat AGENTS.md; echo '|'; cat CLAUDE.md")
    lab("run")
    assert {row["cell"]: seen(lab, row["cell"]).removesuffix("|\nOwn rule\n") for row in lab.rows()} == {
        "base": "Own rule\n",
        "rule": "Be careful",
        "more": "Own rule\n\nAdded rule\n",
        "bare": "",
    }
    assert [row["metrics"]["touched"] for row in lab.rows()] == [[]] * 4


@pytest.mark.slow
def test_setup_runs_once_and_its_paths_hold_in_every_copy(either):
    lab = either
    setup = (
        f'echo once >> {lab.root}/setups; mkdir env; echo "cat $PWD/a.txt" > env/tool; '
        "ln -s $PWD/a.txt env/link"
    )
    lab.write({"setup.sh": f"#!/bin/sh\n{setup}\n"})
    lab.scenario["task"] |= {
        "setup": "setup.sh",
        "test_command": "sh -c 'sh env/tool | grep edit && grep edit env/link'",
    }
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab("run", "--only", "base", code=1)
    lab("run")
    assert [row["metrics"] for row in lab.rows()] == [
        {"delivered": True, "touched": ["a.txt"], "tests": True}
    ] * 2
    assert (lab.root / "setups").read_text() == "once\n"
    assert not list(lab.workdir.glob("matrices/*/worktrees/*"))


def test_a_patch_still_applies_when_setup_writes_something_else_next_time(lab):
    lab.write({"setup.sh": "#!/bin/sh\ndate +%N > stamp\n"})
    lab.scenario["task"]["setup"] = "./setup.sh"
    lab.agent("echo edit >> stamp")
    lab.validator("return {'stamp': (run.repo / 'stamp').read_text()}", ["stamp"])
    lab("run")
    first = lab.rows()
    shutil.rmtree(lab.workdir)
    lab("replay", lab.archive, "--rescore")
    assert lab.rows() == first


@pytest.mark.slow
def test_a_template_that_a_temp_cleaner_thinned_is_built_again(lab):
    lab("run", "--only", "base", code=1)
    next(lab.workdir.glob("matrices/*/templates/*/tree/a.txt")).unlink()
    next(lab.workdir.glob("sources/*/objects/pack/*.pack")).unlink()
    lab("run")
    patches = {(lab.run_folder(row) / "diff.patch").read_text() for row in lab.rows()}
    assert len(patches) == 1


def test_given_files_are_placed_and_edits_to_them_show(lab):
    lab.write({"notes.md": "hint\n"})
    lab.scenario["harness"] = {
        "notes": {"kind": "files", "files": {"docs/notes.md": "notes.md", "b.md": "notes.md"}}
    }
    lab.scenario["variants"]["rule"] = {"harness": ["notes"]}
    lab.agent("test -f b.md && echo mine >> docs/notes.md")
    lab("run")
    assert [row["metrics"]["touched"] for row in lab.rows()] == [[], ["docs/notes.md"]]
    assert "\n hint\n+mine\n" in (lab.run_folder(lab.row("rule")) / "diff.patch").read_text()
    lab.scenario["harness"]["notes"]["files"] = {"a.txt": "notes.md"}
    assert "'a.txt', which the repository 'demo' tracks" in lab("validate", code=1)


def test_a_moved_tag_leaves_the_recorded_commit_the_etalon(lab):
    lab.agent("cat a.txt")
    lab("run", "--only", "base", code=1)
    commit(lab.repo, {"a.txt": "moved\n"}, tag="v1")
    shutil.rmtree(lab.workdir)
    assert "has moved" in lab("run")
    assert seen(lab, "rule") == "one\n"


def test_a_recorded_commit_that_is_gone_is_refused(lab):
    lab("run", "--only", "base", code=1)
    shutil.rmtree(lab.workdir)
    shutil.rmtree(lab.repo)
    commit(lab.repo, {"a.txt": "rewritten\n"}, tag="v1")
    assert "no longer has" in lab("run", code=1)
    assert lab.launches == 1


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize(
    ("etalon", "words"), [("main", "is a branch"), ("v11", "Did you mean 'v1'"), ("a" * 40, "no commit")]
)
def test_an_etalon_that_is_not_pinned_is_refused(lab, by_url, etalon, words):
    lab.config["repos"]["demo"] = f"file://{lab.repo}" if by_url else "../repo"
    lab.scenario["task"]["etalon"] = etalon
    assert words in lab("run", code=1)
    assert lab.launches == 0


def test_a_folder_inside_a_repository_does_not_pass_for_it(lab):
    lab.config["repos"]["demo"] = "../repo/src"
    assert "top folder of a git repository" in lab("validate", code=1)


def test_etalons_that_are_commits_share_one_clone(lab):
    first, second = git(lab.repo, "rev-parse", "HEAD"), commit(lab.repo, {"a.txt": "THE FIX\n"})
    lab.one_cell()
    lab.scenario["tasks"] = [{"id": "new", "etalon": second}, {"id": "old", "etalon": first}]
    lab.agent("git cat-file --batch-all-objects --batch | grep -ac 'THE FIX' > count")
    lab.validator("return {'count': int((run.repo / 'count').read_text())}", ["count"])
    lab("run")
    assert {row["task"]: row["metrics"]["count"] for row in lab.rows()} == {"new": 1, "old": 0}
    assert len(list(lab.workdir.glob("sources/*"))) == 1


@pytest.mark.parametrize(
    "removal",
    [
        "rm answers.txt",
        "git rm -q answers.txt",
        "git rm -q answers.txt; git commit -qm hide",
        "echo to do > answers.txt",
    ],
)
@pytest.mark.slow
def test_answers_that_setup_removes_are_gone_from_a_tree_without_history(lab, removal):
    commit(lab.repo, {"answers.txt": "THE ANSWER\n", "AGENTS.md": "Own rule\n"}, tag="v1")
    lab.scenario["task"] |= {"history": False, "setup": f"sh -c 'rm AGENTS.md; {removal}'"}
    lab.agent(
        "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'\n"
        "echo commits=$(git rev-list --all --count) dirty=$(git status -s; git fsck 2>&1).\n"
        "git reset -q --hard; echo edit >> a.txt"
    )
    lab("run")
    for cell in ("base", "rule"):
        assert "commits=1 dirty=.\n" in seen(lab, cell)
        assert "two" in seen(lab, cell)
        assert "THE ANSWER" not in seen(lab, cell)
        assert lab.row(cell)["metrics"]["touched"] == ["a.txt"]


@pytest.mark.parametrize("folder", ["t", "trees", "a folder with a name much longer than the template's"])
def test_a_virtual_environment_uses_the_sources_of_its_own_copy(workdir, folder):
    def setup(tree):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tree / "env"], check=True)
        [packages] = tree.glob("env/lib/*/site-packages")
        (packages / "project.pth").write_text(f"{tree}/src\n")
        write(tree, {"src/project.py": "", "tool.bin": b"\0" + bytes(tree) + b"\0end"})
        subprocess.run([tree / "env/bin/python", "-c", "import project"], env={}, check=True)

    template, trees = workdir.template(setup), Trees(workdir.folder / folder, workdir.trash, most=1)
    show = ["-c", "import project, sys; print(project.__file__, sys.prefix)"]
    for _ in range(2):
        with trees.lend(template) as tree:
            said = subprocess.check_output([tree.path / "env/bin/python", *show], text=True)
            assert said == f"{tree.path}/src/project.py {tree.path}/env\n"
            recorded = tree.path if len(folder) < 10 else template.tree
            assert (tree.path / "tool.bin").read_bytes() == b"\0" + bytes(recorded) + b"\0end"
            next(tree.path.glob("env/lib/*/site-packages/project.pth")).unlink()


def test_tags_that_differ_only_in_a_slash_have_their_own_clones(lab):
    commits = {tag: commit(lab.repo, {"a.txt": tag}, tag=tag) for tag in ("release/1", "release-1")}
    assert {tag: pin(lab.workdir, "demo", str(lab.repo), tag).commit for tag in commits} == commits
