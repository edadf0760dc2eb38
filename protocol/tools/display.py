"""The ways in which clients can show a tool call. Each tool chooses one, and clients only draw it."""

from typing import NamedTuple


class Printed(NamedTuple):
    """What a program or a server printed. Every client shows it."""

    text: str
    command: str = ""
    exit_code: int | None = None
    timed_out: bool = False
    warning: str = ""


class Found(NamedTuple):
    """What was read or found. It can be long, so a client shows it only on request."""

    text: str


class Changed(NamedTuple):
    diff: str
    content: str | None = None
    """The whole of a file that was written. A write that did not ask has no diff."""
    warnings: tuple[str, ...] = ()


class PlanItem(NamedTuple):
    step: str
    status: str


class Plan(NamedTuple):
    items: tuple[PlanItem, ...]


class Asked(NamedTuple):
    question: str
    answer: str | None


CallDisplay = Printed | Found | Changed | Plan | Asked
NOTHING_FOUND = "Nothing found."
