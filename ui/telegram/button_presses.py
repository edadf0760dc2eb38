"""What pressing a button does."""

from protocol import requests as q
from protocol.errors import Code, Refusal
from ui import words
from ui.decisions import Choice, Decision
from ui.telegram import buttons, clock, commands
from ui.telegram.update_handler import UpdateHandler

STALE = "That button no longer applies."
SPENT_KEPT = 100
_TOO_LATE = (Code.NOTHING_PENDING, Code.NOTHING_TO_UNDO)


async def take(handler: UpdateHandler, data: str, message: int) -> str:
    """Handles a button press, and returns the text that Telegram shows for a moment."""
    handler.state.pressed_at = clock.now()
    verb, _, name = data.partition(" ")
    if message in handler.chat.spent:
        return STALE
    if verb == "attach":
        await handler.attach(name)
        return "Attached."
    if verb == "new":
        await commands.begin_in(handler, (await handler.state.ask(q.Show(name, turns=False))).project)
        _mark_used(handler, message)
        return "Attached."
    choice = await _chosen(handler, data) if handler.chat.binding else None
    if not choice:
        return STALE
    if isinstance(choice.then, Decision) and choice.then.choices:
        handler.offer(choice.then.question, choice.then)
        return buttons.label(choice)
    if isinstance(choice.then, Decision):
        handler.binding.note_for = choice.then.id
        handler.say(f"{choice.then.question} {words.TYPE_THE_ANSWER}")
        return buttons.label(choice)
    try:
        if choice.then:
            await handler.perform(choice.then)
    except Refusal as refusal:
        if refusal.code not in _TOO_LATE:
            raise
        return STALE
    _mark_used(handler, message)
    return buttons.label(choice)


async def _chosen(handler: UpdateHandler, data: str) -> Choice | None:
    session = handler.session
    asking = handler.binding.asking

    def among(decisions: list[Decision]) -> Choice | None:
        for decision in decisions:
            for choice in decision.choices:
                if buttons.data(session, decision, choice) == data:
                    return choice
        return None

    asked = [buttons.query(session, asking)] if asking else []
    if choice := among([*asked, *buttons.available(*await handler.read_session())]):
        return choice
    return among([decision for _, decision in await handler.first_offers(session)])


def _mark_used(handler: UpdateHandler, message: int) -> None:
    handler.chat.spent = [*handler.chat.spent, message][-SPENT_KEPT:]
    handler.state.used_buttons.append((handler.chat.place.chat, message))
