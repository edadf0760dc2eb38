"""What can be decided in a session just now, and the buttons for it.

A button holds only a name. What it does is looked up when it is pressed, so one that is stale does nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator

from protocol import requests as q
from protocol.states import OPEN_TURN_STATES
from protocol.telegram import Asking, Button
from protocol.views import SessionView, TurnView
from ui import decisions, words
from ui.decisions import Choice, Decision

LABEL_CHARACTERS = 60


def _only(name: str, label: str, request: q.SessionChange[q.Result]) -> Decision:
    return Decision(f"{name}-{label}", "", (Choice("", label, request),))


def undo(session: str, turn: str, *, the_rest: bool = False) -> Decision:
    return _only(turn, "undo the rest" if the_rest else "undo", q.Undo(the_rest, turn, session=session))


def redo(session: str, turn: str, *, the_rest: bool = False) -> Decision:
    return _only(turn, "redo the rest" if the_rest else "redo", q.Redo(the_rest, turn, session=session))


def stop(session: str, turn: str) -> Decision:
    return _only(turn, "stop", q.Cancel(turn, session=session))


def query(session: str, asking: Asking) -> Decision:
    asked = decisions.query(q.RunCommand(asking.line, asking.answers, session=session), asking.query)
    return Decision(f"{asked.id}-{asking.update}", asked.question, asked.choices, asked.typed)


def control(session: SessionView, turns: list[TurnView]) -> Decision | None:
    if session.controller in (None, "telegram"):
        return None
    name = next((turn.id for turn in turns if turn.state in OPEN_TURN_STATES), session.id)
    return _only(name, "take control", q.TakeControl(session=session.id))


def awaited(session: SessionView, turns: list[TurnView]) -> Decision | None:
    """The decision that the session waits for, whichever client is in control."""
    if not session.waits_for_person:
        return None
    return decisions.awaited(session, turns, session.controller or "telegram")


def after(session: SessionView, turn: TurnView) -> Iterator[Decision]:
    if turn.choices == ["continue"]:
        yield _only(turn.id, "continue", q.Recover("continue", session=session.id))
    # The session may still be busy, and then does not say what can be undone.
    if session.undo == turn.id or (turn.change_count and not turn.undone):
        yield undo(session.id, turn.id)


def available(session: SessionView, turns: list[TurnView]) -> Iterator[Decision]:
    if taking := control(session, turns):
        yield taking
    if waiting := awaited(session, turns):
        yield waiting
        yield from waiting.follow_ups
    for turn in turns:
        if turn.state in OPEN_TURN_STATES:
            yield stop(session.id, turn.id)
        elif turn.choices:
            yield from after(session, turn)
    for the_rest in (False, True):
        if session.undo:
            yield undo(session.id, session.undo, the_rest=the_rest)
        if session.redo:
            yield redo(session.id, session.redo, the_rest=the_rest)


def data(session: str, decision: Decision, choice: Choice) -> str:
    named = repr((session, decision.id, choice.key, choice.label))
    return f"do {hashlib.sha256(named.encode()).hexdigest()[:32]}"


def buttons(session: str, offered: Iterable[Decision | None]) -> list[Button]:
    return [
        Button(label(choice), data(session, decision, choice))
        for decision in filter(None, offered)
        for choice in decision.choices
    ]


def label(choice: Choice) -> str:
    return words.shortened(choice.label[:1].upper() + choice.label[1:], LABEL_CHARACTERS) or "…"
