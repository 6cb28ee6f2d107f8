"""Reads the files and commands that a scenario refers to."""

import os
import re
import shlex
from pathlib import Path, PurePosixPath

from trysquare.errors import Refusal
from trysquare.spec.model import Contents, Digest, Program, Words
from trysquare.spec.rule_imports import Rules, write_out
from trysquare.spec.strict import Table, read_bytes, read_text

_LOOKS_LIKE_A_FILE = re.compile(r"\S*[/\\]\S*|\S+\.[A-Za-z]\w{0,7}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
INTERPRETER = re.compile(r"python[\d.]*|sh|bash|node|ruby|perl")
_OPERATOR = re.compile(r"&&|\|\||[<>]+|[|;&`]|\$\(")


class Explicit(Table, frozen=True):
    file: str | None = None
    text: str | None = None


class Reader:
    """Resolves paths against the file that names them, and keeps what it reads in `contents`.

    `key` is always the place in that file, such as `[task] prompt`.
    """

    def __init__(self, file: Path, contents: Contents) -> None:
        self.file = file
        self.folder = file.absolute().parent
        self.contents = contents
        self._texts: dict[str | Explicit, str] = {}

    def refuse(self, key: str, message: str) -> Refusal:
        return Refusal(f"{self.file}: {key} {message}")

    def path(self, value: str) -> Path:
        return Path(os.path.normpath(self.folder / os.path.expanduser(value)))  # noqa: PTH111 - never raises

    def add_file(self, path: Path, key: str) -> Digest:
        return self.contents.add(read_bytes(path, f"{self.file}: {key}"), path)

    def file_text(self, value: str, key: str) -> str:
        return read_text(self.path(value), f"{self.file}: {key}")

    def text(self, value: str | Explicit, key: str) -> str:
        """Return the text of a value that is either text or the name of a file."""
        if value not in self._texts:
            self._texts[value] = self._text(value, key)
        return self._texts[value]

    def rules(self, value: str | Explicit, key: str) -> Rules:
        """Return a text of rules. If it is a file's, what it imports from beside that file comes with it."""
        text, name = self.text(value, key), self._file_name(value, key)
        return Rules(text, write_out(text, self.path(name), f"{self.file}: {key}") if name else text)

    def _text(self, value: str | Explicit, key: str) -> str:
        if (name := self._file_name(value, key)) is not None:
            return self.file_text(name, key)
        return value if isinstance(value, str) else value.text or ""

    def _file_name(self, value: str | Explicit, key: str) -> str | None:
        """Return the file that a value names, or None if the value is the text itself."""
        if isinstance(value, str):
            name = value.strip()
            is_file = os.path.isfile(self.path(name))  # noqa: PTH113 - Path.is_file raises on a long text
            return name if is_file or self._is_meant_as_a_file(name) else None
        if (value.file is None) == (value.text is None):
            raise self.refuse(key, "needs exactly one of `file` and `text`.")
        return value.file

    def _is_meant_as_a_file(self, name: str) -> bool:
        """Tell a file's name, such as `rules/my rule.md`, from text, such as `fix src/a.py`."""
        if _LOOKS_LIKE_A_FILE.fullmatch(name):
            return True
        document = re.fullmatch(r"(.{1,200})/[^/\n]{1,100}\.(md|txt)", name)
        return bool(document and (" " not in document[1] or os.path.isdir(self.path(document[1]))))  # noqa: PTH112

    def words(self, command: str, key: str) -> Words:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise self.refuse(key, f"cannot be split into words: {error}.") from None
        if not words or "\0" in command:
            raise self.refuse(key, "is not a command. Name a program.")
        operator = _OPERATOR.search(_QUOTED.sub("", command))
        if operator or re.match(r"\w+=", words[0]):
            found = operator[0] if operator else words[0]
            raise self.refuse(
                key,
                f"holds `{found}`, but commands run without a shell. "
                f"Put it in a script, or write: sh -c {shlex.quote(command)}",
            )
        return tuple(words)

    def script(self, word: str, key: str) -> Path | None:
        """Return the user's own file that a command starts with, if any, and check that it can run."""
        path = self.path(word)
        if "/" not in word and not path.is_file() and path.suffix not in {".py", ".sh"}:
            return None
        data = read_bytes(path, f"{self.file}: {key}")
        if path.suffix == ".py":
            try:
                compile(data, str(path), "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                raise self.refuse(key, f"names {path}, which does not parse: {error}.") from None
        elif not os.access(path, os.X_OK):
            raise self.refuse(
                key, f"names {path}, which is not executable. Run: chmod +x {shlex.quote(str(path))}"
            )
        elif b"\0" not in data[:1024] and not re.match(rb"#![^\r\n]+(\n|$)", data):
            raise self.refuse(
                key,
                f"names {path}, which cannot start. Begin it with a line such as #!/bin/sh, "
                "and save it with LF line ends and no byte-order mark.",
            )
        return path

    def program(self, command: str, key: str) -> Program:
        first, *arguments = self.words(command, key)
        if path := self.script(first, key):
            return Program((f"program{path.suffix}", *arguments), self.add_file(path, key))
        return Program((first, *arguments))

    def agent_program(self, command: str, key: str) -> Program:
        """Read an agent's command. It starts in the tree, so it cannot find a script beside the scenario."""
        first, script, *_ = (*self.words(command, key), "")
        if INTERPRETER.fullmatch(first) and script[:1] not in "/-" and os.path.isfile(self.path(script)):  # noqa: PTH113
            raise self.refuse(
                key,
                f"would look for {script} in the repository's tree. Start the command with the script "
                f"itself, which then also counts as an input: ./{script.removeprefix('./')}",
            )
        return self.program(command, key)

    def placed_files(self, files: dict[str, str], key: str) -> tuple[dict[str, Digest], tuple[str, ...]]:
        """Read a table of sources by destination. Return the contents by path, and the executable paths."""
        placed, executable = {}, []
        for destination, source in files.items():
            inside = PurePosixPath(destination)
            if inside.is_absolute() or not inside.parts or {"..", ".git"} & set(inside.parts):
                raise self.refuse(key, f"puts a file at {destination!r}. Give a path inside the tree.")
            root = self.path(source)
            for path in files_under(root) if root.is_dir() else [root]:
                name = str(inside / path.relative_to(root))
                placed[name] = self.add_file(path, key)
                if path.stat().st_mode & 0o100:
                    executable.append(name)
        return placed, tuple(sorted(executable))


def files_under(folder: Path) -> list[Path]:
    """List a folder's files, except what tools leave behind, which would pass for an edit."""
    litter = {".git", "__pycache__", ".pytest_cache", ".DS_Store"}
    return sorted(
        p for p in folder.rglob("*") if p.is_file() and not litter & set(p.relative_to(folder).parts)
    )
