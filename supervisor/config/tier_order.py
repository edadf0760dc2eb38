"""The order of the tiers, and the turn whose tier the next one follows on from."""

from collections.abc import Collection
from typing import get_args

from protocol.session import Session, Turn
from protocol.settings import Tier

TIERS: tuple[Tier, ...] = get_args(Tier)


def nearest(wanted: Tier, among: Collection[Tier]) -> list[Tier]:
    """Orders the tiers: the wanted one, then the stronger ones, and only then the weaker."""
    place = TIERS.index(wanted)
    return [tier for tier in (*TIERS[place:], *reversed(TIERS[:place])) if tier in among]


def previous_turn(session: Session, than: Turn | None = None) -> Turn | None:
    turns = reversed(session.remembered_turns)
    return next(
        (turn for turn in turns if turn is not than and turn.kind == "prompt" and not turn.is_imported), None
    )
