"""How a tool call ended. The journal and hooks get the data as JSON, and the model gets it as text."""

from typing import Any, Self

import msgspec


class Outcome(msgspec.Struct, frozen=True):
    data: dict[str, Any]
    failed: bool = False

    @classmethod
    def failure(cls, message: str, **more: Any) -> Self:
        return cls({"error": message, **more}, failed=True)


class Result(msgspec.Struct, frozen=True, rename="camel"):
    """The fields of a stored result that mean the same for every tool."""

    error: str | None = None
    type: str = ""
    exit_code: int | None = None
    needs_network: bool = False

    @classmethod
    def read(cls, stored: str) -> "Result":
        """An imported result can have these fields with other meanings, and then counts as having none."""
        try:
            return _decode(stored or "{}")
        except msgspec.ValidationError:
            return cls()

    @property
    def has_image(self) -> bool:
        return self.type == "image"


_decode = msgspec.json.Decoder(Result).decode


class ToolError(Exception):
    """A call that cannot be carried out. The model is told, and the turn goes on."""


def error_result(message: str) -> str:
    return msgspec.json.encode(Outcome.failure(message).data).decode()
