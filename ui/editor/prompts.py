"""Converts the blocks of an editor's message to a prompt and its images."""

import base64
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema as s

from protocol.conversation import Image
from protocol.errors import Code, Refusal
from protocol.images import as_image
from protocol.paths import seen_from
from protocol.text import decode
from protocol.views import SessionView
from ui.editor import markup

Block = (
    s.TextContentBlock
    | s.ImageContentBlock
    | s.AudioContentBlock
    | s.ResourceContentBlock
    | s.EmbeddedResourceContentBlock
)


@dataclasses.dataclass
class Prompt:
    typed: str = ""
    attached: list[str] = dataclasses.field(default_factory=list)
    images: list[Image] = dataclasses.field(default_factory=list)

    @property
    def text(self) -> str:
        return markup.paragraphs(self.typed, *self.attached)


def read(blocks: Sequence[Block], session: SessionView) -> Prompt:
    prompt = Prompt()
    was_text = False
    for block in blocks:
        match block:
            case s.TextContentBlock():
                prompt.typed += ("\n" if was_text else "") + block.text
            case s.ImageContentBlock():
                image = as_image(_decoded(block.data, "An image"))
                if not image:
                    raise Refusal(Code.BAD_REQUEST, "An image must be a PNG, JPEG, GIF or WebP.")
                prompt.images.append(image)
            case s.ResourceContentBlock():
                _mention(prompt, _name(block.uri, session))
            case s.EmbeddedResourceContentBlock():
                _embed(prompt, block.resource, _name(block.resource.uri, session))
            case _:
                raise Refusal(Code.BAD_REQUEST, "A prompt cannot hold audio. Send text, images or files.")
        was_text = isinstance(block, s.TextContentBlock)
        if not was_text and prompt.typed[-1:].strip():
            prompt.typed += " "
    prompt.typed = prompt.typed.strip()
    return prompt


def _mention(prompt: Prompt, name: str) -> None:
    if prompt.typed[-1:].strip():
        prompt.typed += " "
    prompt.typed += f'@"{name}"' if " " in name else f"@{name}"


def _embed(prompt: Prompt, resource: s.TextResourceContents | s.BlobResourceContents, name: str) -> None:
    _mention(prompt, name)
    if isinstance(resource, s.TextResourceContents):
        text = resource.text
    else:
        content = _decoded(resource.blob, name)
        if image := as_image(content):
            prompt.images.append(image)
            return
        text = _as_text(content, name)
    prompt.attached.append(f"{name}, as the editor has it:\n{markup.fenced(text)}")


def _as_text(content: bytes, name: str) -> str:
    decoded = decode(content)
    if not decoded.is_binary and decoded.is_exactly(content):
        return decoded.text
    raise Refusal(Code.BAD_REQUEST, f"{name} is neither text nor an image. Leave it out.")


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise Refusal(Code.BAD_REQUEST, f"{name} is not in base64.") from None


def _name(uri: str, session: SessionView) -> str:
    """Makes a path in the user's checkout relative, so that the model finds the same file in the worktree."""
    try:
        parts = urlsplit(uri)
        path = Path(unquote(parts.path))
        if parts.scheme != "file" or not path.is_absolute():
            return uri
        path = Path(os.path.realpath(path.parent), path.name)
    except ValueError:
        return uri
    root = next(filter(path.is_relative_to, (session.worktree, session.project)), None)
    name = seen_from(session.subfolder, str(path.relative_to(root))) if root else path
    return f"{name}{'#' if parts.fragment else ''}{parts.fragment}"
