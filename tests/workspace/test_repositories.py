"""Partial clones and SHA-256 repositories are measured like any other."""

import shutil

import pytest

from tests.support import commit, git
from tests.workspace.test_whole_commit import LARGE, with_large_file


def measure(lab, etalon, by_url):
    lab.config["repos"]["demo"] = f"file://{lab.repo}" if by_url else "../repo"
    lab.scenario["task"] |= {"etalon": etalon, "test_command": "grep -q edit a.txt"}
    lab.scenario["validation"][0]["metrics"].append("tests")
    lab.agent(r"git log -p > /dev/null && echo edit >> a.txt; printf '\0\1' > b.bin; touch x.log")
    lab("validate")
    lab("run")
    shutil.rmtree(lab.workdir)
    lab("replay", lab.archive, "--rescore")
    assert [row["metrics"] for row in lab.rows()] == [
        {"delivered": True, "touched": ["a.txt", "b.bin"], "tests": True}
    ] * 2


@pytest.fixture
def sha256(lab):
    shutil.rmtree(lab.repo / ".git")
    git(lab.repo, "init", "-q", "--template=", "--object-format=sha256")
    commit(lab.repo, {".gitignore": "*.log\n"}, tag="v1")
    return lab


@pytest.mark.parametrize(("by_url", "by_commit"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.slow
def test_a_sha256_repository_is_measured(sha256, by_url, by_commit):
    sha256.scenario["task"]["history"] = by_url == by_commit
    measure(sha256, git(sha256.repo, "rev-parse", "HEAD") if by_commit else "v1", by_url)


def test_a_sha256_repository_is_checked_like_any_other(sha256):
    lab = sha256
    lab.scenario["harness"] = {"notes": {"files": {"a.txt": "agent.sh"}}}
    lab.scenario["variants"]["rule"] = {"harness": ["notes"]}
    assert "'a.txt', which the repository 'demo' tracks" in lab("validate", code=1)
    with_large_file(lab.repo)
    lab.scenario["variants"]["rule"] = {"context": "A rule"}
    lab.agent("wc -c < data.bin")
    lab("run")
    assert (lab.run_folder(lab.row()) / "session/stdout.log").read_text().split()[0] == str(len(LARGE))


def clone_partly(lab, kind):
    commit(lab.repo, {"a.txt": "second\n", ".gitignore": "*.log\n"}, tag="v1")
    commit(lab.repo, {"a.txt": "later\n"})
    origin = lab.repo.rename(lab.root / "origin")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(lab.root, "clone", "-q", f"--filter={kind}", f"file://{origin}", "repo")
    return origin


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
@pytest.mark.parametrize(("by_url", "own_commit"), [(0, 0), (0, 1), (1, 0)])
@pytest.mark.slow
def test_a_partial_clone_is_measured(lab, kind, by_url, own_commit):
    clone_partly(lab, kind)
    measure(lab, commit(lab.repo, {"a.txt": "never pushed\n"}) if own_commit else "v1", by_url)


def test_a_partial_clone_without_its_remote_is_refused_with_gits_cause(lab):
    shutil.rmtree(clone_partly(lab, "blob:none"))
    output = lab("validate", code=1)
    assert "is a partial clone" in output
    assert "does not appear to be a git repository" in output


def test_a_commit_that_cannot_be_read_is_not_said_to_be_gone(lab):
    blob = git(lab.repo, "rev-parse", "v1:a.txt")
    (lab.repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    output = lab("run", code=1)
    assert "Cannot fetch v1" in output
    assert blob in output
    assert "--overwrite" not in output
