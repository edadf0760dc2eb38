"""The TCP sockets of a network namespace, read from Linux's tables."""

import functools
import ipaddress
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

TABLES = ("tcp", "tcp6")
"""The names of the tables in `/proc/PID/net`."""
LISTENING = 10

Address = tuple[str, int]


class Listener(NamedTuple):
    address: str
    """An address at which a client on the same loopback reaches it."""
    port: int
    inode: int


class ListedSocket(NamedTuple):
    local: Address
    remote: Address
    state: int
    owner: int
    inode: int


def listeners_in(tables: Iterable[int]) -> list[Listener]:
    return [Listener(*found.local, found.inode) for found in sockets_in(tables) if found.state == LISTENING]


def sockets_in(tables: Iterable[int]) -> Iterator[ListedSocket]:
    """Takes descriptors of the tables. Each goes on showing its namespace to whoever holds it."""
    for table in tables:
        text = b""
        while part := os.pread(table, 65536, len(text)):
            text += part
        for fields in map(str.split, text.decode().splitlines()[1:]):
            if fields[9:]:
                local, remote = map(_address, fields[1:3])
                yield ListedSocket(local, remote, int(fields[3], 16), int(fields[7]), int(fields[9]))


def _address(written: str) -> Address:
    host, port = written.split(":")
    return _reachable(host), int(port, 16)


@functools.lru_cache
def _reachable(written: str) -> str:
    """A table writes an address as 32-bit words in the machine's byte order."""
    words = [int(written[start : start + 8], 16) for start in range(0, len(written), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)
