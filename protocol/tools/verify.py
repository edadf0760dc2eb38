"""The `verify` tool."""

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.run_tests import test_report
from protocol.tools.tool import Data, Tool


class Verify(Tool, frozen=True):
    """Run the project's tests."""

    name = "verify"
    effect = Effect.COMMAND
    availability = "internal"
    permission_names = ("bash", "shell")
    verb = "Test"
    kind = "execute"

    pattern: str = ""

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return test_report(result) or super().display(arguments, result)
