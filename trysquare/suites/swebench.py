"""Turns SWE-bench instances into tasks, for `tasks import`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import tomli_w

from trysquare.errors import Refusal, suggestion
from trysquare.execution.host import Host
from trysquare.launch.events import Advanced, Events, Progress
from trysquare.spec.config import FILE_NAME
from trysquare.spec.model import Machine
from trysquare.spec.tasks import ListedTests, whole_patch
from trysquare.suites.instances import Instance
from trysquare.suites.task_folder import TaskDraft, TaskFolder
from trysquare.suites.test_setup import TestSetup, with_tests
from trysquare.wording import counted, shown
from trysquare.workspace import patch
from trysquare.workspace.files import LINK, File, remove
from trysquare.workspace.git import git, paths
from trysquare.workspace.patch import changes_in
from trysquare.workspace.source import pin


def select(instances: list[Instance], only: Sequence[str]) -> list[Instance]:
    """Return the instances that `only` names, by instance id or by repository."""
    known = {name for instance in instances for name in (instance.instance_id, instance.repo)}
    for name in only:
        if name not in known:
            raise Refusal(f"--only cannot be {name!r}. {suggestion(name, sorted(known))}")
    return [i for i in instances if not only or i.instance_id in only or i.repo in only]


def import_instances(
    instances: list[Instance], tasks_folder: TaskFolder, test_setup: TestSetup, host: Host, events: Events
) -> bool:
    """Say what came of each new instance, and return whether all of them are tasks now."""
    names = _logical_names({instance.repo for instance in instances}, host.machine)
    listed = tasks_folder.ids()
    fresh = [instance for instance in instances if instance.instance_id not in listed]
    failed, folder = 0, host.scratch / "instance"
    events.emit(Progress("instances", len(fresh)))
    for instance in fresh:
        remove(folder)
        folder.mkdir()
        try:
            draft = _draft(instance, names[instance.repo], test_setup, host.machine, folder)
        except Refusal as refusal:
            failed += 1
            events.say(f"!!  {instance.instance_id}  {refusal}")
        else:
            tasks_folder.add(draft)
            events.say(f"ok  {instance.instance_id}")
        events.emit(Advanced())
    events.emit(Progress())
    there = f"{len(instances) - failed} of {counted(len(instances), 'instance')}"
    events.say(f"\n{there} in {shown(tasks_folder.file)}, {len(fresh) - failed} new.")
    return not failed


def _logical_names(repos: Collection[str], machine: Machine) -> dict[str, str]:
    """Return each repository's name in the config: `owner/name`, or the name alone if it is unique."""
    short = [repo.rpartition("/")[2] for repo in repos]
    names = {
        repo: repo if repo in machine.repos or short.count(name) > 1 else name
        for repo, name in zip(repos, short, strict=True)
    }
    if unknown := sorted(repo for repo, name in names.items() if name not in machine.repos):
        lines = tomli_w.dumps({"repos": {repo: f"https://github.com/{repo}" for repo in unknown}})
        raise Refusal(
            f"{machine.file or FILE_NAME} does not say where these repositories are. "
            f"Add each, as a URL or as the path of a clone:\n{lines}".rstrip()
        )
    return names


def _draft(instance: Instance, repo: str, test_setup: TestSetup, machine: Machine, folder: Path) -> TaskDraft:
    commit = instance.base_commit.lower()
    clone = pin(machine.workdir, repo, machine.repos[repo], commit).folder
    try:
        tests = _patched(clone, commit, instance.test_patch, folder)
    except Refusal as refusal:
        raise Refusal(f"Its test_patch does not apply to its base_commit: {refusal}") from None
    listed = ListedTests(tuple(instance.FAIL_TO_PASS), tuple(instance.PASS_TO_PASS))
    named = {test.partition("::")[0] for test in listed.FAIL_TO_PASS + listed.PASS_TO_PASS if ".py::" in test}
    return TaskDraft(
        id=instance.instance_id,
        repo=repo,
        etalon=commit,
        prompt=instance.problem_statement,
        hidden=tests,
        command=with_tests(test_setup.command, tests, named),
        solution=whole_patch((instance.patch or "").encode()),
        keys=test_setup.keys,
        report=test_setup.report,
        listed=listed,
    )


def _patched(clone: Path, commit: str, text: str, folder: Path) -> dict[str, File]:
    """Return the files that a patch writes, as it leaves them."""
    (path := folder / "test.patch").write_bytes(whole_patch(text.encode()))
    base: dict[str, File | None] = {change.path: None for change in changes_in(path, folder / "names")}
    listing = git(clone, "--literal-pathspecs", "ls-tree", "-z", commit, "--", *base) if base else b""
    for line in paths(listing):
        header, _, name = line.partition("\t")
        mode, kind, blob = header.split()
        if kind == "blob":
            base[name] = File(int(mode, 8), git(clone, "cat-file", "blob", blob))
    after = patch.apply(base, [path], folder)
    return {name: file for name, file in after.items() if file and file.mode != LINK}
