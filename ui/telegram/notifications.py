"""What a chat has not yet been told of its session. The binding's marks make each thing news only once."""

import dataclasses
from collections.abc import Iterator

from protocol import conflicts
from protocol.records import Conflict
from protocol.states import OPEN_TURN_STATES, OPERATION_MOVES, OperationState, TurnState
from protocol.telegram import Binding, Button, Letter, Place
from protocol.views import Action, Pending, SessionView, TurnView, Update
from ui import decisions, words
from ui.decisions import Decision
from ui.telegram import buttons as offers
from ui.telegram import formatting, markdown, text
from ui.telegram.text import Text

FILES_LISTED = 15
ACTIONS_SHOWN = 3
PHONE_COLUMNS = 35
PHONE_ROWS = 20


def number(turn: TurnView) -> int:
    return int(turn.id.rpartition("-")[2])


def first_unsettled(turns: list[TurnView]) -> int:
    """The latest counts too, since a report can still be added to it."""
    changing = (turn for turn in turns if turn.state in OPEN_TURN_STATES or turn.waits_for_person)
    return min(map(number, [*changing, *turns[-1:]]), default=1)


@dataclasses.dataclass(frozen=True)
class Status:
    """The progress message, as it should be."""

    turn: str
    text: str
    buttons: tuple[Button, ...]


class Story:
    def __init__(self, place: Place, binding: Binding, first: Update) -> None:
        self._place = place
        self._binding = binding
        self._session = first.session
        self._conflict = decisions.ConflictWatch()
        self._turns: list[TurnView] = []
        self._actions: dict[str, Action] = {}

    def take(self, update: Update) -> list[Letter]:
        binding = self._binding
        before = self._session
        self._session = update.session
        known = {turn.id: turn for turn in (*self._turns, *update.turns)}
        self._turns = [turn for turn in known.values() if number(turn) >= binding.first_turn]
        followed = {turn.id for turn in self._turns}
        steps = (*self._actions.values(), *update.steps)
        self._actions = {
            each.id: each for each in steps if isinstance(each, Action) and each.turn in followed
        }

        told = [letter for turn in self._turns for letter in self._of_a_turn(turn)]
        told += [*self._trouble(), *self._awaited()]
        if self._conflict.has_ended(update.session):
            told += formatting.saying(self._place, words.CONFLICT_OVER)
        if before.installing is not None and update.session.installing is None:
            told += formatting.saying(self._place, "\n".join(update.session.notes))
        binding.first_turn = max(binding.first_turn, first_unsettled(self._turns))
        binding.told = {turn: marks for turn, marks in binding.told.items() if turn in followed}
        return told

    @property
    def status(self) -> Status | None:
        turn = next((t for t in self._turns if t.state in OPEN_TURN_STATES and not t.held), None)
        if turn is None:
            return None
        doing = "Working" if turn.state is TurnState.RUNNING else words.state(turn.state).capitalize()
        actions = [each for each in self._actions.values() if each.turn == turn.id]
        workflow = self._session.running_workflow
        lines = (
            f"{doing}: {words.shortened(turn.prompt, 80)}",
            words.workflow(workflow) if workflow else "",
            words.shortened(turn.reason or turn.progress or "", 300),
            f"… {words.count(len(actions) - ACTIONS_SHOWN, 'earlier call')}"
            if len(actions) > ACTIONS_SHOWN
            else "",
            *map(_action, actions[-ACTIONS_SHOWN:]),
        )
        stop = offers.buttons(self._session.id, [offers.stop(self._session.id, turn.id)])
        return Status(turn.id, "\n".join(filter(None, lines)), tuple(stop))

    def _is_new(self, turn: TurnView, mark: str) -> bool:
        marks = self._binding.told.setdefault(turn.id, [])
        if mark in marks:
            return False
        marks.append(mark)
        return True

    def _of_a_turn(self, turn: TurnView) -> Iterator[Letter]:
        tries = sum(each.kind == "commit" for each in turn.operations)
        if turn.state not in OPEN_TURN_STATES and self._is_new(turn, f"{turn.state} {tries}"):
            said = self._answer(turn) if self._is_new(turn, "answer") else []
            # What an uncommitted turn offers comes with the question about it.
            offered = () if turn.waits_for_person else offers.after(self._session, turn)
            outcome = _outcome(turn)
            yield from formatting.saying(
                self._place, text.paragraphs(said, outcome), offers.buttons(self._session.id, offered)
            )
        for aside in turn.asides:
            if aside.voice == "report" and self._is_new(turn, aside.id):
                yield from formatting.saying(self._place, markdown.styled(aside.text))

    def _answer(self, turn: TurnView) -> Text:
        if turn.kind != "command":
            return markdown.styled(turn.answer or "")
        own = (each for each in self._actions.values() if each.turn == turn.id)
        return text.paragraphs(*(text.block(words.output(each)) or _action(each) for each in own))

    def _trouble(self) -> Iterator[Letter]:
        session = self._session
        reason = session.reason if session.stalled or session.state == "read_only" else None
        if reason != self._binding.trouble:
            self._binding.trouble = reason
            yield from formatting.saying(self._place, reason or "")

    def _awaited(self) -> Iterator[Letter]:
        session = self._session
        decision = offers.awaited(self._session, self._turns)
        taking = offers.control(session, self._turns)
        mark = f"{decision.id} {'watched' if taking else 'asked'}" if decision else None
        if mark == self._binding.awaited:
            return
        self._binding.awaited = mark
        if decision:
            turn = next((t for t in self._turns if t.state in OPEN_TURN_STATES and not t.held), None)
            if turn and turn.pending and len(words.preview(turn.pending)) > formatting.INLINE_DIFF_CHARACTERS:
                yield from formatting.diff(self._place, words.reveal(words.preview(turn.pending)))
            last = f"The {session.controller} controls this turn." if taking else _how_to_answer(decision)
            question = _question(decision, turn, session)
            if decision.about and _fills_a_screen(question):
                yield from formatting.saying(self._place, question)
                recap = text.block(words.recap(decision.about))
                question = text.paragraphs(text.bold(decision.question), recap, gap="\n")
            said = text.paragraphs(question, last)
            yield from formatting.saying(self._place, said, offers.buttons(session.id, [taking or decision]))


