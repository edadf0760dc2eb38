"""Keeps credentials out of the journal, and so out of the model's history, which is derived from it."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

MARKER = "(redacted)"
SHORTEST_SECRET = 16
_SECRET_NAME = re.compile(r"(?i)(api_?-?key|access_?-?key|token|secret|password|authorization)$")
_PAGINATION_CURSOR = re.compile(r"(?i)(page|next|continuation|sync)[_-]?token$")

T = TypeVar("T")


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PAGINATION_CURSOR.search(name)


class Redactor:
    def __init__(self) -> None:
        self.secrets: list[str] = []
        """Sorted longest first, so that a secret that contains another is replaced whole."""

    def learn(self, secret: str) -> None:
        """Remembers a secret, unless it is short, like a placeholder key, and would match plain text."""
        if len(secret) >= SHORTEST_SECRET and secret not in self.secrets:
            self.secrets = sorted([*self.secrets, secret], key=len, reverse=True)

    def learn_by_name(self, values: Mapping[str, str]) -> None:
        for name in filter(_is_secret, values):
            self.learn(values[name].removeprefix("Bearer "))

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MARKER)
        return text

    def struct(self, value: T) -> T:
        """Redacts every string in a struct, however deep."""
        return msgspec.convert(self.data(msgspec.to_builtins(value)), type(value))

    def data(self, value: Any, *, by_name: bool = False) -> Any:
        """Redacts plain data. With `by_name`, it also hides the text of fields named like secrets."""
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return [self.data(item, by_name=by_name) for item in value]
            case dict():
                return {self.text(name): self._field(name, item, by_name) for name, item in value.items()}
        return value

    def _field(self, name: str, value: Any, by_name: bool) -> Any:
        if by_name and isinstance(value, str) and _is_secret(name):
            return MARKER
        return self.data(value, by_name=by_name)

    def split(self, text: str) -> tuple[str, str]:
        """Splits streamed text into what is safe to show now and an ending that may begin a secret."""
        text = self.text(text)
        longest = len(self.secrets[0]) if self.secrets else 0
        for start in range(max(0, len(text) - longest + 1), len(text)):
            if any(secret.startswith(text[start:]) for secret in self.secrets):
                return text[:start], text[start:]
        return text, ""
