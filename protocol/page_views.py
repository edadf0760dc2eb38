"""What only a client on this machine is shown: a worktree's files, a terminal, the user's settings."""

from typing import Literal

from protocol.settings import Rules, Tier
from protocol.views import PortView, View

EntryKind = Literal["folder", "file", "link", "other"]


class Entry(View, frozen=True):
    name: str
    kind: EntryKind


class FileView(View, frozen=True):
    """A folder has `entries`, and a file or link has `content`."""

    path: str
    """From the worktree's root."""
    entries: list[Entry] | None = None
    content: bytes | None = None
    is_link: bool = False
    is_from_before_the_turn: bool = False


class TerminalOutput(View, frozen=True):
    data: bytes
    ports: list[PortView]
    has_ended: bool


class ServerView(View, frozen=True):
    name: str
    runs: str
    """Its command line, or its URL."""
    enabled: bool
    is_signed_in: bool | None = None
    """None if it has no sign-in."""


class UserSettings(View, frozen=True):
    """Parts of the user's own config file."""

    file: str
    rules: Rules
    routes: bool
    tiers: dict[Tier, str]
    """Each is `backend:model`."""
    servers: list[ServerView]
