"""Which Markdown definitions of slash commands and agents need the user's trust."""

from pathlib import Path

from supervisor.config.compat import templates
from supervisor.config.compat.opencode.sources import front_matter


def needs_trust(profile: Path, name: str, text: str, *, replaces: bool) -> bool:
    """Tells whether a profile's file could run a program, lift a restriction or choose a server.

    `name` is the file's path in the profile. Malformed front matter is refused.
    """
    if not name.startswith(("command", "agent")):
        return False
    fields, body = front_matter(profile / name, text)
    if name.startswith("command"):
        return bool(templates.commands_in(body) or fields.get("model") or fields.get("agent"))
    rules = f"{fields.get('permission')}{fields.get('permissions')}"
    return replaces or "model" in fields or "allow" in rules.lower()
