"""Reads and checks each `[harness.<name>]` table, which is one piece of an agent's set-up."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import msgspec
from msgspec import Struct

from trysquare.errors import suggestion
from trysquare.spec.model import Brick, Digest, Machine, Program
from trysquare.spec.reader import Reader, files_under
from trysquare.spec.strict import Table, read_text

Kind = Literal["skills", "agents", "extension", "mcp", "files"]
SKILL_FILE = "SKILL.md"
SERVER_FILE = "server.json"

_KEYS: dict[Kind, tuple[str, ...]] = {
    "skills": ("paths",),
    "agents": ("paths", "model"),
    "extension": ("load", "repo", "tag"),
    "mcp": ("command", "url", "env"),
    "files": ("files",),
}
_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_SUBAGENT_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_PLAIN_VALUE_WITH_COLON = re.compile(r"""(?m)^([\w-]+:[ \t]+)([^\s"'[{|>].*:(?:[ \t].*)?)$""")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?(.*)", re.DOTALL | re.MULTILINE)


class BrickTable(Table, frozen=True):
    kind: Kind | None = None
    paths: list[str] | None = None
    model: str | None = None
    repo: str | None = None
    tag: str | None = None
    load: str | None = None
    files: dict[str, str] | None = None
    command: str | None = None
    url: str | None = None
    env: dict[str, str] | None = None


class Server(Struct, frozen=True, omit_defaults=True):
    """This describes an MCP server, and is stored in the SERVER_FILE of its brick."""

    name: str
    command: Program | None = None
    url: str | None = None
    env: dict[str, str] = {}


def load_brick(name: str, table: BrickTable, reader: Reader, machine: Machine) -> Brick:
    key = f"[harness.{name}]"
    given = [field for field, value in msgspec.structs.asdict(table).items() if value is not None]
    kind = table.kind or _implied_kind(name, given)
    if not set(given) - {"kind"}:
        raise reader.refuse(key, "is empty. Give it `paths`, `load`, `files`, `command` or `url`.")
    if extra := [field for field in given if field not in ("kind", *_KEYS[kind])]:
        raise reader.refuse(
            key,
            f'is of kind "{kind}", which would ignore `{extra[0]}`. '
            f"It takes {', '.join(f'`{field}`' for field in _KEYS[kind])}. Remove the key, or set `kind`.",
        )
    if kind == "extension":
        pinned = table.repo is not None or table.tag is not None
        return _pinned(table, reader, machine, key) if pinned else _local(table.load or "", reader, key)
    if kind == "mcp":
        return _server(name, table, reader, key)
    if kind == "files":
        files, executable = reader.placed_files(table.files or {}, f"{key} files")
    else:
        sources = _definitions(kind, table, reader, f"{key} paths")
        files, executable = reader.placed_files(sources, f"{key} paths")
        files |= _as_text(files, kind, reader, key)
    if not files:
        raise reader.refuse(key, f"holds no file. Name at least one under `{_KEYS[kind][0]}`.")
    return Brick(kind, files, executable, table.model)


def front_matter(text: str, *, subagent: bool = False) -> tuple[dict[str, Any], str]:
    """Split a skill or subagent into its header and its text. Raise ValueError on a broken header.

    A subagent's values may hold `: ` without quotes, as Claude Code allows. Its header is written anew.
    """
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    quoted = _PLAIN_VALUE_WITH_COLON.sub(
        lambda line: line[1] + json.dumps(line[2].rstrip(), ensure_ascii=False), match[1]
    )
    try:
        header = YAML(typ="safe", pure=True).load(quoted if subagent else match[1])
    except YAMLError as error:
        raise ValueError(getattr(error, "problem", None) or error) from None
    return header if isinstance(header, dict) else {}, match[2]


def _implied_kind(name: str, given: list[str]) -> Kind:
    if "paths" not in given:
        for kind in ("extension", "files", "mcp"):
            if set(given) & set(_KEYS[kind]):
                return kind
    return "skills" if name == "skills" else "agents"


def _definitions(kind: Kind, table: BrickTable, reader: Reader, key: str) -> dict[str, str]:
    """Map each skill's or subagent's path in the brick, made from its own name, to its source."""
    sources: dict[str, tuple[str, Path]] = {}
    for value in table.paths or ():
        for file in _definition_files(kind, root := reader.path(value), reader, key):
            name = _checked_name(kind, file, table.model, reader, key)
            if kind == "agents":
                destination, source = str(file.relative_to(root).parent / f"{name}.md"), file
            elif file.name == SKILL_FILE:
                destination, source = name, file.parent
            else:
                destination, source = f"{name}/{SKILL_FILE}", file
            other, other_source = sources.get(name, (destination, source))
            if other_source != source:
                raise reader.refuse(key, f"holds two definitions named {name!r}. Rename or remove one.")
            # A folder and its subfolder may both be listed.
            sources[name] = min(other, destination, key=len), source
    return {destination: str(source) for destination, source in sources.values()}


def _definition_files(kind: Kind, path: Path, reader: Reader, key: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / SKILL_FILE).is_file():
        found = [path / SKILL_FILE]
    elif kind == "skills":
        found = sorted({*path.glob(f"*/{SKILL_FILE}"), *path.rglob(SKILL_FILE)})
    else:
        # A file without a header, such as a README, is no subagent.
        texts = (file for file in sorted(path.rglob("*.md")) if file.name != SKILL_FILE)
        found = [file for file in texts if reader.file_text(str(file), key).lstrip().startswith("---")]
    if not found:
        wanted = SKILL_FILE if kind == "skills" else '.md file of a subagent. For skills, add kind = "skills"'
        raise reader.refuse(key, f"names {path}, which holds no {wanted}.")
    return found


def _checked_name(kind: Kind, file: Path, model: str | None, reader: Reader, key: str) -> str:
    if kind == "agents" and file.name == SKILL_FILE:
        raise reader.refuse(key, f'names the skill {file.parent}, not a subagent. Add kind = "skills".')
    try:
        header, _ = front_matter(read_text(file, f"{reader.file}: {key}"), subagent=kind == "agents")
    except ValueError as error:
        raise reader.refuse(
            key, f"names {file}, whose header is not YAML: {error}. Quote its values."
        ) from None
    if not isinstance(header.get("description"), str) or not header["description"].strip():
        raise reader.refuse(
            key,
            f"names {file}, which agents would pass over: it has no description. "
            "Begin it with a header between two `---` lines that holds `name:` and `description:`.",
        )
    if kind == "agents" and not (model or header.get("model")):
        raise reader.refuse(
            key,
            f"names the subagent {file}, which has no model, so a setting of the machine would choose one. "
            "Add `model` to the brick, or `model:` to the file's header.",
        )
    name = str(header.get("name") or (file.parent.name if file.name == SKILL_FILE else file.stem))
    if not (_SUBAGENT_NAME if kind == "agents" else _NAME).fullmatch(name):
        raise reader.refuse(key, f"names {file}, which is called {name!r}. Use letters, digits, - and _.")
    return name


def _as_text(files: dict[str, Digest], kind: Kind, reader: Reader, key: str) -> dict[str, Digest]:
    """Return the definitions without a byte-order mark or CRLF, which would hide their headers."""
    clean = {}
    for name, content in files.items():
        if kind == "agents" or PurePosixPath(name).parts[1:] == (SKILL_FILE,):
            origin = reader.contents.origins[content]
            clean[name] = reader.contents.add(reader.file_text(str(origin), key).encode(), origin)
    return clean


def _local(load: str, reader: Reader, key: str) -> Brick:
    path = reader.path(load)
    if not load.strip() or (path.is_dir() and not files_under(path)):
        raise reader.refuse(f"{key} load", "names no file. Give the extension's file or folder.")
    name = "extension" if path.is_dir() else f"extension{path.suffix}"
    files, executable = reader.placed_files({name: load}, f"{key} load")
    return Brick("extension", files, executable, load=name)


def _pinned(table: BrickTable, reader: Reader, machine: Machine, key: str) -> Brick:
    if not (table.repo and table.tag):
        raise reader.refuse(key, "needs both `repo` and `tag`, so that every run loads the same extension.")
    if table.repo not in machine.harness:
        raise reader.refuse(
            f"{key} repo",
            f"is {table.repo!r}, which {machine.file or 'trysquare.toml'} does not list. "
            f"{suggestion(table.repo, machine.harness)} Add it there:\n"
            f'  [harness]\n  {table.repo} = "PATH OR URL"',
        )
    load = PurePosixPath(table.load or "")
    if load.is_absolute() or ".." in load.parts:
        raise reader.refuse(f"{key} load", f"is {table.load!r}. Give a path inside the repository.")
    return Brick("extension", repo=table.repo, tag=table.tag, load="/".join(load.parts))


def _server(name: str, table: BrickTable, reader: Reader, key: str) -> Brick:
    if (table.command is None) == (table.url is None):
        raise reader.refuse(key, "needs exactly one of `command` and `url`.")
    if not _NAME.fullmatch(name):
        raise reader.refuse(key, "names an MCP server's tools. Call it with letters, digits, - and _ only.")
    if table.url is not None and (table.env or not re.match(r"https?://\S+$", table.url)):
        raise reader.refuse(key, "needs a `url` that begins with http:// or https://, and no `env` with it.")
    command = None if table.command is None else reader.program(table.command, f"{key} command")
    server = Server(name, command, table.url, table.env or {})
    files = {SERVER_FILE: reader.contents.add(msgspec.json.encode(server, order="deterministic"))}
    if command and command.file:
        files[command.words[0]] = command.file
    return Brick("mcp", files)
