"""The policy's three verdicts on a tool call: allow, ask and deny."""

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
    """Whether a blanket permission may answer the question. It also needs `offers`."""
    by_rule: bool = False
    """Whether one of the user's rules or hooks may answer the question even if it is not waivable."""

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
    """Turns an `Ask` into `Allow` if the turn auto-approves, or into `Deny` if it is unattended."""
    if not isinstance(verdict, Ask):
        return verdict
    if turn_options.auto_approves and verdict.offers and verdict.waivable:
        return Allow()
    if turn_options.unattended:
        return Deny("That needs the user's approval, and nobody is there to give it.")
    return verdict
