"""The `file_read` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.tools.tool import Count, Data, Text, Tool


class FileRead(Tool, frozen=True):
    """Read a text file, image, PDF or notebook. The line numbers are not part of it."""

    name = "file_read"
    has_path = True
    permission_names = ("read",)
    verb = "Read"
    kind = "read"

    path: Text
    offset: Annotated[Count, Meta(description="First line, from 1")] = 1
    limit: Annotated[Count, Meta(description="Number of lines")] = 2000
    picture: Annotated[int, Meta(description="The number of a notebook's picture to see")] = 0

    @classmethod
    def location(cls, arguments: Data) -> tuple[str, int | None] | None:
        path = arguments.get("path")
        offset = arguments.get("offset")
        line = offset if isinstance(offset, int) and 0 < offset < 2**32 else None
        return (path, line) if isinstance(path, str) else None

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        content = result["content"].removesuffix("\n") if "nextOffset" not in result else result["content"]
        first = int(float(arguments.get("offset") or 1))
        lines = [f"{number}\t{line}" for number, line in enumerate(content.split("\n"), first)]
        if not result["content"] and "nextOffset" not in result:
            lines = ["[The file is empty.]" if first == 1 else "[The file ends before that line.]"]
        if "nextOffset" in result:
            total = f" It has {result['totalLines']} lines." if "totalLines" in result else ""
            lines.append(f"[The file goes on at offset {result['nextOffset']}.{total}]")
        if "savedAs" in result:
            lines.append(f"[Saved as {result['savedAs']}. Edits keep that.]")
        return "\n".join(lines)
