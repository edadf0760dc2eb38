"""The fork server of the Telegram client, and the instruments that go into it."""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import forkserver
from tests.ui.telegram.bot_api import SPEED

ROLE = "ui.telegram"


class ClientForks:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.address = self._folder.name
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{self.address}/{ROLE}")
            listener.listen(64)
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.ui.telegram.forks", str(listener.fileno())],
                cwd=Path(__file__).parents[3],
                env={"LANG": "C.UTF-8"},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )

    def close(self):
        self._process.communicate()
        self._folder.cleanup()


def install(role, address, *instruments):
    if role != "supervisor":
        return
    import trio

    from supervisor.telegram import process

    open_process = trio.lowlevel.open_process

    async def fork_or_open(command, **options):
        if command[-1] != ROLE:
            return await open_process(command, **options)
        descriptors = {0: options["stdin"].fileno(), 2: 2} | {
            number: number for number in options["pass_fds"]
        }
        return forkserver.Forked(address, ROLE, options["env"], descriptors, instruments)

    trio.lowlevel.open_process = fork_or_open
    process.FIRST_PAUSE_SECONDS /= SPEED
    process.LEAVING_SECONDS = 60
    process.LOOK_EVERY_SECONDS /= SPEED / 10


def _prepare(_role):
    import functools

    import httpx
    import msgspec

    from protocol import requests, telegram
    from ui.telegram import clock, main  # noqa: F401

    pause = clock.pause
    clock.now, clock.pause = lambda: time.monotonic() * SPEED, lambda seconds: pause(seconds / SPEED)
    transports = httpx._transports.default
    transports.create_ssl_context = functools.cache(transports.create_ssl_context)
    httpx.AsyncClient(trust_env=False)
    for module in ("aiohttp", "anyio._backends._asyncio"):
        __import__(module)
    for kind in (telegram.Start, requests.Response[requests.Follow.answer]):
        msgspec.json.Decoder(kind)


if __name__ == "__main__":
    forkserver.MAINS[ROLE] = "ui.telegram.main"
    forkserver._do_what_is_done_once = _prepare
    forkserver._serve(socket.socket(fileno=int(sys.argv[1])))
