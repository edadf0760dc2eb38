"""Sends one chat's messages, in order and about one a second.

A message leaves the outbox only after Telegram has taken it. Progress waits until the outbox is empty, and
only its latest state is sent.
"""

import asyncio
import contextlib
import functools
import logging
import posixpath
from collections.abc import Awaitable, Callable
from typing import NoReturn

from msgspec.structs import replace
from telegram import error

from protocol import requests as q
from protocol.errors import Refusal
from protocol.telegram import Chat, Document, OutgoingMessage, Place, Progress, Span
from ui import words
from ui.decisions import ARMING_SECONDS
from ui.telegram import clock, formatting, text
from ui.telegram.bot_state import BotState
from ui.telegram.notifications import Status

GAP_SECONDS = 1
EDIT_GAP_SECONDS = 3
Job = Callable[[], Awaitable[None]]
log = logging.getLogger(__name__)


async def deliver_all(state: BotState, sending: asyncio.Lock) -> NoReturn:
    """Runs a sender for each chat. `sending` is held until a sent message has left the outbox."""
    served: set[int] = set()
    async with asyncio.TaskGroup() as group:
        while True:
            for chat in state.allowed - served:
                served.add(chat)
                group.create_task(Sender(state, chat, sending).run())
            await state.changes.until(lambda: state.allowed - served)


class Sender:
    def __init__(self, state: BotState, chat: int, sending: asyncio.Lock) -> None:
        self._state = state
        self._api = state.api
        self._chat = chat
        self._sending = sending
        self._shown: dict[Place, Status] = {}
        self._edited_at = -float(EDIT_GAP_SECONDS)

    async def run(self) -> NoReturn:
        subject = f"chat {self._chat}"
        pauses = clock.backing_off()
        while True:
            await self._state.changes.until(lambda: self._urgent() or self._edit())
            # The chat stays as it is after a tap, or a double tap would land on the next message's button.
            await clock.pause(self._state.pressed_at + ARMING_SECONDS - clock.now())
            is_time = clock.now() - self._edited_at >= EDIT_GAP_SECONDS
            job = self._urgent() or (self._edit() if is_time else None)
            if job:
                try:
                    async with self._sending:
                        await job()
                except error.TelegramError as failure:
                    await self._api.wait_out(subject, failure, pauses)
                    if self._urgent() or self._edit():
                        continue
                pauses = clock.backing_off()
                await self._state.pipe.report(subject, None)
            await clock.pause(GAP_SECONDS)

    def _chats(self) -> list[tuple[Chat, Status | None]]:
        state = self._state
        own = (chat for chat in state.ledger.chats if chat.place.chat == self._chat)
        return [
            (chat, state.statuses.get(chat.place) if chat.binding else None)
            for chat in own
            if chat.place in state.statuses or not chat.binding
        ]

    def _urgent(self) -> Job | None:
        for outgoing in self._state.ledger.outbox:
            if outgoing.place.chat == self._chat:
                return functools.partial(self._deliver, outgoing)
        for chat, status in self._chats():
            if chat.progress and chat.progress.turn != (status and status.turn):
                return functools.partial(self._end_progress, chat, chat.progress)
            if status and not chat.progress:
                return functools.partial(self._begin_progress, chat, status)
        for used in self._state.used_buttons:
            if used[0] == self._chat:
                return functools.partial(self._remove_buttons, used)
        return None

    def _edit(self) -> Job | None:
        for chat, status in self._chats():
            if status and chat.progress and status != self._shown.get(chat.place):
                return functools.partial(self._edit_progress, chat.place, chat.progress, status)
        return None

    async def _deliver(self, outgoing: OutgoingMessage) -> None:
        instead: list[OutgoingMessage] = []
        try:
            if outgoing.document:
                await self._send_document(outgoing.place, outgoing.document)
            else:
                await self._api.send(outgoing.place, outgoing.spans, outgoing.buttons)
        except Refusal as refusal:
            instead = formatting.text_messages(outgoing.place, refusal.message)
        except error.BadRequest as failure:
            instead = self._fallback(outgoing, failure)
        outbox = self._state.ledger.outbox
        position = outbox.index(outgoing)
        outbox[position : position + 1] = instead
        await self._state.save()

    async def _send_document(self, place: Place, document: Document) -> None:
        content = document.text.encode()
        if document.session:
            content = await self._state.ask(q.FetchFile(document.session, document.name))
        if content:
            await self._api.send_file(place, posixpath.basename(document.name), content)
        else:  # Telegram takes no empty file.
            await self._api.send(place, text.plain(f"{words.shortened(document.name, 200)} is empty."), ())

    def _fallback(self, outgoing: OutgoingMessage, failure: error.BadRequest) -> list[OutgoingMessage]:
        """What to send in place of a refused message. Each fallback is plainer, so the retries end."""
        if outgoing.place.topic and "thread not found" in failure.message.lower():
            self._state.chat(outgoing.place).binding = None
            return [replace(outgoing, place=Place(outgoing.place.chat), buttons=())]
        if any(span.styles for span in outgoing.spans):
            return [replace(outgoing, spans=(Span(text.unstyled(outgoing.spans)),))]
        problem = f"A message was not delivered. {self._api.explained(failure)}"
        log.warning("%s", problem)
        notices = [] if outgoing.reports_a_failure else formatting.text_messages(outgoing.place, problem)
        return [replace(notice, reports_a_failure=True) for notice in notices]

    async def _begin_progress(self, chat: Chat, status: Status) -> None:
        try:
            message = await self._api.send_quietly(chat.place, status.text, status.buttons)
        except error.BadRequest:
            message = 0  # The turn has no progress message. Sending its answer will report the fault.
        chat.progress = Progress(status.turn, message)
        self._shown[chat.place] = status
        self._edited_at = clock.now()
        await self._state.save()

    async def _edit_progress(self, place: Place, progress: Progress, status: Status) -> None:
        with contextlib.suppress(error.BadRequest):  # It says that already, or the user has deleted it.
            await self._api.edit(self._chat, progress.message, status.text, status.buttons)
        self._shown[place] = status
        self._edited_at = clock.now()

    async def _end_progress(self, chat: Chat, progress: Progress) -> None:
        with contextlib.suppress(error.BadRequest):
            await self._api.bot.delete_message(self._chat, progress.message)
        chat.progress = None
        await self._state.save()

    async def _remove_buttons(self, used: tuple[int, int]) -> None:
        with contextlib.suppress(error.BadRequest):
            await self._api.bot.edit_message_reply_markup(*used)
        self._state.used_buttons.remove(used)
