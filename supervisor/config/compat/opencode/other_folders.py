"""A config above the repository, or in a subfolder on the way to where the user is.

Trust in the project does not cover it, since it could be anyone's. It applies whole once it is accepted.
"""

import dataclasses

from protocol.home import Home
from protocol.views import Inherited
from supervisor.config.compat import accepted
from supervisor.config.compat.opencode import version2
from supervisor.config.compat.opencode.sources import Source, referenced_text

_ALWAYS = ("model", "small_model", "default_agent", "provider", "mcp", "formatter", "skills", "websearch")
NEEDING_TRUST = (*_ALWAYS, "command", "agent", "instructions")


def offer(home: Home, source: Source) -> Inherited | None:
    if source.is_markdown or source.reach not in ("above", "on_the_way"):
        return None
    values = source.file.values
    guarded = NEEDING_TRUST if source.reach == "above" else _ALWAYS
    if not (keys := [key for key in version2.as_version_1(values) if key in guarded]):
        return None
    path = source.file.path
    content = values, referenced_text(values, source, path.parent)
    detail = f"All of that file, with its {', '.join(keys)} and allow rules. Read it first."
    return accepted.offer(home, f"config.{path}", str(path), detail, content)


def as_far_as_accepted(source: Source, offered: Inherited | None) -> Source:
    """Like a project's file, it gets none of the user's keys for an address that it chooses."""
    if offered and offered.state == "accepted":
        return dataclasses.replace(source, reach="whole", scope="project", is_accepted=True)
    return source
