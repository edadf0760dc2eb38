"""The `tool_search` tool."""

from protocol.tools.tool import Text, Tool


class ToolSearch(Tool, frozen=True):
    """Find MCP tools by name or by a few words, and load them so that you can call them."""

    name = "tool_search"
    availability = "internal"
    verb = "Find tools"
    subject_argument = "query"

    query: Text
