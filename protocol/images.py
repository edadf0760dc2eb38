"""Images for a model. Their type is detected from their content, never from their name."""

import base64

from protocol.conversation import Image

IMAGE_LIMIT = 5 * 1024 * 1024
IMAGES_IN_A_PROMPT = 4


def as_image(content: bytes) -> Image | None:
    if content.startswith(b"\x89PNG\r\n\x1a\n"):
        return Image("image/png", _encoded(content))
    if content.startswith(b"\xff\xd8\xff"):
        return Image("image/jpeg", _encoded(content))
    if content.startswith((b"GIF87a", b"GIF89a")):
        return Image("image/gif", _encoded(content))
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return Image("image/webp", _encoded(content))
    return None


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
