"""Which of a session's records a path remembers. Forks share what came before them."""

import msgspec
from msgspec.structs import replace

FIRST_PATH = "main"


class Lineage(msgspec.Struct, frozen=True):
    name: str = FIRST_PATH
    parent: str | None = None
    earlier: tuple[tuple[int, int], ...] = ()
    """The ranges of record numbers during which this path, or one that it forked from, was active."""
    since: int = 0
    cleared: int = 0
    """The number of the record at which the path's current conversation begins."""
    seed: str = ""

    def holds(self, number: int) -> bool:
        return number >= self.since or any(start <= number < end for start, end in self.earlier)

    def remembers(self, number: int) -> bool:
        return number >= self.cleared and self.holds(number)

    def left_at(self, number: int) -> "Lineage":
        return replace(self, earlier=(*self.earlier, (self.since, number)), since=number)
