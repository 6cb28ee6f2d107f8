"""Submodules and Git LFS files are in the tree at their pinned state, as plain files."""

import hashlib
import shutil

import pytest

from tests.support import commit, git, need, write

LARGE = b"\0large file" * 1000
OID = hashlib.sha256(LARGE).hexdigest()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize {len(LARGE)}\n"


def link(repo, path, url, pinned):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{pinned},{path}")
    (repo / path).mkdir(parents=True)
    return commit(repo, {".gitmodules": f'[submodule "its name"]\npath = {path}\nurl = {url}\n'}, tag="v1")


def with_submodules(lab):
    """The repository holds `lib`, which holds `deep`. Both have moved on since."""
    deep, lib = lab.root / "deep", lab.root / "lib"
    pinned = commit(deep, {"deep.txt": "pinned\n"})
    commit(lib, {"lib.txt": "pinned\n"})
    link(lab.repo, "vendor/lib", "../lib", link(lib, "deep", "../deep", pinned))
    commit(deep, {"deep.txt": "LATER\n"})
    commit(lib, {"lib.txt": "LATER\n"})


def with_large_file(repo):
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    commit(
        repo, {".gitattributes": attributes, "data.bin": POINTER, "notes.md": f"As in:\n{POINTER}"}, tag="v1"
    )
    write(repo, {f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": LARGE})


def expect(lab, check):
    """The agent must find a clean tree in which `check` passes, and so must the tests."""
    lab.agent(f'touch *; test -z "$(git status --porcelain 2>&1)" && {check} && echo fixed >> "$(cat)"')
    lab.scenario["task"]["test_command"] = f"sh -c '{check}'"
    lab.scenario["validation"][0]["metrics"].append("tests")


@pytest.mark.parametrize("history", [True, False])
def test_nested_submodules_are_pinned_and_an_edit_inside_one_is_in_the_patch(lab, history):
    with_submodules(lab)
    lab.scenario["task"] |= {"prompt": {"text": "vendor/lib/deep/deep.txt"}, "history": history}
    later = "git cat-file --batch-all-objects --batch | grep -aq LATER"
    expect(lab, f"grep -q pinned vendor/lib/lib.txt && grep -q pinned vendor/lib/deep/deep.txt && ! {later}")
    lab("run")
    assert lab.row()["metrics"] == {"delivered": True, "touched": ["vendor/lib/deep/deep.txt"], "tests": True}
    configuration = (lab.run_folder(lab.row()) / "configuration.json").read_text()
    assert git(lab.repo, "rev-parse", "v1") in configuration


def test_a_submodule_comes_from_the_users_clone_and_is_refused_by_name_when_nothing_has_it(lab):
    with_submodules(lab)
    git(lab.repo, "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive")
    for name in ("lib", "deep"):
        shutil.rmtree(lab.root / name)
    lab("run", "--only", "base", code=1)
    assert lab.launches == 1
    for folder in (lab.workdir, lab.repo / "vendor", lab.repo / ".git/modules"):
        shutil.rmtree(folder)
    assert "Cannot fetch the submodule vendor/lib" in lab("run", code=1)
    assert lab.launches == 1


@pytest.mark.parametrize("stored", ["in the clone", "at its origin"])
@pytest.mark.slow
def test_a_large_file_is_in_the_tree_and_is_no_work_of_the_agents(either, stored):
    lab = either
    with_large_file(lab.repo)
    if stored == "at its origin":
        need(shutil.which("git-lfs"), "git-lfs is not installed")
        git(lab.root, "clone", "-q", "repo", "clone")
        lab.config["repos"]["demo"] = "../clone"
    lab.scenario["task"]["prompt"] = {"text": "a.txt"}
    expect(lab, f"sha256sum data.bin | grep -q {OID} && grep -q oid notes.md")
    lab("run")
    assert lab.row()["metrics"] == {"delivered": True, "touched": ["a.txt"], "tests": True}


def test_a_large_file_that_is_damaged_is_refused_before_any_spend(lab):
    with_large_file(lab.repo)
    write(lab.repo, {f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": LARGE[:-1]})
    assert "Cannot get data.bin from Git LFS" in lab("run", code=1)
    assert lab.launches == 0
