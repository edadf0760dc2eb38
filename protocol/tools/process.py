"""The `process` tool. It is offered along with `shell`."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Printed
from protocol.tools.tool import Data, Text, Tool


class Process(Tool, frozen=True):
    """Read a background process's new output, after any input, wait or stop."""

    name = "process"
    availability = "internal"
    verb = "Check"
    kind = "execute"
    approval_question = "Send this input?"
    subject_argument = "input"

    id: Text
    wait: Annotated[float, Meta(ge=0, description="Seconds to wait for its exit, or for `until`")] = 0
    until: Annotated[str, Meta(max_length=500, description="Text in its output, such as ready|error")] = ""
    input: Annotated[str, Meta(max_length=16_000)] = ""
    stop: bool = False

    @classmethod
    def effect_of(cls, arguments: Data) -> Effect:
        """Input can make a process do anything. Waiting or stopping again does no harm."""
        return Effect.COMMAND if arguments.get("input") else Effect.READ

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return process_text(result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "process" not in result:
            return super().display(arguments, result)
        return Printed(result["output"], exit_code=result.get("exitCode"), warning=standing_of(result))


def standing_of(result: Data) -> str:
    if "process" not in result:
        return ""
    ports = (
        f" Port {port['port']} opens for the user at {port['url']} ." for port in result.get("ports", ())
    )
    return f"Process {result['process']}: {result['standing']}.{''.join(ports)}"


def process_text(result: Data) -> str:
    return f"{result['output'].rstrip() or '(no new output)'}\n[{standing_of(result)}]"
