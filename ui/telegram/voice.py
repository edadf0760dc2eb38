"""Transcribes a voice note, with the endpoint or the local model that the settings name."""

import asyncio
import datetime
import importlib.util
import sys

import msgspec
import telegram

from protocol.attachments import ATTACHMENT_LIMIT
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.preferences import Voice
from protocol.telegram import GetVoiceKey
from ui import words
from ui.telegram.api import may_be_proxied, too_large
from ui.telegram.bot_state import BotState

LONGEST_MINUTES = 10
TIMEOUT_SECONDS = 300


class _Transcript(msgspec.Struct):
    text: str


def _failed(why: str) -> Refusal:
    return Refusal(Code.PROVIDER_FAILED, f"The note was not transcribed: {words.shortened(why, 300)}")


async def transcribe(state: BotState, note: telegram.Voice | telegram.Audio) -> str:
    settings = state.settings.voice
    _check(settings, note)
    audio = await state.api.download(note.file_id, "The note")
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            if settings.local_model:
                heard = await _locally(settings, audio)
            else:
                key = (await state.pipe.ask(GetVoiceKey())).key
                # Servers tell the format by the name.
                heard = await _remotely(settings, key, getattr(note, "file_name", None) or "note.ogg", audio)
    except TimeoutError:
        raise _failed(f"there was no result within {TIMEOUT_SECONDS // 60} minutes.") from None
    if not heard.strip():
        raise _failed("no words were heard in it.")
    return heard.strip()


def _check(settings: Voice, note: telegram.Voice | telegram.Audio) -> None:
    if not (settings.base_url or settings.local_model):
        raise Refusal(
            Code.BAD_CONFIG,
            "Voice notes need telegram.voice.baseUrl or telegram.voice.localModel in config.json.",
        )
    if settings.local_model and importlib.util.find_spec("faster_whisper") is None:
        raise Refusal(Code.BAD_CONFIG, "A local speech model needs TinyHarness's extra `voice`. Install it.")
    if (note.file_size or 0) > ATTACHMENT_LIMIT:
        raise too_large("The note")
    seconds = (
        note.duration.total_seconds() if isinstance(note.duration, datetime.timedelta) else note.duration
    )
    if seconds > LONGEST_MINUTES * 60:
        raise Refusal(Code.TOO_LARGE, f"A voice note may last {LONGEST_MINUTES} minutes.")


async def _remotely(settings: Voice, key: str | None, name: str, audio: bytes) -> str:
    import aiohttp  # Most runs never need it.

    url = f"{settings.base_url}/audio/transcriptions"
    form = aiohttp.FormData(
        {"model": settings.model} | ({"language": settings.language} if settings.language else {})
    )
    form.add_field("file", audio, filename=name)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = b""
    try:
        async with (
            aiohttp.ClientSession(trust_env=may_be_proxied(url)) as client,
            client.post(url, data=form, headers=headers, allow_redirects=False) as response,
        ):
            while len(body) < MIB:
                chunk = await response.content.read(MIB)
                if not chunk:
                    break
                body += chunk
    except (aiohttp.ClientError, ValueError) as error:
        raise _failed(f"{settings.base_url} cannot be reached ({type(error).__name__}).") from None
    if response.status in (401, 403):  # The body is not shown, since it may quote the key.
        raise _failed(f"{settings.base_url} {'refuses the' if key else 'needs a'} key.")
    try:
        return msgspec.json.decode(body, type=_Transcript).text
    except (msgspec.DecodeError, UnicodeDecodeError):
        said = body.decode(errors="replace")
        said = said.replace(key, "(redacted)") if key else said
        raise _failed(f"{settings.base_url} answered {response.status}: {said}") from None


async def _locally(settings: Voice, audio: bytes) -> str:
    """Transcribes in a child process, so that the model's memory is freed afterwards."""
    arguments = ("-P", "-m", "ui.telegram.whisper", settings.local_model or "", settings.language or "")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        heard, errors = await process.communicate(audio)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise _failed(
            errors.decode(errors="replace").strip().rpartition("\n")[2] or "the speech model ended."
        )
    return heard.decode(errors="replace")
