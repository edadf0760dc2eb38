"""The worker's pipe to the supervisor. When it closes, the worker exits wherever it is."""

import math
import os

import trio

from protocol.channel import Channel
from protocol.jobs import HEARTBEAT_SECONDS, FromWorker, Heartbeat, Order


class Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._deliver, self._orders = trio.open_memory_channel[Order](math.inf)

    async def tell(self, message: FromWorker) -> None:
        try:
            await self._channel.send(message)
        except EOFError:
            os._exit(0)

    async def next_order(self) -> Order:
        return await self._orders.receive()

    async def listen(self) -> None:
        try:
            while True:
                self._deliver.send_nowait(await self._channel.receive(Order))
        except EOFError:
            os._exit(0)

    async def beat(self) -> None:
        while True:
            await trio.sleep(HEARTBEAT_SECONDS)
            await self.tell(Heartbeat())
