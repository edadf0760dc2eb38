"""The supervisor's end of a runner: one sandbox, started on first use, and the commands run in it."""

import os
from collections.abc import Callable

import msgspec
import trio

from protocol.channel import Channel
from protocol.errors import Failure
from protocol.sandbox import (
    Finished,
    Notice,
    Order,
    Pause,
    Policy,
    Progress,
    Ready,
    Resume,
    Run,
    Serve,
    Signalled,
    Terminate,
    Unavailable,
)
from supervisor.processes.children import Child, Children, inherit

MODULE = "worker.sandbox.runner"
END_SECONDS = 10
LONGEST_TIMEOUT_SECONDS = 24 * 60 * 60


class RunnerLost(Exception):
    """The sandbox could not be built, or died during a command. The argument is a sentence for the user."""


class Runner:
    def __init__(self, children: Children, policy: Policy) -> None:
        self._children = children
        self._policy = policy
        self._link: tuple[Child, Channel] | None = None
        self.left_running = False
        """Whether any process was still there when the latest command ended."""
        self.listens_on_the_host = False
        self.over_limit: str | None = None
        """Why the watchdog ended this runner's processes. It is cleared once it has been reported."""
        self._answering = trio.CancelScope()
        self._ending: Child | None = None

    async def run(self, order: Run, show: Callable[[str], None] = lambda _: None) -> Finished:
        finished = await self._ask(order, order.timeout, show)
        assert isinstance(finished, Finished)
        self.left_running = finished.left_running
        if self._link:
            # One write can fill a disk between two of the watchdog's checks.
            await self._children.watchdog.check()
        if reason := self.take_reason():
            raise RunnerLost(reason)
        return finished

    async def serve(self, order: Serve) -> None:
        notice = await self._ask(order, 0, lambda _: None)
        if isinstance(notice, Finished):
            raise RunnerLost(notice.output)
        self.listens_on_the_host = isinstance(notice, Ready) and notice.listens_on_the_host

    @property
    def pid(self) -> int | None:
        return self._link[0].process.pid if self._link else None

    async def pause(self) -> int:
        """Pauses the sandbox's processes, and returns how many were still running."""
        paused = await self._signal(Pause())
        self._children.watchdog.forget(self)
        return paused

    async def end_because(self, reason: str) -> None:
        self.over_limit = reason
        self._answering.cancel()
        await self.end()

    def take_reason(self) -> str | None:
        reason = self.over_limit
        self.over_limit = None
        return reason

    async def resume(self) -> None:
        await self._signal(Resume())

    async def terminate(self) -> None:
        await self._signal(Terminate())

    async def end(self) -> None:
        """When this returns, every process that was started here is gone."""
        if self._link:
            (self._ending, channel) = self._link
            self._link = None
            self.left_running = False
            self._children.watchdog.forget(self)
            channel.close()
        if self._ending:  # The watchdog may have begun to end it already.
            await self._ending.end(END_SECONDS)
            self._ending = None

    async def _signal(self, order: Pause | Resume | Terminate) -> int:
        try:
            notice = await self._ask(order, 0, lambda _: None) if self._link else None
        except RunnerLost:
            return 0
        return notice.processes if isinstance(notice, Signalled) else 0

    async def _ask(self, order: Order, seconds: float, show: Callable[[str], None]) -> Notice:
        try:
            with trio.fail_after(seconds + END_SECONDS):
                if self._link is None:
                    self._link = await self._children.fork(MODULE, inherit(), self._policy.descriptors)
                    await self._link[1].send(self._policy)
                    await _receive(self._link[1], show)
                child, channel = self._link
                await self._children.watchdog.watch(self, self._policy.session, child.process.pid)
                with trio.CancelScope() as self._answering:
                    await channel.send(order)
                    return await _receive(channel, show)
                raise EOFError
        except (EOFError, trio.TooSlowError, msgspec.DecodeError, Failure) as error:
            await self.end()
            reason = self.take_reason() or "The sandbox ended, and every process in it with it."
            raise RunnerLost(reason) from error
        except BaseException:
            await self.end()
            raise


async def _receive(channel: Channel, show: Callable[[str], None]) -> Notice:
    while isinstance(notice := await channel.receive(Notice), Progress):
        show(notice.output)
    if isinstance(notice, Unavailable):
        raise RunnerLost(f"The sandbox could not be built ({notice.reason}), so nothing ran.")
    answer: Notice = notice
    return answer


def shell_command(command: str) -> tuple[str, ...]:
    """Runs the command in Bash, not the user's shell: models write Bash, and the policy parses Bash."""
    return "/bin/bash" if os.path.exists("/bin/bash") else "bash", "-c", command


class Runners:
    """Some of a turn's sandboxes, which are paused, resumed and ended together."""

    def __init__(self) -> None:
        self._runners: dict[object, Runner] = {}

    @property
    def left_running(self) -> bool:
        return any(runner.left_running for runner in self._runners.values())

    def take_reasons(self) -> list[str]:
        """Returns and clears the reasons why the watchdog ended processes while no command was running."""
        return list(dict.fromkeys(filter(None, (runner.take_reason() for runner in self._runners.values()))))

    async def pause(self) -> bool:
        """Pauses every sandbox, and returns whether any process was still running."""
        return sum([await runner.pause() for runner in self._runners.values()]) > 0

    async def resume(self) -> None:
        for runner in self._runners.values():
            await runner.resume()

    async def end(self) -> None:
        for runner in self._runners.values():
            await runner.end()
