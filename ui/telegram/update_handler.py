"""One update from an allowed user: the requests that it makes, and the replies that it gets."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.telegram import Asking, Binding, Button, InProgressUpdate, Place
from protocol.views import CommandResult, Restored, SessionView, TrustView, TurnView
from ui import decisions, words
from ui.decisions import Decision
from ui.telegram import buttons as offers
from ui.telegram import formatting, markdown, notifications, text
from ui.telegram.bot_state import BotState
from ui.telegram.text import Text

RECENT_TURNS = 20
OPTIONS_LISTED = 100
WAITING_DOCUMENTS_LIMIT = 12 * MIB
# Each names what it is about, so a second one does nothing.
_REPEATABLE = (q.AnswerApproval, q.TakeControl, q.Trust, q.Undo)


class UpdateHandler:
    def __init__(self, state: BotState, place: Place, update: int) -> None:
        self.state = state
        self.chat = state.chat(place)
        self.update = update

    @property
    def binding(self) -> Binding:
        if self.chat.binding is None:
            raise Refusal(Code.NO_SUCH_SESSION, "This chat has no session. Send /sessions or /new.")
        return self.chat.binding

    @property
    def session(self) -> str:
        return self.binding.session

    def say(self, said: Text | str, buttons: Sequence[Button] = ()) -> None:
        self.state.post(formatting.text_messages(self.chat.place, said, buttons))

    def offer(self, said: Text | str, *offered: Decision | None) -> None:
        self.say(said, offers.buttons(self.session, offered))

    async def read_session(self) -> tuple[SessionView, list[TurnView]]:
        now = await self.state.ask(q.Follow(self.session, 1, self.binding.first_turn))
        return now.session, now.turns

    async def begin(self, *, is_prompt: bool = False) -> None:
        """Records that work on this update has begun, so that it is not taken for a new one after a crash."""
        self.state.ledger.begun = InProgressUpdate(self.update, is_prompt)
        await self.state.save()

    async def report_refusal(self, refusal: Refusal) -> None:
        if refusal.code == Code.NOT_IN_CONTROL:
            session, turns = await self.read_session()
            said = (
                f"The {session.controller or 'other client'} controls this turn. Take control, and try again."
            )
            self.offer(said, offers.control(session, turns))
        else:
            self.say(words.with_advice(refusal, {Code.NO_SUCH_SESSION: "List them with /sessions."}))

    async def perform(self, request: q.Request[Any], *, typed: bool = False) -> None:
        """Sends a request and replies. A `typed` answer is never repeated: it would be taken for a prompt."""
        if isinstance(request, q.RunCommand):
            self.binding.asking = None
        if typed or not isinstance(request, _REPEATABLE):
            await self.begin()
        try:
            answer = await self.state.ask(request)
        except Refusal as refusal:
            if not (isinstance(request, q.Undo) and refusal.code == Code.CONFLICT and request.turn):
                raise
            again = offers.redo if isinstance(request, q.Redo) else offers.undo
            return self.offer(refusal.message, again(self.session, request.turn, the_rest=True))
        match answer:
            case CommandResult() if isinstance(request, q.RunCommand):
                await self._show(request, answer)
            case Restored():
                reverse = offers.undo if isinstance(request, q.Redo) else offers.redo
                self.offer("\n".join(answer.notes), reverse(self.session, answer.turn))
            case TrustView():
                self.say("The project's settings are trusted.")
            case SessionView() if isinstance(request, q.WorktreeChange):
                self.say("Installing." if answer.installing is not None else "\n".join(answer.notes))

    async def _show(self, request: q.RunCommand, done: CommandResult) -> None:
        if done.diff:
            self.say(done.heading or "")
            self._send_diff(done.diff, is_asked_about=bool(done.query))
        elif done.table:
            rows = (" · ".join(filter(None, row)) for row in done.table.rows)
            self.say(text.paragraphs(text.bold(done.heading or ""), *rows, gap="\n"))
        else:
            self.say(markdown.styled(done.text) if done.markdown else done.text)
        if done.draft:  # In a message of its own, so that it can be copied whole.
            self.say(words.HANDED_BACK)
            self.say(done.draft)
        if done.query:
            asking = Asking(request.line, request.answers or {}, done.query, self.update)
            self.binding.asking = asking
            asked = offers.query(self.session, asking)
            listed = "\n".join(asking.query.options[:OPTIONS_LISTED])
            self.offer(
                text.paragraphs(asked.question, *([] if asked.choices else [listed, words.TYPE_THE_ANSWER])),
                asked,
            )
        if done.gesture == "exit":
            self.detach()
        elif done.session and done.session != self.session:
            await self.attach(done.session)

    def _send_diff(self, diff: str, *, is_asked_about: bool) -> None:
        waiting = (outgoing.document.text for outgoing in self.state.ledger.outbox if outgoing.document)
        if sum(len(content.encode()) for content in (diff, *waiting)) > WAITING_DOCUMENTS_LIMIT:
            raise Refusal(Code.TOO_LARGE, "Earlier files are still to be sent. Ask again once they are here.")
        self.state.post(formatting.diff(self.chat.place, words.reveal(diff) if is_asked_about else diff))

    async def attach(self, name: str) -> None:
        """Binds the chat to a session. Its latest turn is sent again, to show where things stand."""
        now = await self.state.ask(q.Follow(name, RECENT_TURNS))
        session = now.session
        offered = await self.first_offers(now.session.id)
        if not self.chat.binding or self.session != session.id:
            self.chat.binding = Binding(session.id, notifications.first_unsettled(now.turns))
            self.state.statuses.pop(self.chat.place, None)
        facts = f"{PurePath(session.project).name} · {session.id} · {words.state(session.state)}"
        self.say(text.paragraphs([*text.plain("Attached to "), *text.bold(session.title)], facts, gap="\n"))
        for said, decision in offered:
            self.offer(text.paragraphs(said, text.bold(decision.question)), decision)

    def detach(self) -> None:
        self.say(f"Detached from {self.session}, which stays as it is.")
        self.chat.binding = None
        self.chat.uploads = []

    async def first_offers(self, session: str) -> list[tuple[Text, Decision]]:
        offered = []
        try:
            if untrusted := (await self.state.ask(q.GetSettings(session))).untrusted:
                settings = text.block(words.reveal("\n".join(untrusted.settings)))
                said = text.paragraphs("This project has settings of its own:", settings, gap="\n")
                offered.append((said, decisions.trust(untrusted)))
            known = await self.state.ask(q.GetPreparation(session))
            if known.offered:
                copying = words.reveal(words.copy_env(known)) if known.env_files else ""
                said = text.paragraphs(words.PREPARATION, text.block(known.install or ""), copying)
                offered.append((said, decisions.preparation(session, known)))
        except Refusal:
            pass  # The first prompt is refused with the same reason.
        return offered
