"""The model sees a marker in place of a secret. What it writes back must not replace the real value."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from protocol.conversation import ToolCall
from protocol.tools.file_edit import FileEdit
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from supervisor.base.redaction import MARKER

EXPLANATION = f"{MARKER} stands for a secret that you are not shown"


class _Hidden(NamedTuple):
    before: str
    """What the model saw to the left of the marker, on its line."""
    value: str


def has_marker(call: ToolCall) -> bool:
    return MARKER in str(call.arguments)


def restored_call(
    call: ToolCall, tool: FileWrite | FileEdit, content: str, spans: Sequence[tuple[int, int]]
) -> ToolCall:
    """Returns the call with the file's secrets in place of the markers. `spans` locate them in `content`."""
    hidden = _hidden_in(content, spans)
    if isinstance(tool, FileWrite):
        return replace(call, arguments=call.arguments | {"content": _restored(tool.content, hidden)})
    edits = [
        {
            "old_text": _restored(edit.old_text, hidden),
            "new_text": _restored(edit.new_text, hidden),
            "replace_all": edit.replace_all,
        }
        for edit in tool.edits
    ]
    return replace(call, arguments=call.arguments | {"edits": edits})


def _hidden_in(content: str, spans: Sequence[tuple[int, int]]) -> list[_Hidden]:
    hidden = []
    line = ""
    position = 0
    for start, end in [*spans, (len(content), len(content))]:
        # A marker that is really in the file stands for itself.
        *plain, last = content[position:start].split(MARKER)
        for text, value in [*zip(plain, itertools.repeat(MARKER)), (last, content[start:end])]:
            line = (line + text).rpartition("\n")[2]
            if value:
                hidden.append(_Hidden(line.lstrip(), value))
            line += MARKER
        position = end
    return hidden


def _restored(text: str, hidden: list[_Hidden]) -> str:
    """Replaces each marker with its secret, which is identified by the text before it on its line."""
    first, *rest = text.split(MARKER)
    pieces = [first]
    line = first.rpartition("\n")[2]
    for after in rest:
        pieces += [_value_after(line.lstrip(), hidden), after]
        line = (line + MARKER + after).rpartition("\n")[2]
    return "".join(pieces)


def _value_after(before: str, hidden: list[_Hidden]) -> str:
    exact = {secret.value for secret in hidden if secret.before == before}
    # An edit may begin in the middle of a line, and may comment a line out.
    values = exact or {
        secret.value
        for secret in hidden
        if before and (secret.before.endswith(before) or secret.before == before.lstrip("#/ "))
    }
    if len(values) != 1:
        raise ToolError(
            f"{EXPLANATION}, and it is not clear which one is meant after {before!r}. "
            "Keep the start of that line as it is, or use file_edit on the other lines. Nothing was written."
        )
    return values.pop()
