"""Sends one chat's messages, in order and about one a second.

A letter leaves the outbox only after Telegram has taken it. Progress waits for the letters, and only its
latest state is ever sent.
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
from protocol.telegram import Chat, Document, Letter, Place, Progress, Span
from ui import words
from ui.decisions import ARMING_SECONDS
from ui.telegram import clock, formatting, text
from ui.telegram.bot_state import BotState
from ui.telegram.notifications import Status

GAP_SECONDS = 1
EDIT_GAP_SECONDS = 3
Errand = Callable[[], Awaitable[None]]
log = logging.getLogger(__name__)


async def deliver_all(station: BotState, sending: asyncio.Lock) -> NoReturn:
    """`sending` is held from a message's start until it is struck off."""
    served: set[int] = set()
    async with asyncio.TaskGroup() as group:
        while True:
            for chat in station.allowed - served:
                served.add(chat)
                group.create_task(Sender(station, chat, sending).run())
            await station.changes.until(lambda: station.allowed - served)


class Sender:
    def __init__(self, station: BotState, chat: int, sending: asyncio.Lock) -> None:
        self._station = station
        self._api = station.api
        self._chat = chat
        self._sending = sending
        self._shown: dict[Place, Status] = {}
        self._edited_at = -float(EDIT_GAP_SECONDS)

    async def run(self) -> NoReturn:
        subject = f"chat {self._chat}"
        pauses = clock.backing_off()
        while True:
            await self._station.changes.until(lambda: self._urgent() or self._edit())
            # The chat stays as it is after a tap, or a double tap would land on the next message's button.
            await clock.pause(self._station.pressed_at + ARMING_SECONDS - clock.now())
            is_time = clock.now() - self._edited_at >= EDIT_GAP_SECONDS
            if errand := self._urgent() or (self._edit() if is_time else None):
                try:
                    async with self._sending:
                        await errand()
                except error.TelegramError as failure:
                    await self._api.wait_out(subject, failure, pauses)
                    if self._urgent() or self._edit():
                        continue
                pauses = clock.backing_off()
                await self._station.pipe.report(subject, None)
            await clock.pause(GAP_SECONDS)

    def _chats(self) -> list[tuple[Chat, Status | None]]:
        station = self._station
        own = (chat for chat in station.ledger.chats if chat.place.chat == self._chat)
        return [
            (chat, station.statuses.get(chat.place) if chat.binding else None)
            for chat in own
            if chat.place in station.statuses or not chat.binding
        ]

    def _urgent(self) -> Errand | None:
        if letter := next(
            (each for each in self._station.ledger.outbox if each.place.chat == self._chat), None
        ):
            return functools.partial(self._deliver, letter)
        for chat, status in self._chats():
            if chat.progress and chat.progress.turn != (status and status.turn):
                return functools.partial(self._end_progress, chat, chat.progress)
            if status and not chat.progress:
                return functools.partial(self._begin_progress, chat, status)
        used = next((each for each in self._station.used_buttons if each[0] == self._chat), None)
        return functools.partial(self._remove_buttons, used) if used else None

    def _edit(self) -> Errand | None:
        for chat, status in self._chats():
            if status and chat.progress and status != self._shown.get(chat.place):
                return functools.partial(self._edit_progress, chat.place, chat.progress, status)
        return None

    async def _deliver(self, letter: Letter) -> None:
        instead: list[Letter] = []
        try:
            if letter.document:
                await self._send_document(letter.place, letter.document)
            else:
                await self._api.send(letter.place, letter.spans, letter.buttons)
        except Refusal as refusal:
            instead = formatting.saying(letter.place, refusal.message)
        except error.BadRequest as failure:
            instead = self._second_best(letter, failure)
        outbox = self._station.ledger.outbox
        position = outbox.index(letter)
        outbox[position : position + 1] = instead
        await self._station.keep()

    async def _send_document(self, place: Place, document: Document) -> None:
        content = document.text.encode()
        if document.session:
            content = await self._station.ask(q.FetchFile(document.session, document.name))
        if content:
            await self._api.send_file(place, posixpath.basename(document.name), content)
        else:  # Telegram takes no empty file.
            await self._api.send(place, text.plain(f"{words.shortened(document.name, 200)} is empty."), ())

    def _second_best(self, letter: Letter, failure: error.BadRequest) -> list[Letter]:
        """Each is plainer than the last, so this comes to an end."""
        if letter.place.topic and "thread not found" in failure.message.lower():
            self._station.chat(letter.place).binding = None
            return [replace(letter, place=Place(letter.place.chat), buttons=())]
        if any(span.styles for span in letter.spans):
            return [replace(letter, spans=(Span(text.unstyled(letter.spans)),))]
        problem = f"A message was not delivered. {self._api.explained(failure)}"
        log.warning("%s", problem)
        is_apology = text.unstyled(letter.spans).startswith(problem.partition(".")[0])
        return [] if is_apology else formatting.saying(letter.place, problem)

    async def _begin_progress(self, chat: Chat, status: Status) -> None:
        try:
            message = await self._api.send_quietly(chat.place, status.text, status.buttons)
        except error.BadRequest:
            message = 0  # The turn goes without. Its answer will meet whatever is wrong.
        chat.progress = Progress(status.turn, message)
        self._shown[chat.place] = status
        self._edited_at = clock.now()
        await self._station.keep()

    async def _edit_progress(self, place: Place, progress: Progress, status: Status) -> None:
        with contextlib.suppress(error.BadRequest):  # It says that already, or the user has deleted it.
            await self._api.edit(self._chat, progress.message, status.text, status.buttons)
        self._shown[place] = status
        self._edited_at = clock.now()

    async def _end_progress(self, chat: Chat, progress: Progress) -> None:
        with contextlib.suppress(error.BadRequest):
            await self._api.bot.delete_message(self._chat, progress.message)
        chat.progress = None
        await self._station.keep()

    async def _remove_buttons(self, used: tuple[int, int]) -> None:
        with contextlib.suppress(error.BadRequest):
            await self._api.bot.edit_message_reply_markup(*used)
        self._station.used_buttons.remove(used)
