"""A conversation as a stream of HTML fragments. The first event holds all of it, so reconnecting is free."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from aiohttp import web

from protocol.errors import Refusal
from protocol.requests import Follow
from protocol.states import OPEN_TURN_STATES
from protocol.views import Action, Remark, SessionView, Speech, TurnView, Update
from ui.web.rendering import macro
from ui.web.supervisor import SUPERVISOR

LAST_TURNS = 20


class Backlog:
    """Updates merged by id, so that a slow browser skips stale states instead of queueing them."""

    def __init__(self) -> None:
        self._latest: Update | None = None
        self._shown_session: SessionView | None = None
        self._turns: dict[str, TurnView] = {}
        self._changed_turns: dict[str, TurnView] = {}
        self._steps: dict[str, Speech | Action | Remark] = {}
        self._shown_turns: set[str] = set()

    def add(self, update: Update) -> None:
        self._latest = update
        self._changed_turns |= {turn.id: turn for turn in update.turns}
        self._turns |= self._changed_turns
        self._steps |= {step.id: step for step in update.steps}

    def drain(self) -> dict[str, Any]:
        assert self._latest
        session, turns, steps = self._latest.session, self._changed_turns, self._steps
        self._changed_turns, self._steps = {}, {}
        watching = session.controller not in (None, "browser")
        fragments = []
        if session != self._shown_session:
            # Their buttons depend on who is in control, and on which turn is the next to undo.
            shown, self._shown_session = self._shown_session or session, session
            stale = {*turns, shown.undo, shown.redo, session.undo, session.redo}
            turns = {i: t for i, t in self._turns.items() if i in stale or t.state in OPEN_TURN_STATES}
            fragments += [("", macro("heading", session)), ("", macro("notices", session, watching))]
            fragments.append(("", macro("earlier", self._latest.earlier_turns)))
        for turn in turns.values():
            if turn.id not in self._shown_turns:
                fragments.append(("turns", macro("turn", turn)))
        fragments += [
            (f"steps-{step.turn}", macro(type(step).__name__.lower(), step)) for step in steps.values()
        ]
        last = next(reversed(self._turns), None)
        fragments += [
            ("", macro("outcome", session, turn, watching, turn.id == last)) for turn in turns.values()
        ]
        self._shown_turns.update(turns)
        busy = any(turn.state in OPEN_TURN_STATES and not turn.held for turn in self._turns.values())
        return {
            "fragments": fragments,
            "title": session.title,
            "busy": busy,
            "waiting": session.waits_for_person,
            "locked": watching or session.state == "read_only" or session.adoptable,
        }


async def stream(request: web.Request) -> web.StreamResponse:
    wanted = request.query.get("turns", "")
    follow = Follow(
        request.match_info["session"], int(wanted) if wanted.isdecimal() and len(wanted) < 9 else LAST_TURNS
    )
    backlog, arrived = Backlog(), asyncio.Event()

    async def gather(updates: AsyncIterator[Update]) -> None:
        with contextlib.suppress(Refusal):  # The service has gone. The browser will keep trying.
            async for update in updates:
                backlog.add(update)
                arrived.set()
        arrived.set()

    async with contextlib.aclosing(request.app[SUPERVISOR].stream(follow)) as updates:
        backlog.add(await anext(updates))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        gathering = asyncio.create_task(gather(updates))
        try:
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                while not gathering.done():
                    arrived.clear()
                    await response.write(b"data: " + msgspec.json.encode(backlog.drain()) + b"\n\n")
                    await arrived.wait()
        finally:
            gathering.cancel()
            await asyncio.wait([gathering])
        return response
