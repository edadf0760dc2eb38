"""Turns what a session waits for into a few choices, which clients offer as keys or buttons."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from protocol import conflicts
from protocol import requests as q
from protocol.records import REMOTE_CLIENTS, ClientKind, Conflict
from protocol.states import OPEN_TURN_STATES, SessionState, TurnState
from protocol.views import Pending, Preparation, Query, SessionView, TrustView, TurnView
from ui import words

# Input that comes this soon after a question appears was meant for something else, so it is no answer.
ARMING_SECONDS = 0.5
_CONFLICT_KEYS: dict[conflicts.ConflictChoice, str] = {
    "ours": "o",
    "theirs": "t",
    "done": "d",
    "agent": "h",
    "abort": "a",
}


@dataclasses.dataclass(frozen=True)
class Choice:
    key: str
    label: str
    then: "q.Request[Any] | Decision | None"


@dataclasses.dataclass(frozen=True)
class Decision:
    id: str
    question: str
    choices: tuple[Choice, ...] = ()
    typed: Callable[[str], q.Request[Any]] | None = None
    """Builds the request for a typed answer. None if only the choices are accepted."""
    secret: bool = False
    suggestions: tuple[str, ...] = ()
    about: str = ""
    """What an answer applies to, for a client to show beside the choices."""

    @property
    def follow_ups(self) -> "list[Decision]":
        return [choice.then for choice in self.choices if isinstance(choice.then, Decision)]

    def choice_named(self, line: str) -> Choice | None:
        """The choice that a whole line names, by its key or its label."""
        said = line.strip().lower()
        by_label = {choice.label.lower(): choice for choice in self.choices}
        by_key = {choice.key: choice for choice in self.choices}
        key = {"yes": "y", "no": "n"}.get(said, said)
        return by_key.get(key) or by_label.get(said)


def awaited(session: SessionView, turns: Iterable[TurnView], client: ClientKind) -> Decision | None:
    name = session.id
    if session.controller not in (None, client):
        return take_control(name, f"The {session.controller}")
    turns = list(turns)
    open_turns = sorted(
        (turn for turn in turns if turn.state in OPEN_TURN_STATES), key=lambda turn: turn.held
    )
    turn = open_turns[0] if open_turns else next(reversed(turns), None)
    if conflict := open_conflict(session):
        return _conflict_decision(name, conflict, turn)
    if turn and turn.waits_for_person:
        decision = _turn_decision(name, turn, client)
        if decision:
            return decision
    if session.adoptable and session.waits_for_person:
        return Decision("adopt", session.reason or "", (Choice("a", "adopt", q.Adopt(session=name)),))
    return None


def take_control(session: str, holder: str) -> Decision:
    take = Choice("t", "take control", q.TakeControl(session=session))
    return Decision("control", f"{holder} controls this turn.", (take,))


def current_turn(turns: Iterable[TurnView]) -> TurnView | None:
    """The first open turn that is not held in the queue."""
    return next((turn for turn in turns if turn.state in OPEN_TURN_STATES and not turn.held), None)


def open_conflict(session: SessionView) -> Conflict | None:
    """The session's conflict, unless a turn is at work on it or something else must be settled first."""
    return session.conflict if session.state is SessionState.CONFLICT else None


class ConflictWatch:
    """Notices the end of a conflict, once the turn that settled it is over."""

    def __init__(self) -> None:
        self._had_one = False

    def has_ended(self, session: SessionView) -> bool:
        """Returns True once for each conflict that ends. It must be given every update."""
        if session.state is SessionState.ACTIVE:
            return False
        had_one = self._had_one
        self._had_one = session.conflict is not None
        return had_one and not self._had_one


def _conflict_decision(session: str, conflict: Conflict, latest: TurnView | None) -> Decision:
    # With the latest turn in the id, a choice that settled nothing brings the question back.
    digest = hashlib.sha256(repr(conflict).encode()).hexdigest()[:12]
    name = f"{latest.id if latest else session}-conflict-{digest}"
    headline = words.reveal_line(conflicts.headline(conflict))
    choices = []
    for choice, offered in conflicts.choices(conflict).items():
        label = words.reveal_line(offered[0].lower() + offered[1:])
        request = q.ResolveConflict(choice, session=session)
        answers = Choice("y", f"yes, {label}", request), Choice("n", "no", None)
        confirmation = Decision(f"{name}-abort", f"{offered}? {words.ABORTING}.", answers)
        choices.append(Choice(_CONFLICT_KEYS[choice], label, confirmation if choice == "abort" else request))
    return Decision(name, "How should it be settled?", tuple(choices), about=headline)


