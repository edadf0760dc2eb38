"""The three things that the policy can say of a call."""

import dataclasses

from protocol.records import Grant, TurnOptions


@dataclasses.dataclass(frozen=True)
class Allow:
    pass


@dataclasses.dataclass(frozen=True)
class Ask:
    risk: str | None = None
    offers: tuple[Grant, ...] = ()
    waivable: bool = True
    """Whether a blanket permission may answer it, if a lasting one could."""
    by_rule: bool = False
    """Even if it is not waivable, one of the user's rules or hooks may answer it."""

    @property
    def yields_to_a_rule(self) -> bool:
        return bool(self.offers) and (self.waivable or self.by_rule)


@dataclasses.dataclass(frozen=True)
class Deny:
    reason: str


Verdict = Allow | Ask | Deny


def strictest(*verdicts: Verdict) -> Verdict:
    def strictness(verdict: Verdict) -> tuple[int, bool]:
        is_firm = isinstance(verdict, Ask) and not (verdict.offers and verdict.waivable)
        return (Allow, Ask, Deny).index(type(verdict)), is_firm

    return max(verdicts, key=strictness)


def unasked(verdict: Verdict, turn_options: TurnOptions) -> Verdict:
    """What becomes of a question that the user has answered beforehand, or is not there to answer."""
    if not isinstance(verdict, Ask):
        return verdict
    if turn_options.auto_approves and verdict.offers and verdict.waivable:
        return Allow()
    return (
        Deny("That needs the user's approval, and nobody is there to give it.")
        if turn_options.unattended
        else verdict
    )
