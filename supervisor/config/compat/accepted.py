"""What the user has said to each thing that another tool's files offer."""

import hashlib
import json
from typing import Any

import msgspec

from protocol.home import Home
from protocol.views import Inherited
from supervisor.config.files import read_json, write_json


class _Stored(msgspec.Struct):
    answers: dict[str, bool] = {}


def _answers(home: Home) -> dict[str, bool]:
    return read_json(home.state / "inherited.json").convert(_Stored).answers


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def offer(home: Home, name: str, source: str, detail: str, content: Any) -> Inherited:
    """An answer is to this very content."""
    digest = digest_of(name, source, content)
    answer = _answers(home).get(digest)
    return Inherited(
        name=name,
        source=source,
        detail=detail,
        state="offered" if answer is None else "accepted" if answer else "declined",
        digest=digest,
    )


def save(home: Home, digest: str, accepted: bool) -> None:
    write_json(home.state / "inherited.json", {"answers": _answers(home) | {digest: accepted}})
