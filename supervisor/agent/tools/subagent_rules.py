"""`task` and `critique`: a fresh conversation with read-only tools, in the turn's journal and ceilings."""

import itertools
import re
from typing import Any

import msgspec

from protocol.bounded_json import json_in
from protocol.conversation import Prompt, Reply, total_usage
from protocol.history import subagent_messages
from protocol.records import Subagent
from protocol.session import Operation, Session, Turn
from protocol.tools import READ_ONLY_TOOLS
from protocol.tools.critique import Critique
from protocol.tools.task import Task
from supervisor.agent.model import prompts
from supervisor.agent.model.model_request import Request
from supervisor.base.reply_schemas import ASK_AGAIN, NUMBER, TEXT, list_of, object_of, one_of

STEP_LIMIT = 12
AT_ONCE = 8
EDITING_IN_A_TURN = 32
DEFAULT_RUBRIC = """\
## Quality (weight: 3)
It is correct, and handles the cases that will occur.
## Originality (weight: 2)
It fits this problem, and is not boilerplate.
## Craft (weight: 2)
It is clear, consistent and no larger than it needs to be.
## Functionality (weight: 3)
It does all that was asked."""
_CRITERION = re.compile(r"(?im)^#+[ \t]*(.+?)[ \t]*\(weight:[ \t]*(\d{1,9}(?:\.\d+)?)[ \t]*\)")


class _Score(msgspec.Struct):
    name: str
    score: float
    justification: str = ""


class _Verdict(msgspec.Struct):
    scores: list[_Score]
    feedback: list[str] = []
    verdict: str = ""


def next_call(turn: Turn) -> Operation | None:
    """Picks the next call in the model's order. A subagent's own calls go first, and its neighbours start."""
    waiting = [operation for operation in turn.operations_by_call().values() if operation.is_open]
    if own_call := next(filter(turn.parent_of, waiting), None):
        return own_call
    started = running(turn)
    if not started:
        return next(iter(waiting), None)
    neighbours = itertools.takewhile(lambda operation: operation.effect.is_harmless, waiting)
    unstarted = [operation for operation in neighbours if operation.delegates and not operation.intended]
    return unstarted[0] if unstarted and len(started) < AT_ONCE else started[0]


def running(turn: Turn) -> list[Operation]:
    return [op for op in turn.operations.values() if op.delegates and op.intended and op.is_open]


def tools_within(turn: Turn, parent: Operation) -> tuple[str, ...]:
    settings = turn.settings
    looking = (name for name in READ_ONLY_TOOLS if name != "repo_search" or settings.project_memory.enabled)
    verifies = parent.call and parent.call.name == Critique.name and settings.rubric.live_verify
    return (*looking, *(["verify"] if verifies else []))


def subagent_of(session: Session, operation: Operation) -> Subagent | None:
    """The agent that a `task` names, if there is one of that name."""
    if operation.call is None or operation.call.name != Task.name:
        return None
    named = operation.call.arguments.get("agent") or "explore"
    return next((subagent for subagent in session.subagents if subagent.name == named), None)


def next_request(
    session: Session, turn: Turn, operation: Operation, tool: Task | Critique, rubric: str
) -> Request:
    subject = "\n\n".join(filter(None, (tool.task if isinstance(tool, Task) else tool.target, tool.context)))
    messages = [Prompt(subject), *subagent_messages(session, turn, operation)]
    if len(_replies(turn, operation)) == STEP_LIMIT - 1:
        messages.append(Prompt("That was your last call. Give your answer now."))
    tools = tools_within(turn, operation)
    if isinstance(tool, Task):
        subagent = subagent_of(session, operation)
        system = f"{prompts.SUBAGENT}\n\n{subagent.prompt}" if subagent else prompts.SUBAGENT
        return Request("task", system + prompts.situation(session), messages, tools, operation.id)
    system = f"{prompts.CRITIC}\n\n{rubric}{prompts.situation(session)}"
    if unread := _answers(turn, operation):
        again = Prompt(f"{subject}\n\nYou wrote:\n{unread[-1].text[:4000]}\n\n{ASK_AGAIN}")
        return Request("critique", system, [again], (), operation.id, reply_schema=_schema(rubric))
    return Request("critique", system, messages, tools, operation.id)


def _schema(rubric: str) -> dict[str, Any]:
    score = object_of(name=one_of(*criteria(rubric)), score=NUMBER, justification=TEXT)
    return object_of(scores=list_of(score), feedback=list_of(TEXT), verdict=TEXT)


def _answers(turn: Turn, operation: Operation) -> list[Reply]:
    return [reply for reply in _replies(turn, operation) if not reply.calls]


def _replies(turn: Turn, operation: Operation) -> list[Reply]:
    return [
        attempt.reply
        for attempt in turn.attempts.values()
        if attempt.within == operation.id and attempt.reply
    ]


def result(turn: Turn, operation: Operation, tool: Task | Critique, rubric: str) -> dict[str, Any] | None:
    """Returns the subagent's result, or None while it has more to do."""
    if isinstance(tool, Critique) and not (turn.settings.server.local or turn.settings.rubric.allow_cloud):
        return _unscored("The critic runs on a cloud model only if the user sets rubric.allowCloud.")
    replies = _replies(turn, operation)
    if not replies or (replies[-1].calls and len(replies) < STEP_LIMIT):
        return None
    text = replies[-1].text
    if replies[-1].calls:
        text += f"\n[It stopped at its limit of {STEP_LIMIT} steps.]"
    elif replies[-1].cut_off:
        text += "\n[It was cut off here, at its limit on length.]"
    if isinstance(tool, Critique):
        scored = _scored(text, rubric, turn.settings.rubric.pass_threshold)
        is_asked_again = (
            not scored["parsed"] and len(_answers(turn, operation)) == 1 and not replies[-1].calls
        )
        return None if is_asked_again else scored
    used = total_usage(attempt.usage for attempt in turn.attempts.values() if attempt.within == operation.id)
    return {"summary": text.strip(), "input_tokens": used.input_tokens, "output_tokens": used.output_tokens}


def criteria(rubric: str) -> dict[str, float]:
    return {name.casefold(): float(weight) for name, weight in _CRITERION.findall(rubric) if float(weight)}


def _scored(text: str, rubric: str, threshold: float) -> dict[str, Any]:
    """Computes the total from the rubric. The critic's own sum and idea of passing are ignored."""
    try:
        verdict = msgspec.convert(json_in(text), _Verdict, strict=False)
    except msgspec.ValidationError:
        return _unscored(f"The critic's answer could not be read: {text[:500]}")
    weights = criteria(rubric)
    given = {score.name.strip().casefold(): max(0, min(score.score, 10)) for score in verdict.scores}
    if given.keys().isdisjoint(weights):
        return _unscored(f"The critic scored nothing in the rubric: {text[:500]}")
    total = sum(given.get(name, 0) * weight for name, weight in weights.items()) / sum(weights.values())
    return {
        **msgspec.to_builtins(verdict),
        "weighted_total": round(total, 2),
        "pass": total >= threshold,
        "parsed": True,
    }


def _unscored(why: str) -> dict[str, Any]:
    return {
        "scores": [],
        "weighted_total": 0,
        "pass": False,
        "feedback": [why],
        "verdict": "",
        "parsed": False,
    }
