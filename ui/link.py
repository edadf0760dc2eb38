"""The asyncio version of `protocol.client`. It never starts the service."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import msgspec

from protocol.client import Client, ConnectionLost, response_type, unwrap
from protocol.frames import INBOUND_LIMIT, READ_BYTES, FrameBuffer, encode
from protocol.requests import Request, Result


class Supervisor:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def ask(self, request: Request[Result]) -> Result:
        async with contextlib.aclosing(self.stream(request)) as answers:
            return await anext(answers)

    async def stream(self, request: Request[Result]) -> AsyncGenerator[Result, None]:
        buffer = FrameBuffer()
        try:
            with self.client.home.socket_address() as address:
                reader, writer = await asyncio.open_unix_connection(address)
            with contextlib.closing(writer):
                writer.write(encode(self.client.envelope(request), INBOUND_LIMIT))
                while True:
                    while (body := buffer.pop()) is None:
                        buffer.feed(await reader.read(READ_BYTES))
                    yield unwrap(msgspec.json.decode(body, type=response_type(request)))
        except (EOFError, OSError):
            raise ConnectionLost from None
