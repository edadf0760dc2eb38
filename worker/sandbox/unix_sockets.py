"""The machine's Unix sockets. Neither a read-only mount nor Landlock before version 9 stops a connection."""

import contextlib
import os
from pathlib import Path

from protocol.sandbox import Policy

_FIELDS_BEFORE_THE_PATH = 7
_NAME_SERVICE = "/var/lib/sss/pipes/nss"
"""Where accounts come from a directory, programs look up users and groups here."""


def to_cover(policy: Policy) -> set[str]:
    """Lists those that the policy does not grant. Call it before leaving the machine's network."""
    with contextlib.suppress(OSError):
        rows = Path("/proc/self/net/unix").read_bytes().splitlines()
        names = {row.split(maxsplit=_FIELDS_BEFORE_THE_PATH)[-1] for row in rows if b" /" in row}
        paths = {os.path.realpath(os.fsdecode(name)) for name in names if name.startswith(b"/")}
        # The sandbox has a /tmp of its own.
        own = tuple(f"{folder}/" for folder in (*policy.writable, "/tmp", _NAME_SERVICE))
        return {path for path in paths if not f"{path}/".startswith(own)}
    return set()
