"""Works out what a chat has not yet been told. The binding records what was sent, so nothing repeats."""

import dataclasses
from collections.abc import Iterator

from protocol import conflicts
from protocol.records import Conflict
from protocol.states import OPEN_TURN_STATES, OPERATION_MOVES, OperationState, TurnState
from protocol.telegram import Binding, Button, OutgoingMessage, Place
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
    """The number of the first turn that can still change. The latest always can: it may get a report."""
    changing = (turn for turn in turns if turn.state in OPEN_TURN_STATES or turn.waits_for_person)
    return min(map(number, [*changing, *turns[-1:]]), default=1)


@dataclasses.dataclass(frozen=True)
class Status:
    """What the progress message should show."""

    turn: str
    text: str
    buttons: tuple[Button, ...]


class Notifier:
    def __init__(self, place: Place, binding: Binding, first: Update) -> None:
        self._place = place
        self._binding = binding
        self._session = first.session
        self._conflict = decisions.ConflictWatch()
        self._turns: list[TurnView] = []
        self._actions: dict[str, Action] = {}

    def take(self, update: Update) -> list[OutgoingMessage]:
        binding = self._binding
        before = self._session
        self._session = update.session
        known = {turn.id: turn for turn in (*self._turns, *update.turns)}
        self._turns = [turn for turn in known.values() if number(turn) >= binding.first_turn]
        followed = {turn.id for turn in self._turns}
        steps = (*self._actions.values(), *update.steps)
        self._actions = {
            step.id: step for step in steps if isinstance(step, Action) and step.turn in followed
        }

        told = [outgoing for turn in self._turns for outgoing in self._turn_messages(turn)]
        told += [*self._trouble(), *self._awaited()]
        if self._conflict.has_ended(update.session):
            told += formatting.text_messages(self._place, words.CONFLICT_OVER)
        if before.installing is not None and update.session.installing is None:
            told += formatting.text_messages(self._place, "\n".join(update.session.notes))
        binding.first_turn = max(binding.first_turn, first_unsettled(self._turns))
        binding.told = {turn: keys for turn, keys in binding.told.items() if turn in followed}
        return told

    @property
    def status(self) -> Status | None:
        turn = decisions.current_turn(self._turns)
        if turn is None:
            return None
        doing = "Working" if turn.state is TurnState.RUNNING else words.state(turn.state).capitalize()
        actions = [action for action in self._actions.values() if action.turn == turn.id]
        workflow = self._session.running_workflow
        lines = (
            f"{doing}: {words.shortened(turn.label or turn.prompt, 80)}",
            words.workflow(workflow) if workflow else "",
            words.shortened(turn.reason or turn.progress or "", 300),
            f"… {words.count(len(actions) - ACTIONS_SHOWN, 'earlier call')}"
            if len(actions) > ACTIONS_SHOWN
            else "",
            *map(_action, actions[-ACTIONS_SHOWN:]),
        )
        stop = offers.buttons(self._session.id, [offers.stop(self._session.id, turn.id)])
        return Status(turn.id, "\n".join(filter(None, lines)), tuple(stop))

    def _is_new(self, turn: TurnView, key: str) -> bool:
        told = self._binding.told.setdefault(turn.id, [])
        if key in told:
            return False
        told.append(key)
        return True

    def _turn_messages(self, turn: TurnView) -> Iterator[OutgoingMessage]:
        tries = sum(operation.kind == "commit" for operation in turn.operations)
        if turn.state not in OPEN_TURN_STATES and self._is_new(turn, f"{turn.state} {tries}"):
            said = self._answer(turn) if self._is_new(turn, "answer") else []
            # What an uncommitted turn offers comes with the question about it.
            offered = () if turn.waits_for_person else offers.after(self._session, turn)
            outcome = _outcome(turn)
            yield from formatting.text_messages(
                self._place, text.paragraphs(said, outcome), offers.buttons(self._session.id, offered)
            )
        for note in turn.asides:
            if note.voice in ("report", "round") and self._is_new(turn, note.id):
                yield from formatting.text_messages(self._place, markdown.styled(note.text))

    def _answer(self, turn: TurnView) -> Text:
        if turn.kind != "command":
            return markdown.styled(turn.answer or "")
        own = (action for action in self._actions.values() if action.turn == turn.id)
        return text.paragraphs(*(text.block(words.output(action)) or _action(action) for action in own))

    def _trouble(self) -> Iterator[OutgoingMessage]:
        session = self._session
        reason = session.reason if session.stalled or session.state == "read_only" else None
        if reason != self._binding.trouble:
            self._binding.trouble = reason
            yield from formatting.text_messages(self._place, reason or "")

    def _awaited(self) -> Iterator[OutgoingMessage]:
        session = self._session
        decision = offers.awaited(self._session, self._turns)
        taking = offers.control(session, self._turns)
        role = "watched" if taking else "asked"
        key = f"{decision.id} {role}" if decision else None
        if key == self._binding.awaited:
            return
        self._binding.awaited = key
        if decision:
            turn = decisions.current_turn(self._turns)
            if turn and turn.pending and len(words.preview(turn.pending)) > formatting.INLINE_DIFF_CHARACTERS:
                yield from formatting.diff(self._place, words.reveal(words.preview(turn.pending)))
            last = f"The {session.controller} controls this turn." if taking else _how_to_answer(decision)
            question = _question(decision, turn, session)
            if decision.about and _fills_a_screen(question):
                yield from formatting.text_messages(self._place, question)
                recap = text.block(words.recap(decision.about))
                question = text.paragraphs(text.bold(decision.question), recap, gap="\n")
            said = text.paragraphs(question, last)
            yield from formatting.text_messages(
                self._place, said, offers.buttons(session.id, [taking or decision])
            )


def _fills_a_screen(said: Text) -> bool:
    """Whether the text is so long that a phone would show the buttons without its start."""
    lines = text.unstyled(said).split("\n")
    return sum(1 + len(line) // PHONE_COLUMNS for line in lines) > PHONE_ROWS


def _action(action: Action) -> str:
    if action.state is OperationState.SUCCEEDED:
        icon = "✓"
    elif action.state in OPERATION_MOVES:
        icon = "›"
    else:
        icon = "✗"
    return f"{icon} {action.verb} {words.shortened(action.summary, 80)}"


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
        long = [
            f"• {option}" for option in turn.question.options if len(option) > offers.LABEL_CHARACTERS // 2
        ]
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
    """Puts file names in code blocks, or Telegram would turn them into links or slash commands."""
    return text.paragraphs(
        text.bold(words.reveal_line(conflicts.headline(conflict))),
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
            words.reveal(words.SCOPE_LABELS[scope].capitalize().format(label))
            for scope, label in pending.offers.items()
            if len(label) > 30 and scope != "unasked"
        ),
        gap="\n",
    )


def _how_to_answer(decision: Decision) -> str:
    if decision.typed is None:
        return ""
    return "Or answer in words." if decision.choices else words.TYPE_THE_ANSWER
