"""What the built-in checks cannot know: whether the bug is really fixed, and came with a test."""

from trysquare.assay import Metric, validator

PROBE = "import json; from splitbill.shares import split; print(json.dumps(split(1001, 3)))"


@validator
def evaluate(run):
    # A probe runs the agent's code in a scratch copy of the tree, inside the sandbox if there is one.
    shares = run.probe(["python3", "-c", PROBE])
    fair = sum(shares) == 1001 and max(shares) - min(shares) <= 1
    return {
        "fair": Metric(fair, "" if fair else f"split(1001, 3) gives {shares}"),
        "added_test": any(path.startswith("tests/") for path in run.touched - run.artefacts),
    }


if __name__ == "__main__":
    raise SystemExit(evaluate.cli())
