"""Starts the client on whichever surface the terminal allows."""

import asyncio
import os
import secrets
import sys

from protocol.client import Client
from ui.link import Supervisor
from ui.terminal.follower import Follower


async def _attach(client: Client, session: str) -> int:
    follower = Follower(Supervisor(client), session)
    if sys.stdin.isatty():
        client.terminal = secrets.token_hex(8)
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb":
        from ui.terminal.screen import Screen

        follower.surface = screen = Screen(follower)
        return await screen.run()
    from ui.terminal.plain import Plain

    follower.surface = plain = Plain(follower)
    return await plain.run()


def attach(client: Client, session: str) -> int:
    return asyncio.run(_attach(client, session))
