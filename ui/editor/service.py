"""Requests that start the service if need be, and are sent again after a restart where that is safe."""

import asyncio

from protocol import requests as q
from protocol.client import ConnectionLost
from ui.link import Supervisor

# Each names what it is about by a key or an id, so a second one does nothing.
_REPEATABLE = (q.Send, q.AnswerApproval, q.AnswerQuestion)


async def start(link: Supervisor) -> None:
    await asyncio.to_thread(link.client.start_service)


async def ask(link: Supervisor, request: q.Request[q.Result]) -> q.Result:
    may_repeat = isinstance(request, _REPEATABLE)
    await start(link)
    try:
        return await link.ask(request)
    except ConnectionLost:
        if not may_repeat:
            raise
    await start(link)
    return await link.ask(request)
