"""The framing of every socket and pipe: a four-byte length, then that much JSON."""

import socket
from typing import Any

import msgspec

from protocol.errors import Code, Refusal

MIB = 1024 * 1024
GIB = 1024 * MIB
HEADER_BYTES = 4
# The supervisor accepts less than it sends: it trusts no peer, and a whole history is one frame.
INBOUND_LIMIT = 32 * MIB
OUTBOUND_LIMIT = 512 * MIB
READ_BYTES = 256 * 1024


def encode(message: object, limit: int = OUTBOUND_LIMIT) -> bytes:
    try:
        body = msgspec.json.encode(message)
    except UnicodeEncodeError as error:
        raise Refusal(Code.BAD_REQUEST, "The text is not valid UTF-8. Convert it and try again.") from error
    _check_size(len(body), limit)
    return len(body).to_bytes(HEADER_BYTES, "big") + body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Code.TOO_LARGE, f"The message is over the limit of {limit // MIB} MiB. Send less.")


class FrameBuffer:
    """Collects bytes into whole frames. An oversized frame is refused by its header, unbuffered."""

    def __init__(self, limit: int = OUTBOUND_LIMIT) -> None:
        self._limit = limit
        self._held = bytearray()

    def feed(self, data: bytes | bytearray) -> None:
        if not data:
            raise EOFError("the other side closed the connection")
        self._held += data

    @property
    def missing(self) -> int:
        """The number of bytes that complete the next header or frame."""
        size = int.from_bytes(self._held[:HEADER_BYTES], "big") if len(self._held) >= HEADER_BYTES else 0
        return HEADER_BYTES + size - len(self._held)

    def pop(self) -> bytes | None:
        if len(self._held) < HEADER_BYTES:
            return None
        size = int.from_bytes(self._held[:HEADER_BYTES], "big")
        _check_size(size, self._limit)
        end = HEADER_BYTES + size
        if len(self._held) < end:
            return None
        body = bytes(self._held[HEADER_BYTES:end])
        del self._held[:end]
        return body


class BlockingChannel:
    """Messages over a socket, without an event loop. It never reads ahead, so the socket can be reused."""

    def __init__(self, connection: socket.socket, send_limit: int = INBOUND_LIMIT) -> None:
        self.socket = connection
        self._send_limit = send_limit
        self._buffer = FrameBuffer()

    def send(self, message: object) -> None:
        self.socket.sendall(encode(message, self._send_limit))

    def receive(self, kind: Any) -> Any:
        while (body := self._buffer.pop()) is None:
            self._buffer.feed(self.socket.recv(min(self._buffer.missing, READ_BYTES)))
        return msgspec.json.decode(body, type=kind)
