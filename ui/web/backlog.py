"""Turns the supervisor's updates into the HTML that one open page has still to be sent."""

import hashlib
import math
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from protocol.states import ATTEMPT_MOVES, OPEN_TURN_STATES, TurnState
from protocol.views import Action, ProcessView, Remark, SessionView, Speech, TurnView, Update
from ui.decisions import current_turn, open_conflict
from ui.web.markdown import StreamingMarkdown
from ui.web.rendering import macro

_DETAIL_CHARACTERS = 300


class Fragment(NamedTuple):
    """HTML that replaces the element with the same id, or else is appended to `parent`."""

    html: str
    parent: str = ""
    after: int | None = None
    """If set, the HTML instead replaces all but this many of the parent's children."""


class News(msgspec.Struct):
    """The latest notification for a user who is not looking. Each new one has another `id`."""

    id: str
    kind: str
    headline: str
    detail: str = ""


class Frame(msgspec.Struct):
    fragments: list[Fragment]
    title: str
    busy: bool
    locked: bool
    news: News | None
    spent: int
    """The session's input tokens. When they change, the page fetches the context meter again."""
    order: list[str]
    """The turns, in the order in which they ran or will run."""
    question: str | None
    """The question that a text sent from the prompt box answers."""
    unread: bool
    files: str
    """It changes whenever the side panel's changes or files may have."""
    processes: bool
    """The background processes have changed."""


class Backlog:
    """Updates merged by id, so that a slow browser skips stale states instead of queueing them."""

    def __init__(self, first: Update) -> None:
        self._shown_session: SessionView | None = None
        self._shown_processes: list[ProcessView] | None = None
        self._turns: dict[str, TurnView] = {}
        self._changed_turns: dict[str, TurnView] = {}
        self._steps: dict[str, Speech | Action | Remark] = {}
        self._shown_turns: set[str] = set()
        self._growing: dict[str, StreamingMarkdown] = {}
        self.add(first)

    def add(self, update: Update) -> None:
        self._latest = update
        self._changed_turns |= {turn.id: turn for turn in update.turns}
        self._turns |= self._changed_turns
        self._steps |= {step.id: step for step in update.steps}

    def drain(self) -> Frame:
        session = self._latest.session
        turns = self._changed_turns
        steps = self._steps
        self._changed_turns = {}
        self._steps = {}
        watching = session.controller not in (None, "browser")
        is_history = self._shown_session is None
        fragments = []
        have_processes_changed = session.processes != self._shown_processes
        if have_processes_changed:
            self._shown_processes = session.processes
            fragments += [Fragment(macro("processes", part, session)) for part in ("running", "menu")]
        # A process's output alone must not have the turns drawn again.
        if self._shown_session is None or session != replace(
            self._shown_session, processes=session.processes
        ):
            # Their buttons depend on who is in control, and on which turn is the next to undo.
            shown = self._shown_session or session
            self._shown_session = session
            stale = {*turns, shown.undo, shown.redo, shown.latest, session.undo, session.redo, session.latest}
            stale |= {turn.id for turn in self._turns.values() if turn.waits_for_person or turn.choices}
            turns = {
                turn.id: turn
                for turn in self._turns.values()
                if turn.id in stale or turn.state in OPEN_TURN_STATES
            }
            fragments += [
                Fragment(macro("session", "heading", session)),
                Fragment(macro("session", "notices", session, watching)),
                Fragment(macro("merging", "conflict", open_conflict(session), session.worktree)),
                Fragment(macro("session", "earlier", self._latest.earlier_turns, len(self._turns))),
                Fragment(macro("session", "distant", session, self._turns)),
            ]
        unseen = (turn for turn in turns.values() if turn.id not in self._shown_turns)
        fragments += [Fragment(macro("steps", "turn", turn, session.id), "turns") for turn in unseen]
        for step in steps.values():
            fragments += self._step(step, session.id if is_history else None)
        fragments += [
            Fragment(macro("outcome", "outcome", session, turn, watching)) for turn in turns.values()
        ]
        self._shown_turns.update(turns)
        current = current_turn(self._turns.values())
        return Frame(
            fragments,
            session.title,
            busy=current is not None or session.running_workflow is not None,
            locked=watching or session.state == "read_only" or session.adoptable or session.subagent,
            news=_news(session, current or self._turns.get(session.latest or "")),
            spent=session.usage.input_tokens,
            order=[turn.id for turn in sorted(self._turns.values(), key=_place)],
            question=current.question.id if current and current.question and not watching else None,
            unread=session.unread,
            files=_files_stamp(session),
            processes=have_processes_changed,
        )

    def _step(self, step: Speech | Action | Remark, fetch_from: str | None) -> list[Fragment]:
        parent = f"steps-{step.turn}"
        if isinstance(step, Remark):
            return [
                Fragment(
                    macro("steps", "remark", step),
                    f"turn-{step.turn}" if step.voice in ("report", "round") else parent,
                )
            ]
        if isinstance(step, Action):
            turn = self._turns[step.turn]
            is_own = turn.kind == "command" and turn.prompt.startswith(("!", "/"))
            return [Fragment(macro("steps", "action", step, fetch_from, is_own), parent)]
        is_whole = step.state not in ATTEMPT_MOVES
        if is_whole and step.id not in self._growing:
            return [Fragment(macro("steps", "speech", step, False), parent)]
        growing = (
            self._growing.pop(step.id) if is_whole else self._growing.setdefault(step.id, StreamingMarkdown())
        )
        kept, html = growing.rest(step.text, is_whole)
        return [
            Fragment(macro("steps", "speech", step, True), parent),
            Fragment(html, f"text-{step.id}", kept),
        ]


def _place(turn: TurnView) -> tuple[float, int]:
    return turn.order or math.inf, int(turn.id.rpartition("-")[2])


def _files_stamp(session: SessionView) -> str:
    branch = (session.target, session.applied, session.cleaned, session.conflict, session.path)
    seen = (session.latest, session.state, session.undo, session.redo, session.notes, branch)
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def _news(session: SessionView, turn: TurnView | None) -> News | None:
    if open_conflict(session):
        why = session.reason or ""
        return News(f"{turn and turn.id} {why}", "waiting", "There is a conflict.", why[:_DETAIL_CHARACTERS])
    if session.waits_for_person:
        asked = turn and (turn.pending or turn.question)
        why = (turn and turn.reason) or session.reason or ""
        return News(asked.id if asked else why, "waiting", "It is your move.", why[:_DETAIL_CHARACTERS])
    if turn is None:
        return None
    if running := session.running_workflow:
        return News(running.line, "working", "The workflow is under way.")
    if turn.state in OPEN_TURN_STATES:
        return News(f"{turn.id} working", "working", "The turn is under way.")
    if turn.state is TurnState.COMPLETED:
        return News(
            f"{turn.id} ended", "done", "The turn has finished.", (turn.answer or "")[:_DETAIL_CHARACTERS]
        )
    return News(
        f"{turn.id} ended", "stopped", "The turn ended early.", (turn.reason or "")[:_DETAIL_CHARACTERS]
    )
