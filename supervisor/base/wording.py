"""Formatting of short texts for the user: titles, counts, costs and lists of names."""

import re
from collections.abc import Collection, Iterable, Sequence

_MOST_NAMES = 10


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
