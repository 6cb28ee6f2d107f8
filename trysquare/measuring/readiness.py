"""What can be known to be wrong before anything is spent. `validate` and `run` share it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import get_args

from msgspec import Struct

from trysquare.agents import agent
from trysquare.errors import Refusal
from trysquare.measuring.images import image_digest, image_of
from trysquare.sandbox.base import Sandbox
from trysquare.spec.config import FILE_NAME, address, is_url
from trysquare.spec.model import Backend, Experiment, Inputs, Judge, Machine, Task
from trysquare.workspace.placed import given_files
from trysquare.workspace.repository import Repository, no_such_etalon

Pin = tuple[str, str]
"""A repository's name and an etalon."""


def judge_inputs(judge: Judge, prompt: str, image: str | None = None) -> Inputs:
    return Inputs(
        cli=judge.cli,
        provider=judge.provider,
        model=judge.model,
        thinking=judge.thinking,
        command=judge.command,
        prompt=prompt,
        image=image,
    )


def check_files(experiment: Experiment) -> None:
    """What only the config or an agent's adapter can tell about the scenario."""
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
            _check_given(inputs, adapter.rules_files)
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
    """What each etalon points to now, in the repositories that are on this machine."""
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


def check_repository(experiment: Experiment, repository: Repository, commits: dict[str, str]) -> None:
    """`commits` are by task id."""
    repository.check_supported(set(commits.values()))
    for task, commit in commits.items():
        repository.check_free(
            commit, {name for cell in experiment.cells.values() for name in given_files(cell.inputs[task])}
        )


class Needs(Struct, frozen=True):
    """What a machine must have."""

    image: str | None
    programs: dict[str, str]
    """Who needs each."""
    any_image: bool = False
    """With no scenario in hand, a container backend lacks nothing for want of an image."""


def needs(experiment: Experiment, cells: Collection[str], *, runs: bool = True, judges: bool = True) -> Needs:
    """To launch these cells and score them. A cluster's workers have the runs, and not the judges."""
    every = [inputs for name in cells if runs for inputs in experiment.cells[name].inputs.values()]
    every += [judge_inputs(v.judge, "") for v in experiment.validators if v.judge and judges]
    programs: dict[str, str] = {}
    for inputs in every:
        if name := agent(inputs.cli).program:
            programs[name] = "the agent"
        for role, program in (("the agent", inputs.command), ("setup", inputs.setup)):
            if program and not program.file:
                programs[program.words[0]] = role
    for task in experiment.tasks.values() if runs else ():
        if task.judging.test_command and not (task.judging.prepare or "/" in task.judging.test_command[0]):
            programs[task.judging.test_command[0]] = "test_command"
    return Needs(image_of(experiment), programs)


def unmet(wanted: Needs, machine: Machine, sandbox: Sandbox) -> Iterator[str]:
    if problem := cannot_isolate(machine, sandbox):
        yield problem
        if sandbox.takes_image:
            return
    if wanted.any_image:
        return
    try:
        image = image_digest(machine, sandbox, wanted.image)
    except Refusal as refusal:
        yield str(refusal)
        return
    if image and not sandbox.has_program("sh", image):
        yield (
            f"{machine.isolation.backend} cannot start a shell in the image {wanted.image}. To see why: "
            f"{machine.isolation.backend} run --rm --init --entrypoint sh {wanted.image} -c true"
        )
        return
    where = f"in the image {wanted.image}" if image else "on PATH"
    for name, role in wanted.programs.items():
        if not sandbox.has_program(name, image):
            yield f"{role} needs the program {name!r}, which is not {where}. Install it, or correct the name."


def machine_problems(experiment: Experiment, sandbox: Sandbox, cells: Collection[str]) -> Iterator[str]:
    """What this machine lacks to launch these cells and score them."""
    return unmet(needs(experiment, cells), experiment.machine, sandbox)


def cannot_isolate(machine: Machine, sandbox: Sandbox) -> str | None:
    if not (problem := sandbox.problem()):
        return None
    others = " or ".join(
        f'"{name}"' for name in get_args(Backend) if name not in (machine.isolation.backend, "none")
    )
    return (
        f"The sandbox cannot work: {problem}. Mend that; or set [isolation] backend in "
        f"{machine.file or FILE_NAME} to {others}; "
        'or to "none", which lets agents read and write all that you can.'
    )
