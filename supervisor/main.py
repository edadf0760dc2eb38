"""Starts the supervisor, and tells whoever started it how that went."""

import contextlib
import ctypes
import gc
import logging
import os
import socket
import sys

import msgspec
import trio

from protocol.errors import Failure
from protocol.frames import BlockingChannel
from protocol.home import Home
from protocol.requests import Problem, Response
from protocol.views import Status
from supervisor.base.lease import take_lease
from supervisor.processes.children import Children
from supervisor.processes.workers import start_the_forkserver

_M_ARENA_MAX = -8
log = logging.getLogger(__name__)


def run(starter: socket.socket | None, *, as_json: bool = False, for_work: bool = False) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.raiseExceptions = False  # A full disk must not turn a log line into a crash.
    logging.getLogger("dotenv").setLevel(logging.ERROR)
    _use_one_heap()
    try:
        home = Home.from_environment()
        os.chdir("/")
        trio.run(_supervise, home, take_lease(home), starter, for_work)
    except Failure as refusal:
        problem = Problem(refusal.code, refusal.message)
        _report(starter, Response(error=problem))
        if as_json:
            print(msgspec.json.encode({"error": problem}).decode())
        sys.exit(1 if starter or as_json else refusal.message)
    if as_json:
        print(msgspec.json.encode(Status(running=False)).decode(), flush=True)
    # Exit at once: the client that asked for the stop waits until our sockets and the lease are gone.
    os._exit(0)


def _use_one_heap() -> None:
    """glibc would give each thread a heap of its own, and each heap keeps what was freed in it."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def _report(starter: socket.socket | None, response: Response[None]) -> None:
    if starter:
        with starter, contextlib.suppress(OSError):
            BlockingChannel(starter).send(response)


async def _supervise(home: Home, generation: int, starter: socket.socket | None, for_work: bool) -> None:
    def on_ready() -> None:
        _report(starter, Response())
        if not starter:
            log.info("To open the browser client, run `tinyharness`.")

    children = Children(home)
    await children.end_earlier_generation()
    if for_work:
        with contextlib.suppress(OSError, Failure):  # Whoever needs a worker hears why.
            await start_the_forkserver(children)
    from supervisor import running  # Only now, so that the forkserver does its imports at the same time.

    gc.freeze()  # So that no later collection looks at what was imported.
    await running.supervise(home, generation, children, on_ready)
