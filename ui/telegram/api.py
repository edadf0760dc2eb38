"""Telegram's Bot API. A temporary failure is reported to the supervisor and waited out."""

import datetime
import itertools
from collections.abc import Iterator, Sequence
from urllib.parse import quote, urlsplit

import telegram
from telegram import error
from telegram.request import HTTPXRequest

from protocol.attachments import ATTACHMENT_LIMIT, MEGABYTE
from protocol.errors import Code, Refusal
from protocol.hosts import is_loopback
from protocol.telegram import Button, Place, Span
from ui import words
from ui.telegram import clock, text
from ui.telegram.pipe import Pipe

REQUEST_SECONDS = 20
TRANSFER_SECONDS = 300
DOWNLOAD_TRIES = 6
# Telegram would fetch whatever address a model has written.
_NO_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)
_SHORT_LABEL = 16


def may_be_proxied(url: str) -> bool:
    """A loopback address bypasses the proxy, which would reach its own machine instead of this one."""
    return not is_loopback(urlsplit(url).hostname)


def too_large(what: str) -> Refusal:
    limit = ATTACHMENT_LIMIT // MEGABYTE
    return Refusal(Code.TOO_LARGE, f"{what} is over {limit} MB, which is all that Telegram lets a bot fetch.")


class Api:
    def __init__(self, token: str, url: str, pipe: Pipe) -> None:
        self._token = token
        self._pipe = pipe
        self._files = f"{url}/file/bot{token}/"
        request = HTTPXRequest(
            read_timeout=REQUEST_SECONDS,
            write_timeout=REQUEST_SECONDS,
            connect_timeout=REQUEST_SECONDS,
            media_write_timeout=TRANSFER_SECONDS,
            httpx_kwargs={"trust_env": may_be_proxied(url)},
        )
        self.bot = telegram.Bot(token, f"{url}/bot", f"{url}/file/bot", request, request)
        self.bot_id = token.partition(":")[0]

    def without_the_token(self, said: str) -> str:
        return said.replace(self._token.partition(":")[2], "(redacted)")

    def explained(self, failure: error.TelegramError) -> str:
        detail = words.shortened(self.without_the_token(failure.message), 200).rstrip(".")
        match failure:
            case error.InvalidToken():
                return "Telegram refuses the token. Give `tinyharness telegram setup` one from @BotFather."
            case error.Conflict():
                return f"Another program takes this bot's updates ({detail}). Stop it, or use another bot."
            case error.RetryAfter():
                return f"Telegram asks us to slow down ({detail})."
            case error.Forbidden() | error.BadRequest():
                return f"Telegram refuses a request ({detail})."
        return f"Telegram cannot be reached ({detail})."

    async def wait_out(self, subject: str, failure: error.TelegramError, pauses: Iterator[float]) -> None:
        await self._pipe.report(subject, self.explained(failure))
        asked = failure.retry_after if isinstance(failure, error.RetryAfter) else 0
        seconds = asked.total_seconds() if isinstance(asked, datetime.timedelta) else asked
        await clock.pause(max(next(pauses), seconds))

    async def send(self, place: Place, spans: Sequence[Span], buttons: Sequence[Button]) -> int:
        sent = await self.bot.send_message(
            place.chat,
            text.unstyled(spans),
            entities=list(_entities(spans)),
            reply_markup=_keyboard(buttons),
            message_thread_id=place.topic,
            link_preview_options=_NO_PREVIEW,
        )
        return sent.message_id

    async def send_quietly(self, place: Place, said: str, buttons: Sequence[Button]) -> int:
        sent = await self.bot.send_message(
            place.chat,
            said,
            reply_markup=_keyboard(buttons),
            message_thread_id=place.topic,
            link_preview_options=_NO_PREVIEW,
            disable_notification=True,
        )
        return sent.message_id

    async def edit(self, chat: int, message: int, said: str, buttons: Sequence[Button]) -> None:
        await self.bot.edit_message_text(
            said, chat, message, reply_markup=_keyboard(buttons), link_preview_options=_NO_PREVIEW
        )

    async def send_file(self, place: Place, name: str, content: bytes) -> None:
        try:
            await self.bot.send_document(
                place.chat,
                content,
                filename=name,
                message_thread_id=place.topic,
                read_timeout=TRANSFER_SECONDS,
            )
        except error.NetworkError as failure:
            # The library takes a 413 for an outage, and waiting would hold up the chat for good.
            if "too large" in failure.message.lower():
                raise Refusal(Code.TOO_LARGE, f"Telegram finds {name} too large.") from None
            raise

    async def download(self, file: str, what: str) -> bytes:
        pauses = clock.backing_off()
        tries = itertools.count(1)
        try:
            while True:
                try:
                    return await self._download(file, what)
                except error.TelegramError as failure:
                    if isinstance(failure, error.BadRequest) or next(tries) == DOWNLOAD_TRIES:
                        said = f"{what} could not be fetched. {self.explained(failure)} Send it again."
                        raise Refusal(Code.PROVIDER_FAILED, said) from None
                    await self.wait_out("download", failure, pauses)
        finally:
            await self._pipe.report("download", None)

    async def _download(self, file: str, what: str) -> bytes:
        found = await self.bot.get_file(file)
        if (found.file_size or 0) > ATTACHMENT_LIMIT:
            raise too_large(what)
        # The library's own download would read any file of this machine that the server names.
        address = found.file_path or ""
        if not address.startswith(self._files):
            raise Refusal(Code.BAD_REQUEST, f"Telegram gave no address for {what}.")
        address = self._files + quote(address.removeprefix(self._files))
        return await self.bot.request.retrieve(address, read_timeout=TRANSFER_SECONDS)


def _entities(spans: Sequence[Span]) -> Iterator[telegram.MessageEntity]:
    offset = 0
    for span in spans:
        length = text.units(span.text)
        for style in span.styles:
            yield telegram.MessageEntity(style, offset, length, language=span.language or None)
        offset += length


def _keyboard(buttons: Sequence[Button]) -> telegram.InlineKeyboardMarkup | None:
    rows: list[list[telegram.InlineKeyboardButton]] = []
    for button in buttons:
        key = telegram.InlineKeyboardButton(button.label, callback_data=button.data)
        if rows and len(rows[-1]) < 3 and all(len(other.text) <= _SHORT_LABEL for other in (*rows[-1], key)):
            rows[-1].append(key)
        else:
            rows.append([key])
    return telegram.InlineKeyboardMarkup(rows) if rows else None
