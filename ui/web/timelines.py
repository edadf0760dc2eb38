"""A turn's attempts and operations on one time axis."""

from typing import NamedTuple

from protocol.views import AttemptView, OperationView, TurnView


class Row(NamedTuple):
    part: AttemptView | OperationView
    seconds: float | None
    start: float
    """Where the bar begins. This and `width` are percentages of the turn."""
    width: float


def rows(turn: TurnView) -> list[Row]:
    parts: list[AttemptView | OperationView] = [*turn.attempts]
    parts += [operation for operation in turn.operations if operation.kind not in ("undo", "redo")]
    parts.sort(key=lambda part: part.at)
    first = min((part.at for part in parts), default=0)
    whole = max((part.ended_at or part.at for part in parts), default=0) - first or 1

    def row(part: AttemptView | OperationView) -> Row:
        seconds = None if part.ended_at is None else max(part.ended_at - part.at, 0)
        return Row(part, seconds, 99 * (part.at - first) / whole, max(99 * (seconds or 0) / whole, 1))

    return list(map(row, parts))