def _turn_decision(session: str, turn: TurnView, client: ClientKind) -> Decision | None:
    if turn.pending:
        return _approval(session, turn.pending, client)
    if asked := turn.question:
        answer = functools.partial(q.AnswerQuestion, question=asked.id, session=session)
        return Decision(asked.id, "Your answer?", _numbered(asked.options, answer), answer)
    if turn.state is TurnState.NEEDS_ATTENTION:
        choices = (
            Choice(choice[0], f"{choice}: {words.CHOICES[choice]}", q.Recover(choice, session=session))
            for choice in turn.choices
        )
        name = f"{turn.id}-{len(turn.operations)}-recover"
        uncertain = "\n".join(operation for operation, _ in words.uncertain(turn))
        return Decision(name, "How should it go on?", tuple(choices), about=uncertain)
    if turn.held:
        release = Choice("r", "release", q.Release(turn.id, session=session))
        withdraw = Choice("w", "withdraw", q.Cancel(turn.id, session=session))
        return Decision(f"{turn.id}-held", "A queued prompt is held.", (release, withdraw))
    if turn.state is TurnState.COMPLETED_UNCOMMITTED:
        retry = Choice("r", "retry the commit", q.RetryCommit(session=session))
        undo = Choice("u", "undo the turn", q.Undo(turn=turn.id, session=session))
        fix = Choice(
            "f", "let the agent fix it", q.Send(words.FIX_THE_COMMIT, f"fix-{turn.id}", session=session)
        )
        return Decision(
            f"{turn.id}-{len(turn.operations)}-commit", "It is not committed.", (retry, undo, fix)
        )
    return None


def _approval(session: str, pending: Pending, client: ClientKind) -> Decision:
    allow = q.AnswerApproval(True, pending.id, together=True, session=session)
    deny = replace(allow, allow=False)
    why = Decision(f"{pending.id}-note", "Tell the model why.", typed=lambda note: replace(deny, note=note))
    lasting = (
        Choice(str(number), words.SCOPE_LABELS[scope].format(label), replace(allow, scope=scope))
        for number, (scope, label) in enumerate(pending.offers.items(), 1)
        if scope != "unasked" or client not in REMOTE_CLIENTS
    )
    choices = Choice("y", "allow", allow), Choice("n", "deny", deny), Choice("d", "deny with a note", why)
    about = f"{words.network_suffix(pending)} {words.subject(pending)}".lstrip()
    return Decision(pending.id, words.question(pending), (*choices, *lasting), about=about)


def _numbered(options: list[str], answer: Callable[[str], q.Request[Any]]) -> tuple[Choice, ...]:
    keys = "yn" if options == ["yes", "no"] else "1234567890"
    return tuple(Choice(key, option, answer(option)) for key, option in zip(keys, options, strict=False))


def query(command: q.RunCommand, asked: Query) -> Decision:
    def answer(text: str) -> q.RunCommand:
        return replace(command, answers={**(command.answers or {}), asked.id: text})

    if 0 < len(asked.options) <= 10:
        return Decision(asked.id, asked.text, _numbered(asked.options, answer))
    return Decision(asked.id, asked.text, (), answer, asked.secret, tuple(asked.options))


def trust(shown: TrustView) -> Decision:
    yes = Choice("y", "trust them", q.Trust(shown.project, shown.digest))
    choices = (yes, Choice("n", "not now", None))
    return Decision(shown.digest, "Trust these settings?", choices, about="\n".join(shown.settings))


def preparation(session: str, known: Preparation) -> Decision:
    def prepare(install: str | None, copy_env: bool) -> q.Prepare:
        return q.Prepare(install, copy_env, session=session)

    choices = [Choice("y", f"run `{known.install}`", prepare(known.install, False))] if known.install else []
    if known.env_files:
        prefix = "that, and " if known.install else ""
        label = f"{prefix}c{words.copy_env(known)[1:]}"
        choices.append(Choice("e", label, prepare(known.install, True)))
    choices.append(Choice("n", "no, thanks", prepare(None, False)))
    # The id names all that is offered, so that an old button cannot run another command.
    offered = hashlib.sha256(repr((known.install, known.env_files)).encode()).hexdigest()[:12]
    name = f"{session}-prepare-{offered}"
    return Decision(name, "Get this worktree ready to run the tests?", tuple(choices))
