"""Checks that the model received a cell's own agent files, and none that the cell takes out."""

import html
import posixpath
import re
from collections.abc import Iterator

from trysquare.agents.files.agent_tree import declared_name
from trysquare.agents.files.cell_setup import CellSetup
from trysquare.spec.bricks import SKILL_FILE
from trysquare.workspace.files import File
from trysquare.workspace.listing import text

# Agents may drop a file's header and comments, which are not meant for the model.
ASIDES = re.compile(r"\A---\r?\n.*?\n---\r?\n|<!--.*?-->", re.DOTALL)
# They fill in a skill's arguments and the output of its commands.
_FILLED_IN = re.compile(r"\$|!`|```!")
_DESCRIPTION = re.compile(r"""(?m)^description[ \t]*[:=][\s>|"'-]*([^\n"'\\]{0,60})""")
_SHORTEST_TELLING_LINE = 12
_LINES_CHECKED = 20


def flat(words: str) -> str:
    return " ".join(html.unescape(words).split())


def own_skills(setup: CellSetup) -> dict[str, File]:
    """Return the main file of each skill that the cell adds or edits, and that a model may load."""
    before = [files[SKILL_FILE] for files in setup.etalon.skills.values()]
    # Claude Code finds the skills of a subfolder only once it works there.
    nested = {posixpath.basename(folder) for folder in setup.tree.skills if "/." in folder}
    return {
        name: file
        for name, files in setup.skills.items()
        if (file := files[SKILL_FILE]) not in before
        and not (name in nested or re.search(r"(?m)^(disable-model-invocation:\s*true|paths:)", text(file)))
    }


def file_faults(setup: CellSetup, heard: str) -> Iterator[str]:
    """Yield what is wrong, given the flat text of every request."""
    old = {
        name: found.file
        for name, found in setup.etalon.files.items()
        if name.lower().endswith((".md", ".toml")) or found.role == "rules"
    }
    kept = [text(file) for file in setup.files.values() if file]
    allowed = flat(
        "\n".join([*kept, *(setup.contents[key].decode(errors="replace") for key in setup.inputs.digests())])
    )
    for name, file in old.items():
        for lines in (_body(file), list(map(flat, _DESCRIPTION.findall(text(file))))):
            gone = [line for line in lines if len(line) >= _SHORTEST_TELLING_LINE and line not in allowed]
            # An agent's own prompt may share a line with a file, but hardly half of them.
            if (arrived := [line for line in gone if line in heard]) and 2 * len(arrived) >= len(gone):
                yield f"the etalon's {name} should be gone, yet the model receives {arrived[0][:80]!r}"
                break
    wanted = {f"the skill {declared_name(file) or name}": file for name, file in own_skills(setup).items()}
    if (rules := setup.tree.main_rules) in setup.brought:
        wanted[str(rules)] = setup.tree.files[str(rules)].file
    known = {line for file in old.values() for line in _body(file)}
    for what, file in wanted.items():
        # The lines that are new come first, since they alone tell the cell's file from the etalon's.
        lines = sorted((line for line in _body(file) if not _FILLED_IN.search(line)), key=known.__contains__)
        if absent := next((line for line in lines[:_LINES_CHECKED] if line not in heard), None):
            yield f"{what} does not reach the model as the cell has it: it lacks {absent[:80]!r}"


def _body(file: File) -> list[str]:
    return list(filter(None, map(flat, ASIDES.sub("", text(file)).split("\n"))))
