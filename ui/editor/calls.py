"""How a tool call looks in an editor."""

import os
from typing import Any

from acp import schema as s

from protocol.records import FileEvidence
from protocol.states import OperationState
from protocol.views import Action, Pending, TurnView
from ui import words
from ui.editor import markup
from ui.editor.hunks import Hunk, hunks

Content = s.ContentToolCallContent | s.FileEditToolCallContent
LIVE_CHARACTERS = 4000
"""Of a running command's output, which the protocol sends whole with every change."""
_KINDS: dict[str, s.ToolKind] = {
    **dict.fromkeys(("file_read", "list_dir"), "read"),
    **dict.fromkeys(("grep", "glob", "repo_search"), "search"),
    **dict.fromkeys(("file_write", "file_edit", "apply_patch", "batch_edit"), "edit"),
    **dict.fromkeys(("shell", "run_tests", "verify", "ship_status"), "execute"),
    **dict.fromkeys(("task", "critique", "update_plan"), "think"),
    "web_fetch": "fetch",
}
_STATUSES: dict[OperationState, s.ToolCallStatus] = {
    OperationState.PROPOSED: "pending",
    OperationState.AWAITING_APPROVAL: "pending",
    OperationState.READY: "pending",
    OperationState.INTENT_COMMITTED: "in_progress",
    OperationState.SUCCEEDED: "completed",
}
_PLAN_STATUSES: dict[str, s.PlanEntryStatus] = {"done": "completed", "in_progress": "in_progress"}


def text(markdown: str) -> s.ContentToolCallContent:
    return s.ContentToolCallContent(content=s.TextContentBlock(text=markdown))


def fields(action: Action, turn: TurnView, worktree: str) -> dict[str, Any]:
    """Those that a tool call and its updates share."""
    kind, status = _KINDS.get(action.tool, "other"), _STATUSES.get(action.state, "failed")
    diff = str(action.result.get("diff") or action.preview) if kind == "edit" else ""
    changed = hunks(diff)
    content = _changes(diff, worktree) or _written(action, turn, worktree)
    output = words.output(action)
    if status == "in_progress":
        output = output[-LIVE_CHARACTERS:]
    if output:
        content.append(text(markup.fenced(output)))
    if status == "failed" and (outcome := _failure(action)):
        content.append(text(outcome))
    return {
        "title": words.reveal(f"{words.VERBS.get(action.tool, action.tool)} {action.summary}".strip()),
        "kind": kind,
        "status": status,
        "content": content,
        "locations": _locations(action, changed, worktree),
        "raw_input": action.input,
        "raw_output": action.result if status in ("completed", "failed") and not content else None,
    }


def _failure(action: Action) -> str:
    if action.result.get("timedOut"):
        return "It timed out."
    if code := action.result.get("exitCode"):
        return f"Exit code {code}."
    return "It was cut off." if action.state is OperationState.UNCERTAIN else ""


def _changes(diff: str, worktree: str) -> list[Content]:
    drawn: list[Content] = [
        s.FileEditToolCallContent(
            path=os.path.join(worktree, each.path), old_text=each.old, new_text=each.new
        )
        for each in hunks(diff)
    ]
    return drawn or ([text(markup.fenced(diff, "diff"))] if diff else [])


def _written(action: Action, turn: TurnView, worktree: str) -> list[Content]:
    """A write that did not ask has no diff, and what it replaced is known only by its hash."""
    if action.tool != "file_write" or action.state is not OperationState.SUCCEEDED:
        return []
    path, content = os.path.join(worktree, str(action.input["path"])), str(action.input["content"])
    evidence = next((each.evidence for each in turn.operations if each.id == action.id), None)
    if isinstance(evidence, FileEvidence) and evidence.before is None:
        return [s.FileEditToolCallContent(path=path, new_text=content)]
    return [text(markup.fenced(content))]


def _locations(action: Action, changed: list[Hunk], worktree: str) -> list[s.ToolCallLocation]:
    lines: dict[str, int | None] = {}
    for hunk in changed:
        lines.setdefault(hunk.path, hunk.line)
    if not lines and action.tool.startswith("file_") and isinstance(path := action.input.get("path"), str):
        offset = action.input.get("offset")
        lines[path] = offset if isinstance(offset, int) and 0 < offset < 2**32 else None
    return [s.ToolCallLocation(path=os.path.join(worktree, path), line=line) for path, line in lines.items()]


def approval(operation: str, pending: Pending, worktree: str) -> s.ToolCallUpdate:
    """All of it, and character for character."""
    kind, subject = _KINDS.get(pending.tool, "other"), words.subject(pending)
    verb = words.verb(pending)
    preview = words.reveal(words.preview(pending))
    content: list[Content] = [text(markup.paragraphs(words.question(pending), markup.fenced(subject)))]
    content += (
        _changes(preview, worktree) if kind == "edit" else ([text(markup.fenced(preview))] if preview else [])
    )
    content += [text(markup.plain(pending.risk))] if pending.risk else []
    return s.ToolCallUpdate(
        tool_call_id=operation,
        title=f"{verb} {subject if pending.later else words.reveal(pending.summary)}".strip(),
        kind=kind,
        status="pending",
        content=[*content],
        raw_input=pending.input,
    )


def plan(action: Action) -> s.AgentPlanUpdate:
    entries = [
        s.PlanEntry(
            content=each["step"], priority="medium", status=_PLAN_STATUSES.get(each["status"], "pending")
        )
        for each in action.result["steps"]
    ]
    return s.AgentPlanUpdate(entries=entries)
