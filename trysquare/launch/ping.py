"""One short real prompt to each agent and judge, to meet a bad key before the matrix does."""

from trysquare.execution.executor import AttemptSpec, Executor
from trysquare.launch.events import Events
from trysquare.spec.model import Experiment, Inputs, digest
from trysquare.validators.judge import judge_inputs
from trysquare.workspace.files import remove

_PROMPT = b"This is a connection test. Use no tool, and answer with the one word: ok"
_SHARED = ("cli", "provider", "model", "thinking", "command", "usage", "image", "network")


def ping_all(experiment: Experiment, executor: Executor, events: Events) -> bool:
    """Return whether all of them answered."""
    prompt, folder = experiment.contents.add(_PROMPT), executor.scratch / "temp/ping"
    every = [inputs for cell in experiment.cells.values() for inputs in cell.inputs.values()]
    every += [judge_inputs(v.judge, prompt, every[0]) for v in experiment.validators if v.judge]
    # A system prompt stays, since a command may name it among its arguments.
    bare = (
        Inputs(
            prompt=prompt, system=i.system if i.command else None, **{key: getattr(i, key) for key in _SHARED}
        )
        for i in every
    )
    answered = True
    executor.lock()
    for inputs in {digest(inputs): inputs for inputs in bare}.values():
        remove(folder)
        result = executor.attempt(AttemptSpec(inputs, experiment.contents.only(inputs.digests())), folder)
        ok = result.ending == "finished"
        tokens = f"{result.usage.tokens:,} tokens" if result.usage else "answered"
        who = f"{inputs.cli} {inputs.provider}/{inputs.model} {inputs.thinking}"
        events.say(f"ok  ping {who}: {tokens}" if ok else f"!!  ping {who}: {result.ending}: {result.detail}")
        answered &= ok
    return answered
