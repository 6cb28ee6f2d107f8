"""Lists where each agent looks for its files in a tree, by role."""

from typing import Literal, NamedTuple

from msgspec import Struct

Role = Literal["skills", "subagents", "commands", "servers", "settings", "rules"]


class Key(NamedTuple):
    """Names one key, which may be dotted, in each of some settings files."""

    files: tuple[str, ...]
    name: str


class Layout(Struct, frozen=True, eq=False):
    globs: dict[Role, tuple[str, ...]]
    """A file has the first role that matches it, so an AGENTS.md inside a skill belongs to that skill."""
    rules_file: str
    """`context` writes this file."""
    preferred_rules: tuple[str, ...]
    """`context_append` adds to the first of these that the tree has."""
    has_imports: bool = False
    pointers: tuple[tuple[Key, Role, str], ...] = ()
    """Each of these keys names more files of a role, relative to the given folder."""
    rule_keys: tuple[Key, ...] = ()
    """These keys hold rules or turn some on, so they go when `context` replaces the rules."""
    servers: Key = Key((), "")
    hooks: Key = Key((), "")
    schema: tuple[Key, str] = (Key((), ""), "")
    """The agent writes this key and value into its settings if they lack it."""
    by_products: tuple[str, ...] = ()
    """The program itself writes these paths as it starts, so they are never the agent's work."""


def _in(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


_CLAUDE_SETTINGS = _in(".claude", "settings.json settings.local.json")
CLAUDE = Layout(
    {
        "skills": ("**/.claude/skills",),
        "subagents": (".claude/agents",),
        "commands": _in(".claude", "commands workflows"),
        "servers": (".mcp.json",),
        "settings": (*_CLAUDE_SETTINGS, *_in(".claude", "hooks output-styles agent-memory")),
        # It falls back on the AGENTS.md files when there is no CLAUDE.md.
        "rules": _in("**", "CLAUDE.md CLAUDE.local.md AGENTS.md .claude/rules"),
    },
    rules_file="CLAUDE.md",
    preferred_rules=("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", ".claude/AGENTS.md"),
    has_imports=True,
    servers=Key((".mcp.json",), "mcpServers"),
    hooks=Key(_CLAUDE_SETTINGS, "hooks"),
)

_CODEX_SETTINGS = (".codex/config.toml",)
_CODEX_FALLBACKS = Key(_CODEX_SETTINGS, "project_doc_fallback_filenames")
CODEX = Layout(
    {
        "skills": (".agents/skills", ".codex/skills"),
        "subagents": (".codex/agents",),
        "settings": _in(".codex", "config.toml hooks.json hooks rules"),
        # Codex and pi load only the top one, and leave it to the model to read those further down.
        "rules": _in("**", "AGENTS.md AGENTS.override.md"),
    },
    rules_file="AGENTS.md",
    preferred_rules=("AGENTS.override.md", "AGENTS.md"),
    pointers=(
        (_CODEX_FALLBACKS, "rules", ""),
        (Key(_CODEX_SETTINGS, "model_instructions_file"), "settings", ".codex"),
    ),
    rule_keys=(_CODEX_FALLBACKS, Key(_CODEX_SETTINGS, "developer_instructions")),
    servers=Key(_CODEX_SETTINGS, "mcp_servers"),
    hooks=Key((*_CODEX_SETTINGS, ".codex/hooks.json"), "hooks"),
)

_PI_RULES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_PI_SETTINGS = (".pi/settings.json",)
PI = Layout(
    {
        "skills": (".pi/skills", ".agents/skills"),
        "subagents": (".pi/agents",),
        "commands": (".pi/prompts",),
        "servers": (".pi/mcp.json",),
        "settings": _in(".pi", "settings.json SYSTEM.md extensions"),
        "rules": (*(f"**/{name}" for name in _PI_RULES), ".pi/APPEND_SYSTEM.md"),
    },
    rules_file="AGENTS.md",
    preferred_rules=_PI_RULES,
    pointers=(
        (Key(_PI_SETTINGS, "skills"), "skills", ".pi"),
        (Key(_PI_SETTINGS, "prompts"), "commands", ".pi"),
    ),
    servers=Key((".pi/mcp.json",), "mcpServers"),
    by_products=_in(".pi", "npm git"),
)

_OPENCODE_RULES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
_OPENCODE_SETTINGS = ("opencode.json", "opencode.jsonc", *_in(".opencode", "opencode.json opencode.jsonc"))
_OPENCODE_INSTRUCTIONS = Key(_OPENCODE_SETTINGS, "instructions")
OPENCODE = Layout(
    {
        "skills": (*_in(".opencode", "skill skills"), ".claude/skills", ".agents/skills"),
        "subagents": _in(".opencode", "agent agents"),
        "commands": _in(".opencode", "command commands"),
        "settings": (
            *_OPENCODE_SETTINGS,
            *_in(".opencode", "plugin plugins tool tools mode modes package.json"),
        ),
        "rules": tuple(f"**/{name}" for name in _OPENCODE_RULES),
    },
    rules_file="AGENTS.md",
    preferred_rules=_OPENCODE_RULES,
    pointers=((_OPENCODE_INSTRUCTIONS, "rules", ""), (Key(_OPENCODE_SETTINGS, "skills.paths"), "skills", "")),
    rule_keys=(_OPENCODE_INSTRUCTIONS,),
    servers=Key(_OPENCODE_SETTINGS, "mcp"),
    schema=(Key(_OPENCODE_SETTINGS, "$schema"), "https://opencode.ai/config.json"),
    by_products=_in(".opencode", ".gitignore node_modules package.json package-lock.json bun.lock"),
)

COMMAND = Layout(
    {"skills": (".agents/skills",), "rules": ("**/AGENTS.md",)},
    rules_file="AGENTS.md",
    preferred_rules=("AGENTS.md",),
)
