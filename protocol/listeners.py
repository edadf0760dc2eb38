"""The TCP sockets that listen in a network namespace, read from Linux's tables."""

import ipaddress
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

TABLES = ("tcp", "tcp6")
"""The names of the tables in `/proc/PID/net`."""
_LISTENING = "0A"


class Listener(NamedTuple):
    address: str
    """An address at which a client on the same loopback reaches it."""
    port: int
    inode: int


def listeners_in(tables: Iterable[int]) -> list[Listener]:
    """Takes descriptors of the tables. Each goes on showing its namespace to whoever holds it."""
    found = []
    for table in tables:
        text = b""
        while part := os.pread(table, 65536, len(text)):
            text += part
        for fields in map(str.split, text.decode().splitlines()[1:]):
            if fields[9:] and fields[3] == _LISTENING:
                address, port = fields[1].split(":")
                found.append(Listener(_reachable(address), int(port, 16), int(fields[9])))
    return found


def _reachable(written: str) -> str:
    """A table writes an address as 32-bit words in the machine's byte order."""
    words = [int(written[start : start + 8], 16) for start in range(0, len(written), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)
