"""The worker's pipe to the supervisor. When it closes, the worker exits wherever it is."""

import math
import os
from typing import Any

import msgspec
import trio

from protocol.channel import Channel
from protocol.jobs import HEARTBEAT_SECONDS, FromWorker, Heartbeat


class Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._deliver, self._answers = trio.open_memory_channel[msgspec.Raw](math.inf)

    async def tell(self, message: FromWorker) -> None:
        try:
            await self._channel.send(message)
        except EOFError:
            os._exit(0)

    async def ask(self, message: FromWorker, answer: Any) -> Any:
        await self.tell(message)
        return msgspec.json.decode(await self._answers.receive(), type=answer)

    async def listen(self) -> None:
        try:
            while True:
                self._deliver.send_nowait(await self._channel.receive(msgspec.Raw))
        except EOFError:
            os._exit(0)

    async def beat(self) -> None:
        while True:
            await trio.sleep(HEARTBEAT_SECONDS)
            await self.tell(Heartbeat())
