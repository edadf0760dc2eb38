"""A server's result as a model gets it: text and one image. Any other content is saved as a file."""

import base64
import contextlib
import hashlib
import json
import mimetypes
from collections.abc import Callable
from typing import Any

import msgspec

from protocol.images import IMAGE_LIMIT, as_image
from protocol.tools.outcome import Outcome
from supervisor.base.wording import clipped_result

Json = dict[str, Any]
Save = Callable[[str, bytes], str]
"""Stores a file under a name, and returns its path."""


def as_an_outcome(answer: Json, save: Save, *, shows_an_image: bool = True) -> Outcome:
    texts = []
    picture = None
    shows_an_image = shows_an_image and not answer.get("isError")
    for part in answer.get("content", ()):
        inner = part.get("resource", part)
        if (content := _bytes_in(inner)) is None:
            texts.append(inner["text"] if "text" in inner else _link(inner))
            continue
        has_room = shows_an_image and picture is None and len(content) <= IMAGE_LIMIT
        if has_room and (picture := as_image(content)):
            continue
        texts.append(_saved(content, inner.get("mimeType") or "application/octet-stream", save))
    structured = answer.get("structuredContent")
    if structured is not None and not _is_repeated(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    text = clipped_result("\n".join(texts))
    if answer.get("isError"):
        return Outcome.failure(text or "The tool failed.")
    image = {"type": "image", **msgspec.to_builtins(picture)} if picture else {}
    return Outcome(image | {"output": text})


def _bytes_in(part: Json) -> bytes | None:
    with contextlib.suppress(KeyError, ValueError):
        return base64.b64decode(part["blob"] if "blob" in part else part["data"])
    return None


def _link(part: Json) -> str:
    uri = part.get("uri") or part.get("uriTemplate")
    if not uri:
        return f"[A part of type {part.get('type')} cannot be read.]"
    about = filter(
        None, (part.get("title") or part.get("name"), part.get("mimeType"), part.get("description"))
    )
    return "; ".join((f"Resource {uri}", *about))


def _saved(content: bytes, kind: str, save: Save) -> str:
    name = hashlib.sha256(content).hexdigest()[:12] + (mimetypes.guess_extension(kind) or "")
    try:
        return f"[{len(content):,} bytes of {kind[:100]} are in {save(name, content)}]"
    except OSError as error:
        return f"[{len(content):,} bytes of {kind[:100]} could not be saved: {error.strerror}.]"


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """A server should give its structured result as text too. SDKs wrap a plain value in one field."""
    forms = [
        structured,
        *(structured.values() if isinstance(structured, dict) and len(structured) == 1 else ()),
    ]
    parsed = list(map(_as_data, texts))
    return any(form in (texts, parsed, *texts, *parsed) for form in forms)


def _as_data(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
