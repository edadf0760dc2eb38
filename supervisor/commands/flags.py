"""Parses the `--flags` of a slash command. The rest is prose, so shell quoting does not apply."""

import math
import re
from collections.abc import Sequence

from protocol.errors import Code, Refusal

_WORD = re.compile(r"(\S+)\s*")
_QUOTED = re.compile(r"""(["'])(.*?)\1(\s+--?[a-z].*)?""", re.DOTALL | re.IGNORECASE)


def _text_and_rest(typed: str) -> tuple[str, str]:
    """Splits a flag's text from later flags. Unquoted text takes the whole line, as it may mention flags."""
    quoted = _QUOTED.fullmatch(typed)
    return (quoted[2], quoted[3] or "") if quoted else (typed, "")


class Flags:
    """Parsed flags. A name declared with a final `=` takes one word, and one with `…` takes free text."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        kinds = {name.rstrip("=…"): name[-1] for name in names}
        self._given: dict[str, str] = {}
        self._every: list[tuple[str, str]] = []
        prose = []
        words = list(_WORD.finditer(text))
        while words:
            word = words.pop(0)
            name, has_value, value = word[1].partition("=")
            name = name.lower()
            kind = kinds.get(name)
            if kind is None:
                if re.fullmatch(r"--[a-z][a-z-]*", name):
                    raise ValueError(f"There is no flag {name}.")
                prose.append(word[0])
            elif kind == "…":
                self._given[name], text = _text_and_rest(text[word.start() + len(name) + 1 :].strip())
                words = list(_WORD.finditer(text))
            elif kind == "=" and not has_value:
                self._given[name] = words.pop(0)[1] if words else ""
            else:
                self._given[name] = value
            if kind in ("=", "…") and not self._given[name]:
                raise ValueError(f"{name} needs a value.")
            if kind:
                self._every.append((name, self._given[name]))
        self.prose = "".join(prose).strip()

    def has(self, *names: str) -> bool:
        return any(name in self._given for name in names)

    def text(self, *names: str) -> str | None:
        return next((self._given[name] for name in names if name in self._given), None)

    def texts(self, name: str) -> list[str]:
        """Returns each value of a flag that may be repeated."""
        return [value for given, value in self._every if given == name]

    def number(self, name: str, least: float, most: float) -> float | None:
        if (given := self.text(name)) is None:
            return None
        number = (
            float(given.removeprefix("$")) if re.fullmatch(r"\$?\d*\.?\d+", given, re.ASCII) else math.nan
        )
        if not least <= number <= most:
            raise Refusal(Code.BAD_REQUEST, f"{name} takes a number from {least:g} to {most:g}.")
        return number
