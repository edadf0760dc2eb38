"""The `recall` tool."""

from protocol.tools.tool import Text, Tool


class Recall(Tool, frozen=True):
    """Search this project's earlier conversations, for what was done or decided and why."""

    name = "recall"
    verb = "Recall"

    query: Text
