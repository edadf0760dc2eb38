"""What pressing a button does."""

from protocol import requests as q
from protocol.errors import Code, Refusal
from ui import words
from ui.decisions import Choice, Decision
from ui.telegram import buttons, clock, commands
from ui.telegram.update_handler import Exchange

STALE = "That button no longer applies."
SPENT_KEPT = 100
_TOO_LATE = (Code.NOTHING_PENDING, Code.NOTHING_TO_UNDO)


async def take(exchange: Exchange, data: str, message: int) -> str:
    """Returns what the user is shown for a moment."""
    exchange.station.pressed_at = clock.now()
    verb, _, name = data.partition(" ")
    if message in exchange.chat.spent:
        return STALE
    if verb == "attach":
        await exchange.attach(name)
        return "Attached."
    if verb == "new":
        await commands.begin_in(exchange, (await exchange.station.ask(q.Show(name, turns=False))).project)
        _spend(exchange, message)
        return "Attached."
    if not (exchange.chat.binding and (choice := await _chosen(exchange, data))):
        return STALE
    if isinstance(choice.then, Decision) and choice.then.choices:
        exchange.offer(choice.then.question, choice.then)
        return buttons.label(choice)
    if isinstance(choice.then, Decision):
        exchange.binding.note_for = choice.then.id
        exchange.say(f"{choice.then.question} {words.IN_WORDS}")
        return buttons.label(choice)
    try:
        if choice.then:
            await exchange.perform(choice.then)
    except Refusal as refusal:
        if refusal.code not in _TOO_LATE:
            raise
        return STALE
    _spend(exchange, message)
    return buttons.label(choice)


async def _chosen(exchange: Exchange, data: str) -> Choice | None:
    session = exchange.session
    asking = exchange.binding.asking

    def among(standing: list[Decision]) -> Choice | None:
        return next(
            (c for each in standing for c in each.choices if buttons.data(session, each, c) == data), None
        )

    asked = [buttons.query(session, asking)] if asking else []
    return among([*asked, *buttons.standing(*await exchange.look())]) or among(
        [decision for _, decision in await exchange.first_offers(session)]
    )


def _spend(exchange: Exchange, message: int) -> None:
    exchange.chat.spent = [*exchange.chat.spent, message][-SPENT_KEPT:]
    exchange.station.used_buttons.append((exchange.chat.place.chat, message))
