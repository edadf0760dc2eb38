"""What a turn shows of the user's habits. Only what the user typed or decided counts as a preference."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from protocol.conversation import known_cost
from protocol.session import Operation, Turn
from protocol.states import ApprovalState, OperationState
from protocol.tools.outcome import Result
from supervisor.base.wording import one_line
from supervisor.recall import terms
from supervisor.sessions.spending import usages

Kind = Literal[
    "allowed", "denied", "failed", "worked", "corrected", "repeated", "escalated", "undone", "routed"
]
LONGEST_CORRECTION = 300
FEWEST_REPEATED_WORDS = 10
MOST_UNDONE_PATHS = 20
_CORRECTION = re.compile(
    r"(?i)^\W*(please )?(no|nope|don.?t|do not|never|always|stop|use|remember)\b"
    r"|\b(instead|i told you|as i said)\b"
)
_COURTESIES = frozenset({"please", "nope", "again", "told", "said", "remember", "instead"})
_NEGATIONS = {"don": "never", "dont": "never", "not": "never", "stop": "never"}


class Observation(NamedTuple):
    kind: Kind
    key: str
    """Two observations of the same habit have the same key."""
    detail: str


def observe(turn: Turn, before: Turn | None) -> Iterator[Observation]:
    if turn.tier:
        yield Observation("routed", turn.tier, str(known_cost(usages([turn]))))
    if turn.options.source in ("import", "eval", "play"):
        return
    yield from _observe_text(turn, is_first=before is None)
    for operation in turn.operations.values():
        if operation.kind == "tool" and operation.attempt:
            yield from _observe_call(operation)
    routing = turn.settings.routing
    tiers = [before and before.tier, *(route.tier for route in turn.routes)]
    for left, route in zip(tiers, turn.routes, strict=False):
        if routing and left in routing.tiers and left and route.cause == "failure" and route.tier != left:
            yield Observation("escalated", f"{left} {routing.tiers[left].model}", route.reason)
    if turn.undone:
        for change in turn.changes.listed[:MOST_UNDONE_PATHS]:
            yield Observation("undone", change.path, one_line(turn.task, 100))


def _observe_text(turn: Turn, *, is_first: bool) -> Iterator[Observation]:
    # A one-shot prompt can hold whatever was piped into it.
    is_typed = turn.kind == "prompt" and turn.options.source == "interactive" and not turn.options.generated
    prompts = [turn.prompt] if is_typed and turn.rewritten is None else []
    steering = [interjection.text for interjection in turn.interjections if interjection.source == "user"]
    approvals = (operation.approval for operation in turn.operations.values())
    notes = [approval.note for approval in approvals if approval and approval.note]
    corrections = [
        text
        for text in (*([] if is_first else prompts), *steering)
        if _CORRECTION.search(text[:LONGEST_CORRECTION])
    ]
    for text in (*corrections, *notes):
        # The order stays: "tabs, not spaces" is not "spaces, not tabs".
        words = (_NEGATIONS.get(word, word) for word in terms.indexed(text[:LONGEST_CORRECTION]).split())
        key = [word for word in words if word not in terms.FILLER and word not in _COURTESIES]
        if len(key) > 1 and len(text) <= LONGEST_CORRECTION:
            yield Observation("corrected", " ".join(key), " ".join(text.split()))
    for prompt in prompts:
        if prompt in corrections or len(prompt) > 10 * LONGEST_CORRECTION:
            continue
        text = prompt.strip()
        # In a slash command, these would be run or filled in.
        if len(text.split()) >= FEWEST_REPEATED_WORDS and not re.search(r"!`|\$|^---", text):
            yield Observation("repeated", terms.indexed(text), text)


def _observe_call(operation: Operation) -> Iterator[Observation]:
    assert operation.call
    approval = operation.approval
    command = operation.call.arguments.get("command")
    # A rule offered for a session can be proposed for good, unless it opens the network or an outside path.
    rule = next((offer.rule for offer in approval.offers if offer.rule), None) if approval else None
    if approval and rule and not rule.startswith(("web_fetch", "network", "read")):
        subject = one_line(str(command or operation.call.arguments.get("path") or rule), 100)
        if approval.state in (ApprovalState.ALLOWED, ApprovalState.DENIED):
            yield Observation(
                "allowed" if approval.state is ApprovalState.ALLOWED else "denied", rule, subject
            )
    if (
        operation.call.name == "shell"
        and isinstance(command, str)
        and len(command) <= 120
        and command.isprintable()
    ):
        code = Result.read(operation.result).exit_code
        if operation.state is OperationState.SUCCEEDED or (operation.state is OperationState.FAILED and code):
            yield Observation("failed" if code else "worked", " ".join(command.split()), f"exit code {code}")
