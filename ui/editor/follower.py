"""Keeps an editor's view of one session current, whoever changes it and through restarts of the service."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from acp import schema as s
from acp.interfaces import Client as Editor

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.states import OPEN_TURN_STATES
from protocol.views import SessionView, TurnView, Update
from ui import process_words
from ui.editor import markup, service
from ui.editor.transcript import Shown, Transcript, message
from ui.link import Supervisor
from ui.waiting import Changes

LAST_TURNS = 5
ALL_TURNS = 2**31
RECONNECT_SECONDS = 0.3
_CLOSED = Refusal(Code.CONFLICT, "The editor has opened this session anew.")


class Follower:
    def __init__(self, link: Supervisor, editor: Editor, name: str, session: SessionView) -> None:
        self.link = link
        self.editor = editor
        self.name = name
        """What the editor calls the session, which may be the start of its id."""
        self.session = session
        self.turns: list[TurnView] = []
        self.transcript = Transcript()
        self.changes = Changes()
        self.echoes = True
        """False while the user's words come from this editor, which shows them itself."""
        self.failure: Refusal | None = None
        self.answered_at = float("-inf")
        """When the user last answered a permission request, by the monotonic clock."""
        self._is_behind = True
        self._taking = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None

    async def show(self, *updates: Shown) -> None:
        for update in updates:
            if self.echoes or not isinstance(update, s.UserMessageChunk):
                await self.editor.session_update(self.name, update)

    async def say(self, text: str) -> None:
        if text:
            await self.show(message(markup.plain(text)))

    async def skip_history(self) -> None:
        self.transcript.skip(await self.link.ask(q.Follow(self.session.id, ALL_TURNS)))

    async def catch_up(self) -> None:
        """Returns once the editor has been shown everything that has happened so far."""
        async with self._taking:
            if self.failure is _CLOSED:
                raise _CLOSED
            self._stop_following()
            self.failure = None
            self._is_behind = True
            self._following = asyncio.create_task(self._follow())
        await self.changes.until(lambda: not self._is_behind or self.failure)
        if self.failure:
            raise self.failure

    def close(self) -> None:
        self._stop_following()
        self._fail(_CLOSED)

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        was_stopped = False
        while True:
            try:
                async with contextlib.aclosing(self._updates()) as updates:
                    async for update in updates:
                        async with self._taking:
                            await self._take(update)
                        was_stopped = False
            except ConnectionError:  # The editor has gone, and this process is about to end.
                return None
            except Refusal as refusal:
                if refusal.code == Code.SERVICE_STOPPED:
                    was_stopped = True
                    await self.say(refusal.message if self.session.controller else "")
                elif refusal.code != Code.SERVICE_UNAVAILABLE:
                    return self._fail(refusal)
            await asyncio.sleep(RECONNECT_SECONDS)
            try:
                if not was_stopped:  # Restart after a crash, but not after a deliberate stop.
                    await service.start(self.link)
            except Refusal as refusal:
                return self._fail(refusal)

    def _fail(self, refusal: Refusal) -> None:
        self.failure = refusal
        self.changes.announce()

    async def _updates(self) -> AsyncGenerator[Update, None]:
        """Streams the last few turns, or all of them if that would leave out an unseen or unfinished one."""
        turns = list(self.transcript.turns.values())
        finished = next((n for n, turn in enumerate(turns) if turn.state in OPEN_TURN_STATES), len(turns))
        for count in (len(turns) - finished + LAST_TURNS, ALL_TURNS):
            async with contextlib.aclosing(self.link.stream(q.Follow(self.session.id, count))) as updates:
                async for update in updates:
                    if update.earlier_turns > finished:
                        break
                    yield update

    async def _take(self, update: Update) -> None:
        await self.show(*self.transcript.take(update))
        for line in process_words.news(self.session.processes, update.session.processes):
            await self.say(line)
        if self._is_behind or update.session.usage != self.session.usage:
            await self._show_usage(update.session)
        # These are set last, so that they never run ahead of what the editor has been shown.
        self.session = update.session
        self.turns = list(self.transcript.turns.values())
        self._is_behind = False
        self.changes.announce()

    async def _show_usage(self, session: SessionView) -> None:
        with contextlib.suppress(Refusal):
            context = await self.link.ask(q.GetContext(session.id))
            usd = session.usage.cost_usd
            if context.limit:
                cost = None if usd is None else s.Cost(amount=usd, currency="USD")
                await self.show(s.UsageUpdate(used=context.tokens, size=context.limit, cost=cost))
