"""What a hook's run means, and what several mean together."""

import hashlib
from typing import Any

import msgspec

from protocol import records as r
from protocol.bounded_json import TooDeep, decode_shallow
from protocol.sandbox import Finished
from protocol.session import Operation, Turn
from protocol.states import OperationState
from supervisor.base.wording import one_line

TEXT_CHARACTERS = 2000
BATCH_CHARACTERS = 8000
_GUARDS = ("PreToolUse", "PermissionRequest")


class HookAnswer(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a hook may print. With a warning, it is also the operation's result."""

    decision: str | None = None
    reason: str | None = None
    updated_input: Any = None
    additional_context: str | None = None
    feedback: str | None = None
    warning: str | None = None


class Outcome(msgspec.Struct, frozen=True):
    blocked: str | None = None
    stopped: str | None = None
    allowed: bool = False
    updated_input: Any = None
    context: str = ""
    notices: tuple[str, ...] = ()


def interpret(event: str, done: Finished) -> HookAnswer:
    if done.timed_out or done.exit_code in (126, 127):
        why = "timed out" if done.timed_out else f"could not run: {one_line(done.errors or done.output, 400)}"
        return _failed(event, f"A {event} hook {why}")
    warning = None
    try:
        answer = decode_shallow(done.output.removeprefix("\ufeff").strip() or "{}", HookAnswer)
    except msgspec.DecodeError as error:
        # The model can bring these about, through a hook that repeats its input.
        if isinstance(error, TooDeep) or (done.truncated and done.output.lstrip().startswith("{")):
            return _failed(event, f"A {event} hook's answer is too long, or nested too deeply, to be read.")
        answer = HookAnswer()
        warning = f"A {event} hook printed something other than its JSON: {one_line(done.output, 200)}"
    decision = answer.decision if answer.decision in ("allow", "deny", "block", "stop") else None
    if done.exit_code == 2 and decision is None:
        return msgspec.structs.replace(
            answer, decision="block", reason=done.errors.strip() or answer.reason, warning=None
        )
    if done.exit_code:
        warning = (
            f"A {event} hook ended with exit code {done.exit_code}. {one_line(done.errors, 400)}".strip()
        )
    return msgspec.structs.replace(answer, decision=decision, warning=warning)


def _failed(event: str, problem: str) -> HookAnswer:
    """A guard that gave no answer has not allowed anything."""
    return HookAnswer("block", problem) if event in _GUARDS else HookAnswer(warning=problem)


def runs(turn: Turn, occasion: str) -> dict[str, Operation]:
    """Returns the latest run of each hook on this occasion, by the hook's key."""
    return {op.hook.key: op for op in turn.operations.values() if op.hook and op.hook.occasion == occasion}


def outcome(turn: Turn, occasion: str) -> Outcome:
    event = occasion.partition(" ")[0]
    answers = [
        _failed(event, f"A {event} hook was cut off, and its answer is not known.")
        if run.state is OperationState.UNKNOWN
        else msgspec.json.decode(run.result, type=HookAnswer)
        for run in runs(turn, occasion).values()
    ]

    def first(decisions: tuple[str, ...], otherwise: str) -> str | None:
        return next(
            (_flat(answer.reason) or otherwise for answer in answers if answer.decision in decisions), None
        )

    blocked = first(("deny", "block"), "A hook blocked it.")
    stopped = first(("stop",), "A hook stopped the turn.")
    effective = [] if blocked or stopped else answers
    updates = (
        answer.updated_input
        for answer in reversed(effective)
        if answer.decision == "allow" or event != "PreToolUse"
    )
    texts = (_flat(text) for answer in answers for text in (answer.additional_context, answer.feedback))
    return Outcome(
        blocked,
        stopped,
        any(answer.decision == "allow" for answer in effective),
        next((update for update in updates if update is not None), None),
        "\n".join(dict.fromkeys(filter(None, texts)))[:BATCH_CHARACTERS],
        tuple(_flat(text) for answer in answers for text in (answer.warning, answer.feedback) if text),
    )


def _flat(text: str | None) -> str:
    return one_line(text or "", TEXT_CHARACTERS)


def tell_the_model(turn: Turn, text: str) -> list[r.Record]:
    """Passes a hook's text to the model, at most once in a step however many calls the step has."""
    key = hashlib.sha256(f"{len(turn.replies())} {text}".encode()).hexdigest()
    is_new = text and all(interjection.key != key for interjection in turn.interjections)
    return [r.Interjected(turn.id, "hook", f"A hook says: {text}", key)] if is_new else []
