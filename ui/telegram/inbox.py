"""Polls for updates, and takes them in order. None is confirmed until the ledger has it as handled."""

import contextlib
import itertools
import logging
from collections.abc import Sequence
from typing import NoReturn

import telegram
from telegram import error

from protocol.errors import Refusal
from protocol.telegram import Claim, InProgressUpdate, Place
from ui import words
from ui.telegram import button_presses, clock, commands, messages
from ui.telegram.bot_state import BotState
from ui.telegram.update_handler import UpdateHandler

POLL_SECONDS = 50
TRIAL_POLL_SECONDS = 5
ALBUM_SECONDS = 1
HANDLED_KEPT = 200
CUT_OFF = "A restart cut this off, so it may or may not have been done. It was not repeated: {}"
DEFECT = "TinyHarness hit an internal error with that. See `tinyharness logs`."
log = logging.getLogger(__name__)


async def receive_all(state: BotState) -> NoReturn:
    api = state.api
    pauses = clock.backing_off()
    offset = None
    seconds = TRIAL_POLL_SECONDS
    while True:
        try:
            if state.pipe.bot is None:
                await _introduce(state)
            updates = await _poll(state, offset, seconds)
        except error.TelegramError as failure:
            # An offset that has grown old could confirm an update that was never seen.
            offset = None
            seconds = TRIAL_POLL_SECONDS
            await api.wait_out("updates", failure, pauses)
            continue
        await state.pipe.report("updates", None)
        for _, album in itertools.groupby(updates, _album):
            await _take(state, list(album))
        pauses = clock.backing_off()
        seconds = POLL_SECONDS
        offset = updates[-1].update_id + 1 if updates else None


async def _introduce(state: BotState) -> None:
    bot = state.api.bot
    name = (await bot.get_me()).username
    with contextlib.suppress(error.TelegramError):  # The bot works without its menu.
        for user in state.allowed:
            await _show_the_menu(state, user)
    state.pipe.bot = name or ""
    await state.pipe.report("updates", None)


async def _show_the_menu(state: BotState, user: int) -> None:
    """Sets the menu of slash commands for this user only."""
    menu = [(name[1:], entry.summary) for name, entry in commands.CHAT_COMMANDS.items()]
    await state.api.bot.set_my_commands(menu, telegram.BotCommandScopeChat(user))


async def _poll(state: BotState, offset: int | None, seconds: int) -> Sequence[telegram.Update]:
    kinds = ("message", "callback_query")
    known = 0
    while True:
        updates = await state.api.bot.get_updates(offset, timeout=seconds, allowed_updates=kinds)
        # The pictures of an album arrive one by one, and belong to one prompt.
        if len(updates) <= known or not isinstance(_album(updates[-1]), tuple):
            return updates
        known = len(updates)
        await clock.pause(ALBUM_SECONDS)


def _album(update: telegram.Update) -> object:
    message = update.message
    if message and message.media_group_id:
        return message.chat_id, message.media_group_id
    return update.update_id


async def _take(state: BotState, album: list[telegram.Update]) -> None:
    ledger = state.ledger
    album = [update for update in album if update.update_id not in ledger.handled]
    if not album:
        return
    update = album[0]
    chat = update.effective_chat
    user = update.effective_user
    message = update.effective_message
    if not (chat and user and chat.type == chat.PRIVATE and chat.id == user.id):
        return
    is_paired = await _pairs(state, update, user)
    if user.id not in state.allowed:
        return
    topic = message.message_thread_id if message and message.is_topic_message else None
    handler = UpdateHandler(state, Place(chat.id, topic), update.update_id)
    if is_paired:
        handler.say("Paired. Only the allowed users are served.")
    shown = await _dispatch(handler, album, ledger.begun)
    ledger.begun = None
    ledger.handled = [*ledger.handled, *(update.update_id for update in album)][-HANDLED_KEPT:]
    await state.save()
    if update.callback_query:
        try:
            await state.api.bot.answer_callback_query(update.callback_query.id, shown or None)
        except error.TelegramError:  # The press is too old to be answered.
            if shown == button_presses.STALE:
                handler.say(shown)
            await state.save()


async def _pairs(state: BotState, update: telegram.Update, user: telegram.User) -> bool:
    said = ((update.message and update.message.text) or "").split()
    if len(said) != 2 or said[0] != "/start":
        return False
    if (await state.pipe.ask(Claim(said[1], user.id, user.full_name))).refusal:
        return False
    state.allowed.add(user.id)
    with contextlib.suppress(error.TelegramError):
        await _show_the_menu(state, user.id)
    return True


async def _dispatch(
    handler: UpdateHandler, album: list[telegram.Update], begun: InProgressUpdate | None
) -> str:
    press = album[0].callback_query
    sent = [update.message for update in album if update.message]
    again = begun is not None and begun.update == handler.update
    try:
        try:
            if again and begun and not begun.is_prompt:
                what = (sent[0].text or "your voice note").split()[0] if sent else "a button"
                handler.say(CUT_OFF.format(words.shortened(what, 40)))
            elif press:
                return await button_presses.take(
                    handler, press.data or "", press.message.message_id if press.message else 0
                )
            elif sent:
                await messages.take(handler, sent, again=again)
        except Refusal as refusal:
            await handler.report_refusal(refusal)
    except Exception:  # One update must not hold up all those behind it for good.
        log.exception("An update hit a defect.")
        handler.say(DEFECT)
    return ""
