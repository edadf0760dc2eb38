"""`/fable`: how much of a weekly allowance is used."""

from datetime import date, timedelta
from typing import get_args, get_type_hints

from protocol.preferences import Config, Fable
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, text_result
from supervisor.sessions import listing
from supervisor.sessions.registry import Sessions

NEAR_THE_CAP = 0.8


def _matches(model: str, parts: tuple[str, ...]) -> bool:
    return any(part.lower() in model.lower() for part in parts)


async def _week(sessions: Sessions, settings: Fable) -> str:
    today = date.today()
    first_day = get_args(get_type_hints(Fable)["week_starts_on"]).index(settings.week_starts_on)
    since = today - timedelta(days=(today.weekday() - first_day) % 7)
    spent = await listing.spending(sessions, since)

    def tokens_of(parts: tuple[str, ...]) -> int:
        rows = (row for row in spent if _matches(row.model, parts))
        return sum(row.usage.input_tokens + row.usage.output_tokens for row in rows)

    names = settings.fable_model_matches
    tokens = tokens_of(names)
    total = tokens_of((*settings.claude_model_matches, *names))
    turns = sum(row.turns for row in spent if row.purpose == "turn" and _matches(row.model, names))
    text = (
        f"Fable since {since}: tokens {tokens:,} ({tokens / max(total, 1):.0%} of Claude's), turns {turns}."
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
        return text_result(
            f"It is worked out from the journals in {invocation.service.home.state / 'sessions'}."
        )
    if invocation.verb == "help":
        return text_result(
            "It adds up this week's use of the models that fable.fableModelMatches names.",
            "Its cap is fable.weeklyTokenBudget times fable.capShare.",
        )
    if invocation.verb not in ("", "show", "usage", "current"):
        raise invocation.usage_error()
    return text_result(
        await _week(invocation.service.sessions, settings) if settings.enabled else "fable.enabled is off."
    )


async def reminders(sessions: Sessions, config: Config) -> list[str]:
    is_in_use = config.fable.enabled and _matches(config.model, config.fable.fable_model_matches)
    return [await _week(sessions, config.fable)] if is_in_use else []


COMMANDS = (
    SlashCommand("/fable", "Show this week's use of the Fable models", fable, "[path|help]", remote=True),
)