def _fills_a_screen(said: Text) -> bool:
    """If so, a phone would show the buttons without the start of what they decide."""
    lines = text.unstyled(said).split("\n")
    return sum(1 + len(line) // PHONE_COLUMNS for line in lines) > PHONE_ROWS


def _action(action: Action) -> str:
    mark = (
        "✓" if action.state is OperationState.SUCCEEDED else "›" if action.state in OPERATION_MOVES else "✗"
    )
    return f"{mark} {action.verb} {words.shortened(action.summary, 80)}"


def _outcome(turn: TurnView) -> Text:
    if words.repeats_a_commit(turn):
        return []
    is_plain = turn.state is TurnState.COMPLETED and not turn.commit
    return text.paragraphs(
        [] if is_plain else text.bold(words.headline(turn)),
        text.block(_changed(turn)),
        *turn.notes,
        words.rerun_hint(turn),
        f"{words.usage(turn.usage, turn.known_usd)} · {turn.route.model}" if turn.attempts else "",
        gap="\n",
    )


def _changed(turn: TurnView) -> str:
    return words.reveal("\n".join(row.strip() for row in words.changed_files(turn, FILES_LISTED)))


def _question(decision: Decision, turn: TurnView | None, session: SessionView) -> Text:
    if conflict := decisions.open_conflict(session):
        return _conflict(session, conflict)
    if turn and turn.pending:
        return _approval(turn.pending)
    if turn and turn.question:
        # A button has room for little of an option.
        long = [f"• {each}" for each in turn.question.options if len(each) > offers.LABEL_CHARACTERS // 2]
        return text.paragraphs(turn.question.text, *long, gap="\n")
    if turn and turn.state is TurnState.NEEDS_ATTENTION:
        uncertain = (
            text.paragraphs(text.block(operation), evidence, gap="\n")
            for operation, evidence in words.uncertain(turn)
        )
        changed = text.block(_changed(turn))
        asked = text.bold(decision.question)
        return text.paragraphs(words.headline(turn), *uncertain, changed, *turn.notes, asked)
    return text.plain(decision.question or session.reason or "The session waits for you.")


def _conflict(session: SessionView, conflict: Conflict) -> Text:
    """Outside a block, Telegram would make a link or a command of a file's name."""
    return text.paragraphs(
        text.bold(words.name(conflicts.headline(conflict))),
        text.block("\n".join(words.conflict_files(conflict, FILES_LISTED))),
        text.block("\n".join(words.conflict_hints(session, conflict))),
        gap="\n",
    )


def _approval(pending: Pending) -> Text:
    is_short = len(words.preview(pending)) <= formatting.INLINE_DIFF_CHARACTERS
    return text.paragraphs(
        text.bold(words.question(pending)),
        text.block(words.subject(pending)),
        text.block(words.reveal(words.preview(pending)), "diff")
        if is_short
        else "The changes are in the file above.",
        "With the network." if pending.network else "",
        pending.risk or "",
        # A button could cut short what it would allow.
        *(
            words.reveal(words.LASTING[scope].capitalize().format(label))
            for scope, label in pending.offers.items()
            if len(label) > 30 and scope != "unasked"
        ),
        gap="\n",
    )


def _how_to_answer(decision: Decision) -> str:
    if decision.typed is None:
        return ""
    return "Or answer in words." if decision.choices else words.IN_WORDS
