"""The `file_read` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.tools.tool import Count, Data, Text, Tool


class FileRead(Tool, frozen=True):
    """Read a text file or an image. A long one comes in pages: pass nextOffset as offset."""

    name = "file_read"
    has_path = True
    permission_names = ("read",)
    verb = "Read"
    kind = "read"

    path: Text
    offset: Annotated[Count, Meta(description="First line, from 1")] = 1
    limit: Annotated[Count, Meta(description="Number of lines")] = 2000

    @classmethod
    def location(cls, arguments: Data) -> tuple[str, int | None] | None:
        path = arguments.get("path")
        offset = arguments.get("offset")
        line = offset if isinstance(offset, int) and 0 < offset < 2**32 else None
        return (path, line) if isinstance(path, str) else None
