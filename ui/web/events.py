"""A conversation as a stream of HTML fragments. The first frame holds all of it, so reconnecting is free.

It is a WebSocket because a browser allows one server six ordinary connections, and each open tab would hold
one. The page answers each frame once it has shown it, so it is never sent more than it can draw.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine

import msgspec
from aiohttp import WSMsgType, web

from protocol.errors import Code, Refusal
from protocol.requests import Follow
from protocol.views import Update
from ui.web.backlog import Backlog
from ui.web.supervisor import SUPERVISOR

LAST_TURNS = 10


def _number(request: web.Request, name: str) -> int | None:
    given = request.query.get(name, "")
    return int(given) if given.isdecimal() and len(given) < 9 else None


async def stream(request: web.Request) -> web.StreamResponse:
    page = web.WebSocketResponse(protocols=["tinyharness"], compress=False, max_msg_size=1024)
    if not page.can_prepare(request):
        raise Refusal(Code.BAD_REQUEST, "This is a WebSocket.")
    count = _number(request, "turns")
    first = _number(request, "from")
    follow = Follow(request.match_info["session"], LAST_TURNS if count is None else count, first)
    arrived = asyncio.Event()
    drawn = asyncio.Event()

    async def gather(updates: AsyncIterator[Update]) -> None:
        async for update in updates:
            backlog.add(update)
            arrived.set()

    async def send() -> None:
        while True:
            arrived.clear()
            drawn.clear()
            await page.send_frame(msgspec.json.encode(backlog.drain()), WSMsgType.TEXT)
            await drawn.wait()
            await arrived.wait()

    async def listen() -> None:
        async for _ in page:
            drawn.set()

    async with contextlib.aclosing(request.app[SUPERVISOR].stream(follow)) as updates:
        backlog = Backlog(await anext(updates))
        try:
            await page.prepare(request)
        except ConnectionError:  # The page was left while the session was being read.
            return web.Response()
        await until_one_ends(gather(updates), send(), listen())
    return page


async def until_one_ends(*coroutines: Coroutine[None, None, None]) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        # Either side has gone. The page keeps trying.
        with contextlib.suppress(Refusal, ConnectionError):
            await finished.pop()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
