"""The `shell` tool."""

import json
from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Printed
from protocol.tools.process import process_text, standing_of
from protocol.tools.tool import Count, Data, Text, Tool

# Linux passes no argument of 128 KiB or more to a program.
COMMAND_BYTES = 128_000
NO_OUTPUT = "(no output)"


class Shell(Tool, frozen=True):
    """Run a command in a new Bash: cd and variables do not last. What `&` starts ends with the turn."""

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
    workdir: str = ""
    background: Annotated[bool, Meta(description="Keep it running across turns, as for a server")] = False

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        folder = f"# In {json.dumps(arguments['workdir'])}:\n" if arguments.get("workdir") else ""
        lasting = "# In the background, also after this turn:\n" if arguments.get("background") else ""
        return lasting + folder + super().subject(arguments, preview)

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        if "process" in result:
            return process_text(result)
        output = str(result["output"])
        if result.get("timedOut"):
            ending = "Timed out, and was ended. Raise `timeout`, or use `background`."
        elif result.get("cancelled"):
            ending = "Stopped by the user."
        elif result["exitCode"]:
            ending = f"Exit code {result['exitCode']}"
        else:
            return output
        return f"{output.rstrip()}\n[{ending}]"

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return Printed(
            str(result.get("output", "")),
            str(arguments.get("command")),
            result.get("exitCode"),
            bool(result.get("timedOut")),
            " ".join(filter(None, (standing_of(result), result.get("note"), result.get("sandbox")))),
        )
