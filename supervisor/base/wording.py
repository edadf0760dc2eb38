"""The words that we make up without a model: titles, summaries of calls, commit messages."""

import re
from collections.abc import Collection, Iterable, Sequence

_NAMED = 10


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 20].split())
    if len(line) <= limit:
        return line
    return (line[:limit].rpartition(" ")[0] or line[: limit - 1]) + "…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def cost(known_usd: float, *, is_whole: bool) -> str:
    return f"{'' if is_whole else 'at least '}${known_usd:.4f}" if is_whole or known_usd else "unknown"


def name_some(names: Sequence[str], total: int = 0) -> str:
    more = (total or len(names)) - len(names[:_NAMED])
    return ", ".join(names[:_NAMED]) + (f" and {more} more" if more else "")


def name_paths(paths: Iterable[bytes]) -> str:
    return name_some([path.decode(errors="backslashreplace") for path in sorted(paths)])


def name_places(paths: Collection[bytes]) -> str:
    """Too many to name are counted, with the top folders that hold them."""
    if len(paths) <= _NAMED:
        return name_paths(paths)
    places = {b"".join(path.partition(b"/")[:2]) for path in paths}
    return f"{count(len(paths), 'file')} ({name_paths(places)})"


def as_name(text: str) -> str:
    return re.sub(r"\W+", "-", text.casefold()).strip("-")
