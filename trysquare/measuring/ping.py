"""One short real prompt to each agent, to meet a bad key before the matrix does."""

from collections.abc import Callable

from trysquare.archive.records import RESULTS
from trysquare.measuring.call import Call
from trysquare.measuring.readiness import judge_inputs
from trysquare.measuring.site import Site
from trysquare.spec.model import Experiment, Inputs, digest

_PROMPT = b"This is a connection test. Use no tool, and answer with the one word: ok"
_SHARED = ("cli", "provider", "model", "thinking", "command", "usage", "image")


def ping_all(experiment: Experiment, site: Site, say: Callable[[str], None]) -> bool:
    """Whether all of them answered."""
    prompt = experiment.contents.add(_PROMPT)
    every = [inputs for cell in experiment.cells.values() for inputs in cell.inputs.values()]
    every += [judge_inputs(v.judge, prompt, every[0].image) for v in experiment.validators if v.judge]
    # A system prompt stays: a command may name it among its arguments.
    bare = (
        Inputs(
            prompt=prompt, system=i.system if i.command else None, **{key: getattr(i, key) for key in _SHARED}
        )
        for i in every
    )
    answered = True
    with site:
        for inputs in {digest(inputs): inputs for inputs in bare}.values():
            with site.spare() as spare:
                (spare / "tree").mkdir()
                call = Call(site, spare)
                call.make(inputs, spare / "tree")
                reading = call.read()
            ok = reading.ending in RESULTS and call.outcome.how == "exited"
            tokens = f"{reading.usage.tokens:,} tokens" if reading.usage else "answered"
            who = f"{inputs.cli} {inputs.provider}/{inputs.model} {inputs.thinking}"
            outcome = tokens if ok else f"{reading.ending}: {reading.detail}"
            say(f"{'ok' if ok else '!!'}  ping {who}: {outcome}")
            answered &= ok
    return answered
