"""Parsing the hooks in a config."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from supervisor.config.compat import hook_identity

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact"),
    *("PostCompact", "PlanUpdated", "SubagentStart", "SubagentStop", "Stop", "SessionEnd"),
)
_WITHOUT_A_MATCHER = ("UserPromptSubmit", "PlanUpdated", "Stop", "SessionEnd")
_Name = Annotated[str, msgspec.Meta(pattern="^[^=\0]+$")]
_Text = Annotated[str, msgspec.Meta(pattern="^[^\0]*$")]


class Handler(msgspec.Struct, frozen=True, rename="camel"):
    type: Literal["command", "prompt", "agent"]
    command: _Text = ""
    timeout_sec: int | None = None
    status_message: str | None = None
    """It is never shown, but is part of the hash that the user trusts."""
    is_async: bool = msgspec.field(default=False, name="async")
    env: dict[_Name, _Text] = {}
    env_vars: tuple[_Name, ...] = ()

    @property
    def seconds(self) -> int:
        return 600 if self.timeout_sec is None else max(self.timeout_sec, 1)


class _Group(msgspec.Struct):
    matcher: str | None = None
    hooks: list[Any] = []


class Hook(NamedTuple):
    event: str
    source: str
    key: str
    matcher: str | None
    handler: Handler
    status: str = ""

    @property
    def may_run(self) -> bool:
        return self.status in ("trusted", "managed")

    @property
    def hash(self) -> str:
        fields = msgspec.to_builtins(self.handler)
        return hook_identity.digest(self.event, self.matcher, fields, self.handler.seconds)

    def matches(self, event: str, subject: str) -> bool:
        """Reads the matcher as a regular expression, which also covers a list of plain names."""
        return event == self.event and (
            self.matcher in (None, "*") or bool(re.fullmatch(self.matcher or "", subject))
        )


def parse(events: Mapping[str, Any], source: str, prefix: str) -> tuple[list[Hook], list[str]]:
    """Returns the hooks and any warnings. A malformed hook is skipped, but keeps its number."""
    hooks = []
    warnings = []

    def read(value: object, kind: Any, place: str) -> Any:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            warnings.append(f"The {source} hook {place} is skipped: {error}.")

    for name, groups in events.items():
        event = next((known for known in EVENTS if known.lower() == name.lower()), None)
        if event is None:
            warnings.append(f"The {source} hooks name {name!r}, which is no event, so it is ignored.")
            continue
        for number, given in enumerate(read(groups, list[Any], event) or ()):
            group = read(given, _Group, f"{event}:{number}") or _Group()
            matcher = None if event in _WITHOUT_A_MATCHER else (group.matcher or "").strip() or None
            for position, entry in enumerate(group.hooks):
                handler = read(entry, Handler, f"{event}:{number}:{position}")
                if handler and handler.type == "command" and handler.command.strip() and not handler.is_async:
                    key = hook_identity.key(prefix, event, number, position)
                    status = "" if _compiles(matcher) else "invalid"
                    hooks.append(Hook(event, source, key, matcher, handler, status))
    return hooks, warnings


def _compiles(matcher: str | None) -> bool:
    try:
        return matcher in (None, "*") or bool(re.compile(matcher or ""))
    except (re.error, RecursionError, OverflowError):
        return False
