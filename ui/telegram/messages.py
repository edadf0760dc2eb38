"""What a message means: a command, an answer, or a prompt with its attachments."""

from collections.abc import Sequence

import telegram

from protocol import requests as q
from protocol.attachments import ATTACHMENT_LIMIT
from protocol.conversation import Image
from protocol.errors import Code, Refusal
from protocol.images import IMAGE_LIMIT, IMAGES_IN_A_PROMPT, as_image
from protocol.states import OPEN_TURN_STATES
from protocol.telegram import Upload
from ui import words
from ui.decisions import Decision
from ui.telegram import buttons, commands, text, voice
from ui.telegram.api import too_large
from ui.telegram.update_handler import Exchange

UPLOADS_IN_A_PROMPT = 10


async def take(exchange: Exchange, album: Sequence[telegram.Message], *, again: bool) -> None:
    """With `again`, it was a prompt before a crash, and must not now be taken for anything else."""
    message = album[0]
    said = "\n\n".join(filter(None, (each.text or each.caption for each in album))).strip()
    # What someone else wrote is never a command.
    if (
        message.text
        and not message.forward_origin
        and words.is_command(line := commands.as_typed_elsewhere(said))
    ):
        return await commands.run(exchange, line)
    if not (said or message.effective_attachment):
        return None  # Such as the notice that a topic was made.
    binding = exchange.binding
    uploads = [upload for each in album if (upload := _upload(each))]
    if len(uploads := [*exchange.chat.uploads, *uploads]) > UPLOADS_IN_A_PROMPT:
        raise Refusal(
            Code.TOO_LARGE, f"A prompt may have {UPLOADS_IN_A_PROMPT} files. Say what to do with these."
        )
    if spoken := message.voice or message.audio:
        heard = await voice.transcribe(exchange.station, spoken)
        exchange.say([*text.bold("Heard: "), *text.plain(heard)])
        exchange.station.changes.announce()
        said = f"{said}\n\n{heard}".strip()
    elif message.effective_attachment and len(uploads) == len(exchange.chat.uploads):
        raise Refusal(Code.BAD_REQUEST, "Send text, a voice note, a photo or a document.")
    if not said:
        exchange.chat.uploads = uploads
        return exchange.say(f"With your next message: {', '.join(each.name for each in uploads)}.")
    if not (again or uploads) and (asked := await _asked_in_words(exchange)) and asked.typed:
        await exchange.perform(asked.typed(said), typed=True)
    else:
        binding.asking = None
        await _prompt(exchange, said, uploads, again=again)


def _upload(message: telegram.Message) -> Upload | None:
    found = message.document or (message.photo[-1] if message.photo else None)
    if found is None:
        return None
    name = words.shortened(getattr(found, "file_name", "photo.jpg") or "file", 200)
    if (found.file_size or 0) > ATTACHMENT_LIMIT:
        raise too_large(name)
    return Upload(found.file_id, name)


async def _asked_in_words(exchange: Exchange) -> Decision | None:
    binding = exchange.binding
    if binding.asking and (asked := buttons.query(binding.session, binding.asking)).typed:
        return asked
    awaited = buttons.awaited(*await exchange.look())
    # What was written before the question was put cannot be its answer.
    if awaited is None or not (binding.awaited or "").startswith(f"{awaited.id} "):
        return None
    return next((asked for asked in awaited.follow_ups if asked.id == binding.note_for), awaited)


async def _prompt(exchange: Exchange, said: str, uploads: list[Upload], *, again: bool) -> None:
    station = exchange.station
    paths, images = await _attach(exchange, uploads)
    prompt = "\n\n".join([said, "\n".join(f"Attached: {path}" for path in paths)]).strip()
    before, _ = await exchange.look()
    await exchange.begin(is_prompt=True)
    key = f"telegram-{station.api.bot_id}-{exchange.update}"
    try:
        turn = await station.ask(q.Send(prompt, key, not images, tuple(images), session=exchange.session))
    except Refusal as refusal:
        if not (
            again and refusal.code == Code.KEY_CONFLICT
        ):  # A note may be heard differently the second time.
            exchange.chat.uploads = uploads
            raise
        turn = None
    exchange.chat.uploads = []
    if turn is None or turn.state not in OPEN_TURN_STATES:
        return
    if any(aside.voice == "user" for aside in turn.asides):
        exchange.say("The model hears this before its next step.")
    elif turn.behind:
        exchange.say(f"Queued. {turn.reason}")
    elif before.carries:
        exchange.say(words.carried(before))


async def _attach(exchange: Exchange, uploads: list[Upload]) -> tuple[list[str], list[Image]]:
    """A picture that does not fit into the prompt can still be read from its file."""
    paths = []
    images = []
    try:
        for upload in uploads:
            content = await exchange.station.api.download(upload.id, upload.name)
            paths.append(await exchange.station.ask(q.Attach(exchange.session, upload.name, content)))
            if len(content) <= IMAGE_LIMIT and (image := as_image(content)):
                images.append(image)
    except Refusal as refusal:
        exchange.chat.uploads = []  # Or every later prompt would fail with them.
        raise Refusal(refusal.code, f"{refusal.message} The prompt and its files were not sent.") from None
    return paths, images[:IMAGES_IN_A_PROMPT]
