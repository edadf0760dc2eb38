"""What a message means: a slash command, an answer, or a prompt with its attachments."""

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
from ui.telegram.update_handler import UpdateHandler

UPLOADS_IN_A_PROMPT = 10


async def take(handler: UpdateHandler, album: Sequence[telegram.Message], *, again: bool) -> None:
    """Handles a message. `again` means that it began as a prompt before a crash, and must stay one."""
    message = album[0]
    said = "\n\n".join(filter(None, (part.text or part.caption for part in album))).strip()
    line = commands.normalize_slash_command(said)
    # A forwarded message is someone else's text, so it never runs anything.
    if message.text and not message.forward_origin and words.is_slash_or_shell_command(line):
        return await commands.run(handler, line)
    if not (said or message.effective_attachment):
        return None  # Such as the notice that a topic was made.
    binding = handler.binding
    uploads = [*handler.chat.uploads, *filter(None, map(_upload, album))]
    if len(uploads) > UPLOADS_IN_A_PROMPT:
        raise Refusal(
            Code.TOO_LARGE, f"A prompt may have {UPLOADS_IN_A_PROMPT} files. Say what to do with these."
        )
    if spoken := message.voice or message.audio:
        heard = await voice.transcribe(handler.state, spoken)
        handler.say([*text.bold("Heard: "), *text.plain(heard)])
        handler.state.changes.announce()
        said = f"{said}\n\n{heard}".strip()
    elif message.effective_attachment and len(uploads) == len(handler.chat.uploads):
        raise Refusal(Code.BAD_REQUEST, "Send text, a voice note, a photo or a document.")
    if not said:
        handler.chat.uploads = uploads
        return handler.say(f"With your next message: {', '.join(upload.name for upload in uploads)}.")
    asked = None if again or uploads else await _text_question(handler)
    if asked and asked.typed:
        await handler.perform(asked.typed(said), typed=True)
    else:
        binding.asking = None
        await _prompt(handler, said, uploads, again=again)


def _upload(message: telegram.Message) -> Upload | None:
    found = message.document or (message.photo[-1] if message.photo else None)
    if found is None:
        return None
    name = words.shortened(getattr(found, "file_name", "photo.jpg") or "file", 200)
    if (found.file_size or 0) > ATTACHMENT_LIMIT:
        raise too_large(name)
    return Upload(found.file_id, name)


async def _text_question(handler: UpdateHandler) -> Decision | None:
    binding = handler.binding
    if binding.asking:
        query = buttons.query(binding.session, binding.asking)
        if query.typed:
            return query
    awaited = buttons.awaited(*await handler.read_session())
    # What was written before the question was put cannot be its answer.
    if awaited is None or not (binding.awaited or "").startswith(f"{awaited.id} "):
        return None
    return next((asked for asked in awaited.follow_ups if asked.id == binding.note_for), awaited)


async def _prompt(handler: UpdateHandler, said: str, uploads: list[Upload], *, again: bool) -> None:
    state = handler.state
    paths, images = await _attach(handler, uploads)
    prompt = "\n\n".join([said, "\n".join(f"Attached: {path}" for path in paths)]).strip()
    before, _ = await handler.read_session()
    await handler.begin(is_prompt=True)
    key = f"telegram-{state.api.bot_id}-{handler.update}"
    try:
        turn = await state.ask(q.Send(prompt, key, not images, tuple(images), session=handler.session))
    except Refusal as refusal:
        # A voice note may be transcribed differently the second time, which makes its key conflict.
        if not (again and refusal.code == Code.KEY_CONFLICT):
            handler.chat.uploads = uploads
            raise
        turn = None
    handler.chat.uploads = []
    if turn is None or turn.state not in OPEN_TURN_STATES:
        return
    if any(note.voice == "user" for note in turn.asides):
        handler.say("The model hears this before its next step.")
    elif turn.behind:
        handler.say(f"Queued. {turn.reason}")
    elif before.carries:
        handler.say(words.carried_changes_note(before))


async def _attach(handler: UpdateHandler, uploads: list[Upload]) -> tuple[list[str], list[Image]]:
    """Saves each upload as a file. Images that fit into the prompt are also returned."""
    paths = []
    images = []
    try:
        for upload in uploads:
            content = await handler.state.api.download(upload.id, upload.name)
            paths.append(await handler.state.ask(q.Attach(handler.session, upload.name, content)))
            image = as_image(content) if len(content) <= IMAGE_LIMIT else None
            if image:
                images.append(image)
    except Refusal as refusal:
        handler.chat.uploads = []  # Or every later prompt would fail with them.
        raise Refusal(refusal.code, f"{refusal.message} The prompt and its files were not sent.") from None
    return paths, images[:IMAGES_IN_A_PROMPT]
