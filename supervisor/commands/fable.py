"""`/fable`: how much of a weekly allowance is used."""

from datetime import date, timedelta
from typing import get_args, get_type_hints

from protocol.preferences import Config, Fable
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, said
from supervisor.service import Service
from supervisor.sessions import listing

NEAR_THE_CAP = 0.8


def _matches(model: str, parts: tuple[str, ...]) -> bool:
    return any(part.lower() in model.lower() for part in parts)


async def _week(service: Service, settings: Fable) -> str:
    today = date.today()
    first_day = get_args(get_type_hints(Fable)["week_starts_on"]).index(settings.week_starts_on)
    spent = await listing.spending(
        service.sessions, since := today - timedelta(days=(today.weekday() - first_day) % 7)
    )
    own, family = (
        [each for each in spent if _matches(each.model, parts)]
        for parts in (
            settings.fable_model_matches,
            (*settings.claude_model_matches, *settings.fable_model_matches),
        )
    )
    tokens, whole = (
        sum(each.usage.input_tokens + each.usage.output_tokens for each in some) for some in (own, family)
    )
    turns = sum(each.turns for each in own if each.purpose == "turn")
    text = (
        f"Fable since {since}: tokens {tokens:,} ({tokens / max(whole, 1):.0%} of Claude's), turns {turns}."
    )
    if settings.weekly_token_budget:
        cap = settings.weekly_token_budget * settings.cap_share
        text += f" {max(cap - tokens, 0):,.0f} are left of {cap:,.0f}."
        if tokens >= cap * NEAR_THE_CAP:
            text += " That is near the cap."
    return text


async def fable(invocation: Invocation) -> CommandResult:
    settings = invocation.settings().config.fable
    if invocation.verb == "path":
        return said(f"It is worked out from the journals in {invocation.service.home.state / 'sessions'}.")
    if invocation.verb == "help":
        return said(
            "It adds up this week's use of the models that fable.fableModelMatches names.",
            "Its cap is fable.weeklyTokenBudget times fable.capShare.",
        )
    if invocation.verb not in ("", "show", "usage", "current"):
        raise invocation.misuse()
    return said(await _week(invocation.service, settings) if settings.enabled else "fable.enabled is off.")


async def reminders(service: Service, config: Config) -> list[str]:
    is_in_use = config.fable.enabled and _matches(config.model, config.fable.fable_model_matches)
    return [await _week(service, config.fable)] if is_in_use else []


COMMANDS = (
    SlashCommand("/fable", "Show this week's use of the Fable models", fable, "[path|help]", remote=True),
)
