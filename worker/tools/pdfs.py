"""The text of a PDF, page by page."""

import io
import logging
from collections.abc import Iterator

from protocol.tools.outcome import ToolError


def is_one(content: bytes) -> bool:
    return content.startswith(b"%PDF-")


def lines_of(name: str, content: bytes) -> Iterator[str]:
    """A page is read only when its lines are asked for, since a long book would take minutes."""
    import pypdf  # Few turns need it, and every worker would pay for it.

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = pypdf.PdfReader(io.BytesIO(content)).pages
        for number, page in enumerate(pages, 1):
            yield f"<<page {number} of {len(pages)}>>"
            text = page.extract_text().encode(errors="replace").decode().strip()
            yield from text.splitlines() or ["[This page has no text. It may be a scan.]"]
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError(f"{name} needs a password.") from None
    except Exception as error:  # A damaged file can raise almost anything in pypdf.
        raise ToolError(f"{name} cannot be read as a PDF ({error}).") from None
