"""Follows the session of each bound chat, and puts its news in the outbox."""

import asyncio
import contextlib
from typing import NoReturn

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.telegram import Binding, Chat, Place
from ui.telegram import clock, formatting
from ui.telegram.bot_state import SERVICE_GONE, BotState, linger
from ui.telegram.notifications import Story

WAITING_LETTERS = 30


async def watch_all(station: BotState) -> NoReturn:
    watched: dict[Place, tuple[Binding, asyncio.Task[None]]] = {}

    def outdated() -> list[Chat]:
        return [c for c in station.ledger.chats if c.binding is not watched.get(c.place, (None,))[0]]

    async with asyncio.TaskGroup() as group:
        while True:
            await station.changes.until(outdated)
            for chat in outdated():
                if chat.place in watched:
                    watched.pop(chat.place)[1].cancel()
                if chat.binding:
                    watched[chat.place] = chat.binding, group.create_task(_watch(station, chat, chat.binding))
                else:
                    station.statuses[chat.place] = None
            station.changes.announce()


async def _watch(station: BotState, chat: Chat, binding: Binding) -> None:
    pauses = clock.backing_off()
    while chat.binding is binding:
        try:
            await _follow(station, chat, binding)
        except Refusal as refusal:
            if refusal.code in SERVICE_GONE:
                await linger()
            if chat.binding is binding and refusal.message != binding.trouble:
                binding.trouble = said = refusal.message
                if refusal.code == Code.NO_SUCH_SESSION:
                    chat.binding = None
                    said = f"The session {binding.session} is gone. Send /sessions or /new."
                station.post(formatting.saying(chat.place, said))
                await station.keep()
            await clock.pause(next(pauses))


async def _follow(station: BotState, chat: Chat, binding: Binding) -> None:
    def has_room() -> bool:
        return sum(letter.place.chat == chat.place.chat for letter in station.ledger.outbox) < WAITING_LETTERS

    story = None
    request = q.Follow(binding.session, last_turns=1, from_turn=binding.first_turn)
    async with contextlib.aclosing(station.link.stream(request)) as updates:
        async for update in updates:
            await station.changes.until(has_room)  # The journal holds the rest.
            if chat.binding is not binding:
                return
            story = story or Story(chat.place, binding, update)
            awaited = binding.awaited
            news = story.take(update)
            station.post(news)
            station.statuses[chat.place] = story.status
            if news or awaited != binding.awaited:
                await station.keep()
            station.changes.announce()
