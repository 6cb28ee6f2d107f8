"""Scripts the model of a rehearsal, which loads some skills as a real one would and then answers."""

import re
import shlex

from trysquare.agents.tool_names import Tools
from trysquare.rehearsal.script import TOOL_SEARCH, Received, Reply, Script, ScriptedCall
from trysquare.spec.bricks import SKILL_FILE


def script(tools: Tools, skills: list[str]) -> Script:
    pending = list(skills)

    def reply(received: Received) -> Reply:
        searches = received.tools.get(TOOL_SEARCH, {}).get("type") == TOOL_SEARCH
        if searches and f"{TOOL_SEARCH}_call" not in received.text.split("\n"):
            return Reply(call=ScriptedCall(TOOL_SEARCH, {"query": "spawn agent"}))
        while pending and received.tools:
            if call := load_skill(tools, pending.pop(), received):
                return Reply(call=call)
        return Reply("This is a scripted reply.")

    return reply


def load_skill(tools: Tools, name: str, received: Received) -> ScriptedCall | None:
    """Return the call that loads a skill: of the tool for that, or of the shell on each listed path."""
    if tools.skill:
        return ScriptedCall(tools.skill.name, {tools.skill.argument: name})
    listed = re.findall(rf"[^\s<>`(]*/{re.escape(name)}/{SKILL_FILE}", received.text)
    # Codex shortens the folders of skills, and lists what each short form stands for.
    roots = dict(re.findall(r"`(\w+)` = `(/[^`]+)`", received.text))
    paths = {roots.get(start, start) + "/" + rest for start, _, rest in (p.partition("/") for p in listed)}
    shell = tools.shell_as_offered or tools.shell
    if not (paths and shell):
        return None
    return ScriptedCall(shell.name, {shell.argument: shlex.join(["cat", *sorted(paths)])})
