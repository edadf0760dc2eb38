"""The gateway process. It holds nothing lasting, so it can be killed at any time."""

import asyncio
import os
import socket
from pathlib import Path

from aiohttp import web

from protocol.frames import MIB, BlockingChannel
from protocol.gateway import GatewayStart
from protocol.home import Home
from ui.web.app import create_app

# We are sent the cookies that servers on other ports set, and large ones must not lock the user out.
HEADER_LIMIT = MIB


async def serve(start: GatewayStart, pipe: socket.socket) -> None:
    listener = socket.socket(fileno=start.listener)
    app = create_app(Home(*map(Path, start.home)), start.token)
    # No access log: the sign-in link holds the token.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, max_field_size=HEADER_LIMIT)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    asyncio.get_running_loop().add_reader(pipe, os._exit, 0)
    await asyncio.Event().wait()


def main() -> None:
    pipe = socket.socket(fileno=os.dup(0))
    try:
        start = BlockingChannel(pipe).receive(GatewayStart)
    except EOFError:
        return
    asyncio.run(serve(start, pipe))
