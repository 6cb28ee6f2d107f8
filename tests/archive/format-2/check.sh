grep -q edited AGENTS.md
