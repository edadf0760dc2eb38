"""The lasting answers that an approval offers, and the hashes that approvals are bound to."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from protocol.records import Grant
from protocol.tools.tool import Tool
from supervisor.base.wording import one_line
from supervisor.policy.subjects import EDIT, LOOK, READ

STOP_ASKING = Grant("unasked", "every edit and offline command, which stay confined and can be undone")
_LABELS = {
    EDIT: "all edits",
    LOOK: "commands that only look",
    READ: "reading {}",
    "shell": "commands that begin with `{}`",
    "network": "the network for commands that begin with `{}`",
    "web_fetch": "pages of {}",
}
# Stored approvals and grants have hashes without these, so each counts only when it is set.
_LATER_ARGUMENTS = {
    "shell": ("reads", "background", "workdir"),
    "grep": ("context", "files_only", "limit"),
    "file_read": ("picture",),
    "task": ("edits", "model"),
}


def input_hash(tool: Tool, path: Path | None, present: str | None) -> str:
    """Hashes what an approval is bound to: the input, its resolved path, and what a write would replace."""
    arguments = msgspec.to_builtins(tool)
    for field in msgspec.structs.fields(tool):
        if field.name in _LATER_ARGUMENTS.get(tool.name, ()) and getattr(tool, field.name) == field.default:
            del arguments[field.encode_name]
    canonical = msgspec.json.encode([tool.name, arguments, bytes(path or Path()), present], order="sorted")
    return hashlib.sha256(canonical).hexdigest()


def call_hash(tool: Tool) -> str:
    return input_hash(tool, None, None)


def offers(tool: Tool, similar: str | None) -> tuple[Grant, ...]:
    """Returns the grants to offer: this call, similar calls, and the wider of the two for the project."""
    subject = next(
        (getattr(tool, name) for name in ("command", "url", "query", "path") if hasattr(tool, name)), ""
    )
    what = f"{getattr(tool, 'tool', tool.name)} {one_line(subject, 80)}".strip()
    found = [Grant("call", f"this exact call: {what}", call=call_hash(tool))]
    if similar:
        found.append(Grant("similar", label_of(similar), rule=similar))
    return (*found, replace(found[-1], scope="project"))


def label_of(rule: str) -> str:
    name, _, detail = rule.partition(":")
    return _LABELS[name].format(detail) if name in _LABELS else f"every {name}"


def paths_to_read(rules: Iterable[str | None]) -> list[str]:
    prefix = f"{READ}:"
    return [
        rule.removeprefix(prefix) for rule in rules if rule and rule.startswith((f"{prefix}/", f"{prefix}~"))
    ]
