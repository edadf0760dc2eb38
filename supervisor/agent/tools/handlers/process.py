"""The `process` tool."""

import dataclasses
import re
from collections.abc import Callable

import trio

from protocol.errors import Refusal
from protocol.tools import parse_call
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.process import Process
from protocol.tools.shell import Shell
from supervisor.agent.tools import background, secret_markers
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base.concurrency import first_of
from supervisor.policy.verdicts import strictest
from supervisor.processes.background import BackgroundProcess
from supervisor.processes.runner import LONGEST_TIMEOUT_SECONDS

USUAL_WAIT_SECONDS = 60
_REPLY_SECONDS = 1
_QUIET_SECONDS = 0.1


@handles(Process)
class ProcessHandler(Handler[Process]):
    _name: str

    def acts_like(self) -> tuple[str, ...]:
        return (Shell.name,) if self.tool.input else ()

    async def prepare_further(self, prepared: Prepared) -> Prepared:
        session = self.context.session
        try:
            self._name = session.processes.find(session.state, self.tool.id)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        _matcher(self.tool.until)
        if not self.tool.input:
            return prepared
        if self._name not in session.processes.running:
            raise ToolError(f"Process {self._name} has ended, and takes no input.")
        if secret_markers.has_marker(self.call):
            raise ToolError(f"{secret_markers.EXPLANATION}, so it cannot be sent as input.")
        # The process may be a shell, so its input is judged as a command with the same access.
        started = parse_call(session.state.call_that_started(self._name), (Shell.name,))
        assert isinstance(started, Shell)
        as_a_command = Shell(self.tool.input, network=started.network, workdir=started.workdir)
        verdict = strictest(prepared.verdict, await self.verdict_on(as_a_command, None))
        preview = f"To {self._name}, which runs: {started.command}"
        return dataclasses.replace(prepared, verdict=verdict, preview=preview)

    async def run(self, prepared: Prepared) -> Finished:
        if not self.tool.input:
            return await self._attend()
        async with self.toolbox.spans.while_programs_run():
            return await self._attend()

    async def _attend(self) -> Finished:
        session = self.context.session
        tool = self.tool
        log = session.processes.log_of(self._name)
        matches = _matcher(tool.until)
        # A quick server is ready before its start returns, and the model may wait for that all the same.
        is_just_started = log.reads == 1 and session.state.processes[self._name].turn == self.context.id

        def is_seen() -> bool:
            return matches(log.text if is_just_started and not tool.input else log.unread)

        if process := session.processes.running.get(self._name):
            try:
                await self._send_and_wait(process, is_seen)
            except OSError as error:
                return Finished(Outcome.failure(f"The input was not sent, or only in part. {error}"))
        if tool.stop:
            await session.processes.stop(self._name)
        is_missing = tool.until and not is_seen()
        result = await background.standing(session, self._name)
        if is_missing:
            result.setdefault("note", "The new output does not have the text that you waited for.")
        return Finished(Outcome(result))

    async def _send_and_wait(self, process: BackgroundProcess, is_seen: Callable[[], bool]) -> None:
        session = self.context.session
        tool = self.tool

        async def ended() -> None:
            await session.changed.until(lambda: self._name not in session.processes.running)

        async def printed() -> None:
            await process.changed.until(lambda: tool.until and is_seen())

        async def replied() -> None:
            await process.changed.next.wait()
            await trio.sleep(_QUIET_SECONDS)

        if tool.input:  # Few programs read before a line has ended.
            await process.send(tool.input.removesuffix("\n").encode() + b"\n")
        if tool.wait or tool.until:
            with trio.move_on_after(min(tool.wait or USUAL_WAIT_SECONDS, LONGEST_TIMEOUT_SECONDS)):
                await first_of(ended, printed)
        elif tool.input:
            with trio.move_on_after(_REPLY_SECONDS):
                await first_of(ended, replied)


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Takes only `|`, `.*`, `^` and `$`. A whole regular expression could hang the supervisor."""
    if "|" in pattern and (group := re.fullmatch(r"\(([^()]*)\)", pattern)):
        pattern = group[1]
    if re.search(r"(?<!\\)\\[A-Za-z]|\[\w-\w|\(\?|\.\+|(?<!\\)\([^)]*\|", pattern):
        raise ToolError("`until` is plain text, with | between alternatives and .* for any text.")
    alternatives = []
    for alternative in filter(None, pattern.lower().split("|")):
        in_lines = re.sub(r"\A\^|(?<![\\ ])(?<!\A)\$\Z", "\n", alternative)
        alternatives.append([re.sub(r"\\(.)", r"\1", part) for part in in_lines.split(".*")])

    def has_in_order(text: str, parts: list[str]) -> bool:
        position = 0
        for part in parts:
            position = text.find(part, position)
            if position < 0:
                return False
            position += len(part)
        return True

    return lambda text: any(has_in_order(f"\n{text.lower()}\n", parts) for parts in alternatives)
