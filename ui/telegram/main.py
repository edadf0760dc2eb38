"""The client's process. The supervisor keeps all that it knows, so it can be killed at any time."""

import asyncio
import logging
import os
import signal
import socket
import warnings
from typing import NoReturn

from telegram.warnings import PTBDeprecationWarning

from protocol.frames import BlockingChannel
from protocol.telegram import Start
from ui.telegram import inbox, sender, watcher
from ui.telegram.bot_state import BotState, ServiceGone
from ui.telegram.pipe import Pipe

log = logging.getLogger(__name__)


def _log_without_the_token(state: BotState) -> None:
    """Redacts the token from the log. It is part of every URL, and so of many exceptions."""

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return state.api.without_the_token(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Redacting("%(asctime)s %(levelname)s Telegram: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("telegram").setLevel(logging.CRITICAL + 1)  # It would log what people wrote.
    warnings.simplefilter("ignore", PTBDeprecationWarning)


async def _leave_when_asked(pipe: Pipe, sending: asyncio.Lock) -> None:
    await pipe.leaving.wait()
    await sending.acquire()


async def serve(start: Start, connection: socket.socket) -> NoReturn:
    pipe = Pipe(*await asyncio.open_unix_connection(sock=connection))
    sending = asyncio.Lock()
    state = BotState(start, pipe)
    _log_without_the_token(state)
    work = (
        pipe.listen(),
        _leave_when_asked(pipe, sending),
        inbox.receive_all(state),
        watcher.watch_all(state),
        sender.deliver_all(state, sending),
    )
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    failure = ended.pop().exception()
    if failure and BaseExceptionGroup("", [failure]).split(ServiceGone)[1]:
        log.error("The client hit a defect.", exc_info=failure)
    if os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)  # This also ends a speech model that is still running.
    os._exit(0)


def main() -> None:
    connection = socket.socket(fileno=os.dup(0))
    try:
        start = BlockingChannel(connection).receive(Start)
    except (EOFError, ConnectionError):
        return
    asyncio.run(serve(start, connection))
