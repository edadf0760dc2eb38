"""Asks a decision as a permission request, the one kind of question that every editor supports."""

import asyncio
import contextlib
import time
import uuid

from acp import RequestError
from acp import schema as s

from protocol import requests as q
from protocol.states import OperationState
from ui import words
from ui.decisions import ARMING_SECONDS, Choice, Decision
from ui.editor import markup, tool_calls
from ui.editor.follower import Follower

NOT_NOW = Choice("later", "not now", None)
CANCELLED = Choice("cancelled", "cancelled", None)
"""Never offered. It means that the editor withdrew the question because its prompt was cancelled."""


async def ask(follower: Follower, decision: Decision, detail: str = "") -> Choice:
    # An editor draws each request where the last one was, so a double click would answer both.
    await asyncio.sleep(follower.answered_at + ARMING_SECONDS - time.monotonic())
    for turn in follower.turns:
        if turn.pending and turn.pending.id == decision.id:
            waiting = next(
                operation
                for operation in turn.operations
                if operation.state is OperationState.AWAITING_APPROVAL
            )
            return await _request(
                follower, decision, tool_calls.approval(waiting.id, turn.pending, follower.session.worktree)
            )
    # A request must be about a tool call, so a question of any other kind gets one of its own.
    name = uuid.uuid4().hex
    title = decision.question
    chosen = CANCELLED
    detail = detail or words.reveal(decision.about)
    about = [tool_calls.text(markup.plain(detail))] if detail else []
    await follower.show(s.ToolCallStart(tool_call_id=name, title=title, content=[*about]))
    try:
        card = s.ToolCallUpdate(tool_call_id=name, title=title, content=[*about])
        chosen = await _request(follower, decision, card)
        return chosen
    finally:
        status: s.ToolCallStatus = "failed" if chosen is CANCELLED else "completed"
        outcome = tool_calls.text("No longer asked." if chosen is CANCELLED else markup.plain(_label(chosen)))
        with contextlib.suppress(ConnectionError):
            await follower.show(
                s.ToolCallProgress(tool_call_id=name, status=status, content=[*about, outcome])
            )


def _choices(decision: Decision) -> tuple[Choice, ...]:
    if decision.typed:
        text_question = Decision(decision.id, "", typed=decision.typed)
        return (*decision.choices, Choice("words", "answer in words", text_question))
    if any(choice.key == "n" for choice in decision.choices):
        return decision.choices
    return (*decision.choices, NOT_NOW)


async def _request(follower: Follower, decision: Decision, call: s.ToolCallUpdate) -> Choice:
    # With the decision's id in each option, an answer to one question cannot pass for another's.
    offered = {f"{decision.id}:{choice.key}": choice for choice in _choices(decision)}
    options = [
        s.PermissionOption(option_id=name, name=_label(choice), kind=_kind(choice))
        for name, choice in offered.items()
    ]
    try:
        outcome = (await follower.editor.request_permission(follower.name, call, options)).outcome
    except (RequestError, ValueError) as error:
        await follower.say(f"The editor gave no answer: {error}")
        return NOT_NOW
    follower.answered_at = time.monotonic()
    return offered.get(outcome.option_id, NOT_NOW) if isinstance(outcome, s.AllowedOutcome) else CANCELLED


def _label(choice: Choice) -> str:
    if isinstance(choice.then, q.AnswerQuestion | q.RunCommand):  # The label is the answer, word for word.
        return choice.label
    return choice.label[:1].upper() + choice.label[1:]


def _kind(choice: Choice) -> s.PermissionOptionKind:
    match choice.then:
        case q.AnswerApproval(allow=True, scope="call" | "similar") | q.Trust():
            return "allow_always"
        case None | Decision() | q.Cancel() | q.Undo() | q.Recover(choice="stop"):
            return "reject_once"
    return "reject_once" if choice.key == "n" else "allow_once"
