"""Whether the user has accepted or declined each thing that another tool's files offer."""

import hashlib
import json
from typing import Any, Literal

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
    """Describes an offer and its state. An answer holds only for the exact content that was shown."""
    digest = digest_of(name, source, content)
    answer = _answers(home).get(digest)
    state: Literal["offered", "accepted", "declined"] = "offered"
    if answer is not None:
        state = "accepted" if answer else "declined"
    return Inherited(name=name, source=source, detail=detail, state=state, digest=digest)


def save(home: Home, digest: str, accepted: bool) -> None:
    write_json(home.state / "inherited.json", {"answers": _answers(home) | {digest: accepted}})
