"""Formatting of texts: titles, counts, costs, lists of names and long results."""

import re
from collections.abc import Collection, Iterable, Sequence

RESULT_CHARACTERS = 60_000
_MOST_NAMES = 10
_LONGEST_WORD = 4000


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 20].split())
    if len(line) <= limit:
        return line
    return (line[:limit].rpartition(" ")[0] or line[: limit - 1]) + "…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def cost(known_usd: float, *, is_whole: bool) -> str:
    if is_whole:
        return f"${known_usd:.4f}"
    return f"at least ${known_usd:.4f}" if known_usd else "unknown"


def name_some(names: Sequence[str], total: int = 0) -> str:
    more = (total or len(names)) - len(names[:_MOST_NAMES])
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more else "")


def name_paths(paths: Iterable[bytes]) -> str:
    return name_some([path.decode(errors="backslashreplace") for path in sorted(paths)])


def name_places(paths: Collection[bytes]) -> str:
    """Lists the paths. If there are too many, it gives their count and their top folders."""
    if len(paths) <= _MOST_NAMES:
        return name_paths(paths)
    places = {b"".join(path.partition(b"/")[:2]) for path in paths}
    return f"{count(len(paths), 'file')} ({name_paths(places)})"


def as_name(text: str) -> str:
    return re.sub(r"\W+", "-", text.casefold()).strip("-")


def clipped_result(text: str) -> str:
    """Cuts at a space, so that no half of a secret slips past redaction, unless there is none near."""
    if len(text) <= RESULT_CHARACTERS:
        return text
    end = max(text.rfind(blank, RESULT_CHARACTERS - _LONGEST_WORD, RESULT_CHARACTERS) for blank in " \n")
    return f"{text[: end if end > 0 else RESULT_CHARACTERS]}\n[The rest is left out. Ask for less at once.]"
