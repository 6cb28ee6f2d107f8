"""What the scenario, the config and the repositories show to be wrong before anything is spent."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from trysquare.agents import agent
from trysquare.agents.files.agent_tree import role_of
from trysquare.errors import Refusal
from trysquare.runners.reporting import exit_code_warning
from trysquare.spec.config import address, is_url
from trysquare.spec.model import Experiment, Inputs, Task
from trysquare.validators.behaviour import check_agent
from trysquare.validators.judge import judge_inputs
from trysquare.workspace.answers import check_answers_are_absent
from trysquare.workspace.cell_files import given_files
from trysquare.workspace.git import GitError, git
from trysquare.workspace.repository import Repository, is_commit, no_such_etalon, ref

_PLACEHOLDERS = ("your-provider", "your-model", "Replace this with ")
Pin = tuple[str, str]
"""A repository's name and an etalon."""


def check_files(experiment: Experiment) -> None:
    """Refuse the faults of a scenario that only the config or an agent's adapter can tell."""
    for validator in experiment.validators:
        if validator.problem:
            raise Refusal(validator.problem)
    for task in experiment.tasks.values():
        address(experiment.machine, task.repo)
    cells = (
        (f"the cell {cell.name!r}", inputs, False)
        for cell in experiment.cells.values()
        for inputs in cell.inputs.values()
    )
    question = experiment.contents.add(b"Score this run.")
    judges = (
        (f"the judge {v.name!r}", judge_inputs(v.judge, question), True)
        for v in experiment.validators
        if v.judge
    )
    for who, inputs, judge in (*cells, *judges):
        try:
            adapter = agent(inputs.cli)
            adapter.check(inputs, experiment.contents, judge=judge)
            _check_given(inputs, adapter.layout.preferred_rules)
            for validator in () if judge else experiment.validators:
                check_agent(validator, inputs.cli)
        except Refusal as refusal:
            raise Refusal(f"{experiment.file.name}: {who}: {refusal}") from None


def _check_given(inputs: Inputs, rules_files: Collection[str]) -> None:
    names = [name for brick in inputs.bricks if brick.kind == "files" for name in brick.files]
    if inputs.context or inputs.context_append or inputs.no_context:
        names += rules_files
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise Refusal(f"two of its bricks or rules write {twice!r}. Keep one.")


def local_commits(
    experiment: Experiment, tasks: Collection[Task], recorded: dict[Pin, str]
) -> dict[Pin, str]:
    """Return the commit that each etalon points to now, in the repositories that are on this machine."""
    _check_sources(experiment, tasks)
    by_repo: dict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        by_repo[task.repo].append(task)
    commits: dict[Pin, str] = {}
    for name, own in by_repo.items():
        where = address(experiment.machine, name)
        if is_url(where):
            continue
        repository = Repository(Path(where), name)
        found = repository.commits({task.etalon for task in own})
        commits |= {(name, etalon): commit for etalon, commit in found.items()}
        fresh = [task for task in own if (name, task.etalon) not in recorded]
        for task in fresh:
            if task.etalon not in found:
                refs = repository.ask("for-each-ref", "--format=%(refname)").decode(errors="replace").split()
                raise no_such_etalon(name, task.etalon, refs)
        check_repository(experiment, repository, {task.id: found[task.etalon] for task in fresh})
    return commits


def _check_sources(experiment: Experiment, tasks: Collection[Task]) -> None:
    """Refuse `agent_files` that could not be read, and a local extension that is not pinned to a tag."""
    for cell in experiment.cells.values():
        for inputs in (cell.inputs[task.id] for task in tasks):
            if inputs.agent_files and (problem := inputs.agent_files.problem):
                raise Refusal(f"{experiment.file.name}: the cell {cell.name!r}: agent_files: {problem}")
    if tasks:  # A finished matrix needs no extension.
        check_extensions(experiment, at_urls=False)


def check_extensions(experiment: Experiment, *, at_urls: bool) -> None:
    """Refuse an extension that is not pinned. Those `at_urls` take the network, and pass if out of reach."""
    every = (inputs for cell in experiment.cells.values() for inputs in cell.inputs.values())
    for name, tag in sorted({(b.repo, b.tag) for i in every for b in i.bricks if b.repo and b.tag}):
        if is_url(where := address(experiment.machine, name, "harness")) != at_urls:
            continue
        if not (_url_may_have(where, tag) if at_urls else Repository(Path(where), name).commits([tag])):
            raise Refusal(
                f"{experiment.file.name}: the extension {name}@{tag} is not pinned: its repository has "
                "no such tag or commit. Give a tag or a commit's full id, since a branch moves."
            )


def _url_may_have(url: str, tag: str) -> bool:
    with suppress(GitError):
        return is_commit(tag) or bool(git(Path("/"), "ls-remote", "--", url, ref(tag), as_user=True))
    return True


def check_repository(experiment: Experiment, repository: Repository, commits: dict[str, str]) -> None:
    """Refuse a repository that cannot serve these tasks. `commits` are by task id."""
    repository.check_supported(set(commits.values()))
    for task, commit in commits.items():
        every = (cell.inputs[task] for cell in experiment.cells.values())
        # A given file may take the place of one that its agent loads, and of no other.
        given = {
            name for own in every for name in given_files(own) if not role_of(agent(own.cli).layout, name)
        }
        repository.check_free(commit, given)
    check_answers_are_absent(experiment, repository, commits)


def oversights(experiment: Experiment) -> Iterator[str]:
    """Yield a warning for each thing that is allowed, but seldom meant."""
    if "hidden_tests" not in experiment.metrics and any(t.judging.hidden for t in experiment.tasks.values()):
        yield '! No run will be scored on the hidden tests. Add "hidden_tests" to the checks\' metrics.'
    yield from exit_code_warning(experiment)
    for inputs in list(experiment.cells[experiment.verdict.reference].inputs.values())[:1]:
        prompt = experiment.contents.text(inputs.prompt)
        values = {
            "provider": inputs.provider,
            "model": inputs.model,
            "prompt": prompt,
            "hypothesis": experiment.hypothesis,
        }
        if left := [key for key, value in values.items() if value.startswith(_PLACEHOLDERS)]:
            yield f"! Still as `trysquare init` wrote them: {', '.join(left)}."
