"""Follows the session of each bound chat, and puts its news in the outbox."""

import asyncio
import contextlib
from typing import NoReturn

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.telegram import Binding, Chat, Place
from ui.telegram import clock, formatting
from ui.telegram.bot_state import SERVICE_GONE, BotState, await_shutdown
from ui.telegram.notifications import Notifier

OUTBOX_LIMIT = 30


async def watch_all(state: BotState) -> NoReturn:
    watched: dict[Place, tuple[Binding, asyncio.Task[None]]] = {}

    def watched_binding(chat: Chat) -> Binding | None:
        return watched[chat.place][0] if chat.place in watched else None

    def outdated() -> list[Chat]:
        return [chat for chat in state.ledger.chats if chat.binding is not watched_binding(chat)]

    async with asyncio.TaskGroup() as group:
        while True:
            await state.changes.until(outdated)
            for chat in outdated():
                if chat.place in watched:
                    watched.pop(chat.place)[1].cancel()
                if chat.binding:
                    watched[chat.place] = chat.binding, group.create_task(_watch(state, chat, chat.binding))
                else:
                    state.statuses[chat.place] = None
            state.changes.announce()


async def _watch(state: BotState, chat: Chat, binding: Binding) -> None:
    pauses = clock.backing_off()
    while chat.binding is binding:
        try:
            await _follow(state, chat, binding)
        except Refusal as refusal:
            if refusal.code in SERVICE_GONE:
                await await_shutdown()
            if chat.binding is binding and refusal.message != binding.trouble:
                binding.trouble = said = refusal.message
                if refusal.code == Code.NO_SUCH_SESSION:
                    chat.binding = None
                    said = f"The session {binding.session} is gone. Send /sessions or /new."
                state.post(formatting.text_messages(chat.place, said))
                await state.save()
            await clock.pause(next(pauses))


async def _follow(state: BotState, chat: Chat, binding: Binding) -> None:
    def has_room() -> bool:
        return sum(outgoing.place.chat == chat.place.chat for outgoing in state.ledger.outbox) < OUTBOX_LIMIT

    notifier = None
    request = q.Follow(binding.session, last_turns=1, from_turn=binding.first_turn)
    async with contextlib.aclosing(state.link.stream(request)) as updates:
        async for update in updates:
            await state.changes.until(has_room)  # The journal holds the rest.
            if chat.binding is not binding:
                return
            notifier = notifier or Notifier(chat.place, binding, update)
            awaited = binding.awaited
            news = notifier.take(update)
            state.post(news)
            state.statuses[chat.place] = notifier.status
            if news or awaited != binding.awaited:
                await state.save()
            state.changes.announce()
