"""Changes what was asked in the per-user config, and nothing else in it."""

import io
from pathlib import Path
from typing import Any

from trysquare.archive.files import write
from trysquare.errors import Refusal
from trysquare.spec import user_config
from trysquare.spec.config_keys import resolved
from trysquare.spec.strict import read_text


def set_value(key: str, text: str) -> object:
    """Set one key in the per-user config, and return the value as it was written."""
    table, name, _ = user_config.checked(key, None)
    if not text.strip():
        raise Refusal(
            f"{key} needs a value. To go back to the default, delete its line in {user_config.file()}."
        )
    value = user_config.checked(key, text)[2]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # A relative path was typed from here, and would be read from the file's own folder.
    if not text.startswith(("~", "$")):
        value = resolved(table, name, value, Path.cwd())
    content = user_config.document()
    if table == "defaults" or key in content:
        content[key] = value
    else:
        _section(content, table)[name] = value
    _save(content)
    return value


def missing_sections() -> list[str]:
    content = user_config.document()
    return [name for name in user_config.SECTIONS if name not in content]


def seed() -> None:
    """Add the missing sections, empty: a default that was written down would not follow the machine."""
    content = user_config.document()
    for name in missing_sections():
        content[name] = {}
    _save(content)


def _section(content: dict[Any, Any], name: str) -> Any:
    if content.get(name) in (None, {}):
        content[name] = {}
    if not isinstance(content[name], dict):
        raise Refusal(f"{user_config.file()}: {name} is not a section of keys. Correct that line first.")
    return content[name]


def _save(content: dict[Any, Any]) -> None:
    from ruamel.yaml import YAML
    from ruamel.yaml.util import load_yaml_guess_indent

    path = user_config.file().resolve()  # It may be a link into a repository of dotfiles.
    before = read_text(path, "per-user config") if path.exists() else ""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.indent(mapping=load_yaml_guess_indent(before)[1] or 2)
    # With no key to hold on to, ruamel.yaml drops a file's comments.
    lines = before.splitlines()
    if all(not line.strip() or line.lstrip().startswith(("#", "---")) for line in lines):
        text.writelines(f"{line}\n" for line in lines)
    yaml.dump(content, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    # An address may hold a token.
    path.touch(0o600)
    mode = path.stat().st_mode
    write(path, text.getvalue().encode())
    path.chmod(mode)
