"""Hooks as they are configured. Keys and hashes are SmallHarness's, so that its trust can carry over."""

import hashlib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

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
    """Never shown, but part of the hash that is trusted."""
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
        fixed = {"commandWindows": None, "event": _label(self.event), "matcher": self.matcher}
        whole = msgspec.to_builtins(self.handler) | fixed | {"timeoutSec": self.handler.seconds}
        return f"sha256:{hashlib.sha256(msgspec.json.encode(whole, order='sorted')).hexdigest()}"

    def matches(self, event: str, subject: str) -> bool:
        """A list of plain names means the same when it is read as a regular expression."""
        return event == self.event and (
            self.matcher in (None, "*") or bool(re.fullmatch(self.matcher or "", subject))
        )


def _label(event: str) -> str:
    return re.sub(r"(?<!^)[A-Z]", r"_\g<0>", event).lower()


def parse(events: Mapping[str, Any], source: str, prefix: str) -> tuple[list[Hook], list[str]]:
    """What is malformed is skipped with a warning, and keeps its place in the numbering."""
    hooks = []
    warnings = []

    def read(value: object, kind: Any, place: str) -> Any:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            warnings.append(f"The {source} hook {place} is skipped: {error}.")

    for name, groups in events.items():
        if (event := next((each for each in EVENTS if each.lower() == name.lower()), None)) is None:
            warnings.append(f"The {source} hooks name {name!r}, which is no event, so it is ignored.")
            continue
        for number, given in enumerate(read(groups, list[Any], event) or ()):
            group = read(given, _Group, f"{event}:{number}") or _Group()
            matcher = None if event in _WITHOUT_A_MATCHER else (group.matcher or "").strip() or None
            for position, each in enumerate(group.hooks):
                handler = read(each, Handler, f"{event}:{number}:{position}")
                if handler and handler.type == "command" and handler.command.strip() and not handler.is_async:
                    key = f"{prefix}:{_label(event)}:{number}:{position}"
                    hooks.append(
                        Hook(event, source, key, matcher, handler, "" if _compiles(matcher) else "invalid")
                    )
    return hooks, warnings


def _compiles(matcher: str | None) -> bool:
    try:
        return matcher in (None, "*") or bool(re.compile(matcher or ""))
    except (re.error, RecursionError, OverflowError):
        return False
