"""The approval levels: what runs without asking at each, and the labels that every client shows."""

from typing import Literal, NamedTuple

ApprovalPolicy = Literal["always", "dangerous-only", "commands-only", "never"]
Unasked = Literal["inspections", "edits", "commands"]


class Level(NamedTuple):
    label: str
    meaning: str
    unasked: frozenset[Unasked]


LEVELS: dict[ApprovalPolicy, Level] = {
    "always": Level("Ask every time", "You see each edit and each command before it runs.", frozenset()),
    "dangerous-only": Level(
        "Ask before edits",
        "A single command that inspects, such as ls or git diff, runs. Edits and other commands ask.",
        frozenset({"inspections"}),
    ),
    "commands-only": Level(
        "Auto-accept edits",
        "Edits change only the session's own copy, and Undo takes them back. Every command asks.",
        frozenset({"edits"}),
    ),
    "never": Level(
        "Full auto",
        "Edits and offline commands run, and Undo takes back what they change.",
        frozenset({"inspections", "edits", "commands"}),
    ),
}

GUARANTEE = (
    "At every level the agent works in a copy of your project, and can write nowhere else. "
    "It cannot read the rest of your home folder. The network, MCP tools and reads outside still ask."
)
WITHOUT_A_SANDBOX = (
    "The agent works in a copy of your project, and Undo covers that copy. "
    "This machine has no sandbox, so every command asks at every level, and can do whatever you can."
)


def guarantee(sandbox_level: str | None) -> str:
    return WITHOUT_A_SANDBOX if sandbox_level in (None, "none") else GUARANTEE


def is_looser(level: ApprovalPolicy, than: ApprovalPolicy) -> bool:
    """Whether `level` runs anything without asking that `than` asks about."""
    return not LEVELS[level].unasked <= LEVELS[than].unasked
