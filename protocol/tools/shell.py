"""The `shell` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Printed
from protocol.tools.tool import Count, Data, Text, Tool

# Linux passes no argument of 128 KiB or more to a program.
COMMAND_BYTES = 128_000
NO_OUTPUT = "(no output)"


class Shell(Tool, frozen=True):
    """Run a command in the workspace."""

    name = "shell"
    effect = Effect.COMMAND
    permission_names = ("bash", "shell")
    verb = "Run"
    kind = "execute"
    approval_question = "Run this command?"
    subject_argument = "command"

    command: Text
    timeout: Annotated[Count, Meta(description="Seconds")] = 120
    network: Annotated[bool, Meta(description="Ask the user for network access")] = False
    reads: Annotated[
        tuple[Text, ...], Meta(max_length=8, description="Ask to read these paths in the home folder")
    ] = ()

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return Printed(
            str(result.get("output", "")),
            str(arguments.get("command")),
            result.get("exitCode"),
            bool(result.get("timedOut")),
            str(result.get("sandbox", "")),
        )
