"""A scripted stand-in for a coding agent. No model is called, and its usage figures are made up.

It reads the prompt and AGENTS.md, and rolls dice with odds that depend on what they say.
"""

import json
import random
import sys
from pathlib import Path

BUG = "    return [cents // people] * people\n"
FAIR = "    share, rest = divmod(cents, people)\n    return [share + (n < rest) for n in range(people)]\n"
LOPSIDED = "    share, rest = divmod(cents, people)\n    return [share + rest] + [share] * (people - 1)\n"
TEST = """
    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
"""


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    steps.append(f"edited {name}")


prompt = sys.stdin.read()
rules = Path("AGENTS.md").read_text() if Path("AGENTS.md").exists() else ""
precise = "shares.py" in prompt
steps = [] if precise else ["searched the repository", "read the receipts' code"]

edit("splitbill/shares.py", BUG, FAIR if precise or random.random() < 0.5 else LOPSIDED)
if "regression test" in rules or random.random() < 0.2:
    edit("tests/test_splitbill.py", "(unittest.TestCase):", "(unittest.TestCase):" + TEST)
if "only the files" not in rules and random.random() < (0.8 if precise else 0.9):
    edit("README.md", "Splits a restaurant bill", "Fairly splits any bill")

turns = len(steps) + random.randint(1, 3)
usage = {
    "input": turns * (random.randint(1500, 2500) + len(prompt + rules) // 4),
    "output": turns * random.randint(80, 220),
    "turns": turns,
}
print(json.dumps({"usage": usage, "response": f"I {', '.join(steps)}."}))
