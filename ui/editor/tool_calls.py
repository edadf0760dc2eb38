"""How a tool call looks in an editor."""

import os
from typing import Any

from acp import schema as s

from protocol.records import FileEvidence
from protocol.states import OperationState
from protocol.tools.display import Changed, Plan
from protocol.views import Action, Pending, TurnView
from ui import words
from ui.editor import markup
from ui.editor.hunks import Hunk, hunks

Content = s.ContentToolCallContent | s.FileEditToolCallContent
LIVE_CHARACTERS = 4000
"""How much of a running command's output is shown. The protocol sends it all again with every change."""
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


def fields(action: Action, turn: TurnView, worktree: str, subfolder: str) -> dict[str, Any]:
    """The fields that a tool call and its updates share."""
    display = action.display
    status = _STATUSES.get(action.state, "failed")
    diff = display.diff if isinstance(display, Changed) else ""
    changed = hunks(diff)
    content = _changes(diff, worktree) or _written(action, turn, os.path.join(worktree, subfolder))
    output = words.output(action)
    if status == "in_progress":
        output = output[-LIVE_CHARACTERS:]
    if output:
        content.append(text(markup.fenced(output)))
    failure = _failure(action)
    if status == "failed" and failure:
        content.append(text(failure))
    return {
        "title": words.reveal(f"{action.verb} {action.summary}".strip()),
        "kind": action.kind,
        "status": status,
        "content": content,
        "locations": _locations(action, changed, worktree, subfolder),
        "raw_input": action.input,
        "raw_output": action.result if status in ("completed", "failed") and not content else None,
    }


def _failure(action: Action) -> str:
    if failure := words.failure(action):
        return f"{failure.capitalize()}."
    return "It was cut off." if action.state is OperationState.UNCERTAIN else ""


def _changes(diff: str, worktree: str) -> list[Content]:
    drawn: list[Content] = [
        s.FileEditToolCallContent(
            path=os.path.join(worktree, hunk.path), old_text=hunk.old, new_text=hunk.new
        )
        for hunk in hunks(diff)
    ]
    return drawn or ([text(markup.fenced(diff, "diff"))] if diff else [])


def _written(action: Action, turn: TurnView, folder: str) -> list[Content]:
    """Shows a write that needed no approval. It has no diff: only the old content's hash is known."""
    display = action.display
    content = display.content if isinstance(display, Changed) else None
    if content is None or action.location is None or action.state is not OperationState.SUCCEEDED:
        return []
    path = os.path.join(folder, action.location[0])
    evidence = next((operation.evidence for operation in turn.operations if operation.id == action.id), None)
    if isinstance(evidence, FileEvidence) and evidence.before is None:
        return [s.FileEditToolCallContent(path=path, new_text=content)]
    return [text(markup.fenced(content))]


def _locations(
    action: Action, changed: list[Hunk], worktree: str, subfolder: str
) -> list[s.ToolCallLocation]:
    lines: dict[str, int | None] = {}
    for hunk in changed:
        lines.setdefault(hunk.path, hunk.line)
    if not lines and action.location:
        lines = {os.path.join(subfolder, action.location[0]): action.location[1]}
    return [s.ToolCallLocation(path=os.path.join(worktree, path), line=line) for path, line in lines.items()]


def approval(operation: str, pending: Pending, worktree: str) -> s.ToolCallUpdate:
    """Shows everything that the user is asked to approve, character for character."""
    kind = pending.kind
    subject = words.subject(pending)
    verb = words.verb(pending)
    preview = words.reveal(words.preview(pending))
    content: list[Content] = [text(markup.paragraphs(words.question(pending), markup.fenced(subject)))]
    if kind == "edit":
        content += _changes(preview, worktree)
    elif preview:
        content.append(text(markup.fenced(preview)))
    if pending.risk:
        content.append(text(markup.plain(pending.risk)))
    return s.ToolCallUpdate(
        tool_call_id=operation,
        title=f"{verb} {subject if pending.later else words.reveal(pending.summary)}".strip(),
        kind=kind,
        status="pending",
        content=[*content],
        raw_input=pending.input,
    )


def plan(shown: Plan) -> s.AgentPlanUpdate:
    entries = [
        s.PlanEntry(content=item.step, priority="medium", status=_PLAN_STATUSES.get(item.status, "pending"))
        for item in shown.items
    ]
    return s.AgentPlanUpdate(entries=entries)
