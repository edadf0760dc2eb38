"""The `run_tests` tool."""

from typing import Literal

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Printed
from protocol.tools.tool import Data, Tool


class RunTests(Tool, frozen=True):
    """Run the project's tests. The mode smart picks those related to what this session has changed."""

    name = "run_tests"
    effect = Effect.COMMAND
    availability = "optional"
    permission_names = ("bash", "shell")
    verb = "Test"
    kind = "execute"
    approval_question = "Run the tests?"

    mode: Literal["discover", "smart", "all", "pattern"] = "smart"
    pattern: str = ""

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return test_report(result) or super().display(arguments, result)


def test_report(result: Data) -> Printed | None:
    if "outputExcerpt" not in result:
        return None
    counts = {name: result[name] for name in ("passed", "failed", "skipped")}
    # All are 0 for a runner whose report we cannot read.
    tally = (
        ", ".join(f"{count} {name}" for name, count in counts.items()) + "." if any(counts.values()) else ""
    )
    text = f"{result['outputExcerpt']}\n{tally}".strip()
    return Printed(text, "", result.get("exitCode"), bool(result.get("timedOut")), result.get("sandbox", ""))
