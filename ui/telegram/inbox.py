"""Polls for updates, and takes them in order. None is confirmed until the ledger has it as handled."""

import contextlib
import itertools
import logging
from collections.abc import Sequence
from typing import NoReturn

import telegram
from telegram import error

from protocol.errors import Refusal
from protocol.telegram import Begun, Claim, Place
from ui import words
from ui.telegram import button_presses, clock, commands, messages
from ui.telegram.bot_state import BotState
from ui.telegram.update_handler import Exchange

POLL_SECONDS = 50
TRIAL_POLL_SECONDS = 5
ALBUM_SECONDS = 1
HANDLED_KEPT = 200
CUT_OFF = "A restart cut this off, so it may or may not have been done. It was not repeated: {}"
DEFECT = "TinyHarness hit an internal error with that. See `tinyharness logs`."
log = logging.getLogger(__name__)


async def receive_all(station: BotState) -> NoReturn:
    api = station.api
    pauses = clock.backing_off()
    offset = None
    seconds = TRIAL_POLL_SECONDS
    while True:
        try:
            if station.pipe.bot is None:
                await _introduce(station)
            updates = await _poll(station, offset, seconds)
        except error.TelegramError as failure:
            # An offset that has grown old could confirm an update that was never seen.
            offset = None
            seconds = TRIAL_POLL_SECONDS
            await api.wait_out("updates", failure, pauses)
            continue
        await station.pipe.report("updates", None)
        for _, album in itertools.groupby(updates, _album):
            await _take(station, list(album))
        pauses = clock.backing_off()
        seconds = POLL_SECONDS
        offset = updates[-1].update_id + 1 if updates else None


async def _introduce(station: BotState) -> None:
    bot = station.api.bot
    name = (await bot.get_me()).username
    with contextlib.suppress(error.TelegramError):  # It is only a menu.
        for user in station.allowed:
            await _show_the_menu(station, user)
    station.pipe.bot = name or ""
    await station.pipe.report("updates", None)


async def _show_the_menu(station: BotState, user: int) -> None:
    """To that user alone."""
    menu = [(name[1:], own.summary) for name, own in commands.OWN.items()]
    await station.api.bot.set_my_commands(menu, telegram.BotCommandScopeChat(user))


async def _poll(station: BotState, offset: int | None, seconds: int) -> Sequence[telegram.Update]:
    kinds = ("message", "callback_query")
    known = 0
    while True:
        updates = await station.api.bot.get_updates(offset, timeout=seconds, allowed_updates=kinds)
        # The pictures of an album arrive one by one, and belong to one prompt.
        if len(updates) <= known or not isinstance(_album(updates[-1]), tuple):
            return updates
        known = len(updates)
        await clock.pause(ALBUM_SECONDS)


def _album(update: telegram.Update) -> object:
    message = update.message
    return (
        (message.chat_id, message.media_group_id) if message and message.media_group_id else update.update_id
    )


async def _take(station: BotState, album: list[telegram.Update]) -> None:
    ledger = station.ledger
    if not (album := [each for each in album if each.update_id not in ledger.handled]):
        return
    update = album[0]
    chat = update.effective_chat
    user = update.effective_user
    message = update.effective_message
    if not (chat and user and chat.type == chat.PRIVATE and chat.id == user.id):
        return
    is_paired = await _pairs(station, update, user)
    if user.id not in station.allowed:
        return
    topic = message.message_thread_id if message and message.is_topic_message else None
    exchange = Exchange(station, Place(chat.id, topic), update.update_id)
    if is_paired:
        exchange.say("Paired. Only the allowed users are served.")
    shown = await _carry_out(exchange, album, ledger.begun)
    ledger.begun = None
    ledger.handled = [*ledger.handled, *(each.update_id for each in album)][-HANDLED_KEPT:]
    await station.keep()
    if update.callback_query:
        try:
            await station.api.bot.answer_callback_query(update.callback_query.id, shown or None)
        except error.TelegramError:  # It was pressed too long ago for that.
            if shown == button_presses.STALE:
                exchange.say(shown)
            await station.keep()


async def _pairs(station: BotState, update: telegram.Update, user: telegram.User) -> bool:
    said = ((update.message and update.message.text) or "").split()
    if len(said) != 2 or said[0] != "/start":
        return False
    if (await station.pipe.ask(Claim(said[1], user.id, user.full_name))).refusal:
        return False
    station.allowed.add(user.id)
    with contextlib.suppress(error.TelegramError):
        await _show_the_menu(station, user.id)
    return True


async def _carry_out(exchange: Exchange, album: list[telegram.Update], begun: Begun | None) -> str:
    press = album[0].callback_query
    sent = [each.message for each in album if each.message]
    again = begun is not None and begun.update == exchange.update
    try:
        try:
            if again and begun and not begun.is_prompt:
                what = (sent[0].text or "your voice note").split()[0] if sent else "a button"
                exchange.say(CUT_OFF.format(words.shortened(what, 40)))
            elif press:
                return await button_presses.take(
                    exchange, press.data or "", press.message.message_id if press.message else 0
                )
            elif sent:
                await messages.take(exchange, sent, again=again)
        except Refusal as refusal:
            await exchange.complain(refusal)
    except Exception:  # One update must not hold up all those behind it for good.
        log.exception("An update hit a defect.")
        exchange.say(DEFECT)
    return ""
