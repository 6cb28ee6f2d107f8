"""The same job in Inspect AI: clone at the tag, run the shell agent, take the diff, score in a subprocess."""

import json
import shutil
import tempfile

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, bootstrap_stderr, grouped, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import subprocess


@solver
def shell_agent(folder):
    async def solve(state, generate):
        tree = state.metadata["tree"] = tempfile.mkdtemp()
        clone = await subprocess(["git", "clone", "-q", "--branch", "v1", f"{folder}/repo", tree])
        assert clone.success, clone.stderr
        answer = await subprocess(
            [f"{folder}/agent.sh", state.metadata["cell"]], input=state.input_text, cwd=tree
        )
        state.metadata["usage"] = json.loads(answer.stdout)["usage"]
        await subprocess(["git", "add", "-A"], cwd=tree)
        state.metadata["patch"] = (await subprocess(["git", "diff", "--cached", "--binary"], cwd=tree)).stdout
        return state

    return solve


@scorer(metrics=[grouped(mean(), "cell"), bootstrap_stderr()])
def tests():
    async def score(state, target):
        passed = await subprocess(["grep", "-q", "fixed", "file0.txt"], cwd=state.metadata["tree"])
        shutil.rmtree(state.metadata["tree"])
        return Score(value=int(passed.success))

    return score


@task
def job(folder, cells, repetitions):
    samples = [
        Sample("Fix it", metadata={"cell": f"c{cell}"}) for _ in range(repetitions) for cell in range(cells)
    ]
    return Task(samples, solver=shell_agent(folder), scorer=tests())
