"""Messages over a socket, for processes that run trio."""

import socket
from typing import Any

import msgspec
import trio

from protocol.frames import READ_BYTES, FrameBuffer, encode


class Channel:
    """Both directions raise `EOFError` once the other side is gone."""

    def __init__(self, stream: trio.SocketStream, receive_limit: int) -> None:
        self._stream = stream
        self._buffer = FrameBuffer(receive_limit)
        self._sending = trio.Lock()

    @classmethod
    def over(cls, connection: socket.socket, receive_limit: int) -> "Channel":
        return cls(trio.SocketStream(trio.socket.from_stdlib_socket(connection)), receive_limit)

    async def send(self, message: object) -> None:
        async with self._sending:
            try:
                await self._stream.send_all(encode(message))
            except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
                raise EOFError("the other side closed the connection") from error

    async def receive(self, kind: Any) -> Any:
        while (body := self._buffer.pop()) is None:
            try:
                self._buffer.feed(await self._stream.receive_some(READ_BYTES))
            except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
                raise EOFError("the other side closed the connection") from error
        return msgspec.json.decode(body, type=kind)

    def close(self) -> None:
        self._stream.socket.close()
