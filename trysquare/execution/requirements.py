"""What a machine must have in order to launch and score runs: a sandbox, an image and programs."""

from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from trysquare.agents import agent
from trysquare.errors import Refusal
from trysquare.network.door import Door
from trysquare.processes.runner import Processes, output_tail
from trysquare.sandbox.base import Container, Sandbox
from trysquare.spec.config import FILE_NAME
from trysquare.spec.model import Backend, Experiment, Limits, Machine, Validator
from trysquare.validators import MODES
from trysquare.validators.judge import judge_inputs
from trysquare.workspace.workspace import Workspace


class Requirements(Struct, frozen=True):
    """With no field given, only a working sandbox is required."""

    image: str | None = None
    programs: dict[str, str] = {}
    """Says for each program who needs it."""
    validators: tuple[Validator, ...] = ()
    sealed: bool = False
    """Whether some command needs a private network."""

    @classmethod
    def of(cls, experiment: Experiment, cells: Collection[str]) -> "Requirements":
        """Return what it takes to launch these cells, and to score and judge their runs."""
        every = [inputs for name in cells for inputs in experiment.cells[name].inputs.values()]
        every += [judge_inputs(v.judge, "") for v in experiment.validators if v.judge]
        programs: dict[str, str] = {}
        for inputs in every:
            if name := agent(inputs.cli).program:
                programs[name] = "the agent"
                programs |= dict.fromkeys(agent(inputs.cli).tools.programs, "the agent")
            for role, program in (
                ("the agent", inputs.command),
                # The later commands may use a program that the first one installs.
                ("install", inputs.install[0] if inputs.install else None),
                ("setup", None if inputs.install else inputs.setup),
                ("setup", None if inputs.install else inputs.cell_setup),
            ):
                if program and not program.file:
                    programs[program.words[0]] = role
        for task in experiment.tasks.values():
            command = task.judging.test_command
            installs = any(cell.inputs[task.id].install for cell in experiment.cells.values())
            if command and not (installs or task.judging.prepare or "/" in command[0]):
                programs[command[0]] = "test_command"
        sealed = any(i.network != "host" for name in cells for i in experiment.cells[name].inputs.values())
        return cls(image_of(experiment), programs, experiment.validators, sealed)


def image_of(experiment: Experiment) -> str | None:
    """Return the name of the scenario's image, which is the same for all its cells."""
    return next(inputs.image for cell in experiment.cells.values() for inputs in cell.inputs.values())


def unmet(wanted: Requirements, machine: Machine, sandbox: Sandbox) -> Iterator[str]:
    """Yield a sentence for each requirement that this machine does not meet."""
    yield from filter(None, (MODES[validator.mode].problem(validator) for validator in wanted.validators))
    if problem := cannot_isolate(machine, sandbox, sealed=wanted.sealed):
        yield problem
    if (problem and sandbox.takes_image) or (
        sandbox.takes_image and replace(wanted, sealed=False) == Requirements()
    ):
        return
    try:
        image = image_digest(machine, sandbox, wanted.image)
    except Refusal as refusal:
        yield str(refusal)
        return
    if image and not sandbox.has_program("sh", image):
        yield (
            f"{machine.isolation.backend} cannot run a shell in the image {wanted.image} and return its "
            f"exit code. Mend the engine until this prints 3: {machine.isolation.backend} run --rm --init "
            f"--entrypoint sh {wanted.image} -c 'exit 3'; echo $?"
        )
        return
    if wanted.sealed and sandbox.can_seal and not problem:
        yield from _cannot_connect(machine, sandbox, image)
    where = f"in the image {wanted.image}" if image else "on PATH"
    for name, role in wanted.programs.items():
        if not sandbox.has_program(name, image):
            yield f"{role} needs the program {name!r}, which is not {where}. Install it, or correct the name."


def cannot_isolate(machine: Machine, sandbox: Sandbox, *, sealed: bool) -> str | None:
    if not (problem := sandbox.problem(sealed=sealed)):
        return None
    if sealed and not sandbox.problem(sealed=False):
        return _no_private_network(machine, problem)
    return (
        f"The sandbox cannot work: {problem}\nMend that; or {_other_backends(machine)}; "
        'or to "none", which lets agents read and write all that you can.'
    )


def _cannot_connect(machine: Machine, sandbox: Sandbox, image: str | None) -> Iterator[str]:
    """Try a private network with its door, which takes more of the machine than the network alone."""
    with TemporaryDirectory() as name, Processes() as processes:
        folder = Path(name).resolve()
        container, door = Container(image) if image else None, Door(folder)
        workspace = Workspace(folder, folder, sandbox, processes, Limits(timeout=60), container)
        with door.listen():
            if not replace(workspace, sealed=True, door=door).run(["true"]).ok:
                yield _no_private_network(machine, output_tail(workspace.logs, 400))


def _no_private_network(machine: Machine, problem: str) -> str:
    return (
        f"{machine.isolation.backend} cannot give a run a network of its own: {problem}\n"
        f'Mend that; or {_other_backends(machine)}; or set network = "host" under [task], '
        "which lets agents and tests reach all that this machine can."
    )


def _other_backends(machine: Machine) -> str:
    others = (f'"{name}"' for name in get_args(Backend) if name not in (machine.isolation.backend, "none"))
    return f"set [isolation] backend in {machine.file or FILE_NAME} to {' or '.join(others)}"


def image_digest(machine: Machine, sandbox: Sandbox, image: str | None) -> str | None:
    """Return the digest that an image's name stands for, or None if the sandbox takes no image."""
    backend, config = machine.isolation.backend, machine.file or FILE_NAME
    if not image:
        if sandbox.takes_image:
            raise Refusal(
                f'[isolation] backend = "{backend}" needs an image, and these runs have none. '
                f"Set [agent] image in the scenario, or choose another backend in {config}."
            )
        return None
    if not sandbox.takes_image:
        raise Refusal(
            f'These runs belong in the image {image}, which the backend "{backend}" would ignore. '
            f'Set [isolation] backend in {config} to "podman" or "docker".'
        )
    if found := sandbox.identify(image):
        return found
    if image.startswith("sha256:"):
        raise Refusal(
            f"The runs were measured in the image {image}, which {backend} does not have. "
            "Pull or load that image, or start again with --overwrite."
        )
    raise Refusal(f"{backend} has no image {image}. Build it, or fetch it: {backend} pull {image}")
