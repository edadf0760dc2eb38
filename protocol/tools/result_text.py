"""The plain text that a model reads for a call's result. It is derived from the stored data."""

from protocol.conversation import ToolCall
from protocol.tools import declaration_of
from protocol.tools.tool import Data, as_fields

# Any tool's result can have these sentences. Each is shown in brackets, after the rest.
_NOTES = ("note", "sandbox", "earlierRun")


def result_text(call: ToolCall, result: Data) -> str:
    notes = [f"[{result[name]}]" for name in _NOTES if result.get(name)]
    rest = {name: value for name, value in result.items() if name not in _NOTES}
    body = _body(call, rest)
    return "\n".join([body.removesuffix("\n"), *notes]) if notes else body


def _body(call: ToolCall, result: Data) -> str:
    if result.get("error"):
        return "\n".join(map(str, filter(None, (f"Error: {result['error']}", result.get("output")))))
    if result.get("type") == "image":
        return str(result.get("output") or "An image.")
    if result.keys() == {"output"}:
        return str(result["output"]) or "(no output)"
    try:
        return declaration_of(call.name).text(call.arguments, result)
    except (AttributeError, KeyError, TypeError, ValueError):  # An imported result can have any shape.
        return as_fields(result)
