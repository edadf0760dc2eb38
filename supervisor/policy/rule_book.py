"""The strictest of the user's rules on a call. The settings `rules` and `permissions` both feed it."""

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from protocol.added_tools import AddedTool
from protocol.settings import Rules
from supervisor.policy.permissions import Matcher
from supervisor.policy.subjects import ShellCommand, Subject

Action = Literal["deny", "always_ask", "unreadable", "ask", "allow", "none"]
"""The strictest comes first. An `ask` can be answered for the session, and an `always_ask` cannot.

A command is `unreadable` if a rule might have matched it, had it been understood.
"""
_UNREADABLE = "Your rules cannot be checked against it."


class Ruling(NamedTuple):
    action: Action
    reason: str = ""


@dataclasses.dataclass(frozen=True)
class RuleBook:
    rules: Rules
    permissions: Matcher
    added_tools: Collection[AddedTool]

    def ruling(self, subject: Subject, path: Path | None) -> Ruling:
        found = [*self._from_rules(subject), *self._from_permissions(subject, path), Ruling("none")]
        return min(found, key=lambda ruling: get_args(Action).index(ruling.action))

    def _from_rules(self, subject: Subject) -> Iterator[Ruling]:
        for rule in filter(subject.touches, self.rules.deny):
            yield Ruling("deny", f"The user's settings deny this, by the rule {rule!r}.")
        for rule in filter(subject.touches, self.rules.ask):
            yield Ruling("always_ask", f"Your rule {rule!r} asks about it.")
        restricts_commands = any(rule.startswith("shell") for rule in (*self.rules.deny, *self.rules.ask))
        if restricts_commands and isinstance(subject, ShellCommand) and not subject.line.understood:
            yield Ruling("unreadable", _UNREADABLE)

    def _from_permissions(self, subject: Subject, path: Path | None) -> Iterator[Ruling]:
        if not self.permissions.lists:
            return
        rule = self.permissions.ruling(subject.tool, path, self.added_tools)
        if rule and rule.action == "deny":
            yield Ruling(
                "deny", f"The user's settings deny this, by the permission {rule.tool} {rule.pattern!r}."
            )
        if isinstance(subject, ShellCommand) and subject.is_routine:
            return
        if self.permissions.hides_something(subject.tool):
            yield Ruling("unreadable", _UNREADABLE)
        if rule and rule.action != "deny":
            yield Ruling("allow" if rule.action == "allow" else "ask")
