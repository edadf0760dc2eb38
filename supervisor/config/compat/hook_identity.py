"""A hook's key and hash. They are the same as SmallHarness's, so that trust given there carries over."""

import hashlib
import re
from typing import Any

import msgspec


def key(prefix: str, event: str, group: int, position: int) -> str:
    return f"{prefix}:{_snake_case(event)}:{group}:{position}"


def digest(event: str, matcher: str | None, handler: dict[str, Any], seconds: int) -> str:
    fixed = {"commandWindows": None, "event": _snake_case(event), "matcher": matcher, "timeoutSec": seconds}
    return f"sha256:{hashlib.sha256(msgspec.json.encode(handler | fixed, order='sorted')).hexdigest()}"


def _snake_case(event: str) -> str:
    return re.sub(r"(?<!^)[A-Z]", r"_\g<0>", event).lower()
