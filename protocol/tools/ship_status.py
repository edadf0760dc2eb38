"""The `ship_status` tool."""

from protocol.states import Effect
from protocol.tools.tool import Tool


class ShipStatus(Tool, frozen=True):
    """Report the branch and its uncommitted changes, and whether it is ready to ship."""

    name = "ship_status"
    effect = Effect.COMMAND
    availability = "optional"
    verb = "Check status"
    kind = "execute"

    include_tests: bool = False
