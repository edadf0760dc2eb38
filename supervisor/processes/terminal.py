"""The user's own shell on a pseudo-terminal. It is not confined, and no tool of the model can name it."""

import contextlib
import os
import termios
from collections.abc import Callable, Mapping

import trio

from protocol.sandbox import Serve
from supervisor.processes.background import STOP_SECONDS, BackgroundProcess, Exit, Launch
from supervisor.processes.children import Children
from supervisor.processes.network import Network

_SCROLLBACK_BYTES = 256 * 1024


class Terminal(BackgroundProcess):
    """Its servers get relays as a background process's do."""

    def __init__(
        self,
        children: Children,
        network: Network,
        chosen: Callable[[], Mapping[int, int]],
        size: tuple[int, int],
    ) -> None:
        super().__init__(children, network, chosen)
        self._size = size
        self._controller: trio.lowlevel.FdStream | None = None
        self._typing = trio.Lock()
        self._scrollback = b""
        self.printed = 0
        """How many bytes it has printed in all."""
        self.ended = trio.Event()

    def _streams(
        self, our_ends: contextlib.ExitStack, their_ends: contextlib.ExitStack
    ) -> tuple[int, int, trio.lowlevel.FdStream]:
        controller, device = os.openpty()
        self._controller = trio.lowlevel.FdStream(controller)
        our_ends.callback(self._controller.close)
        their_ends.callback(os.close, device)
        self.resize(self._size)
        return device, device, self._controller

    def _order(self, launch: Launch, streams: tuple[int, int, int], exit_pipe: int) -> Serve:
        return Serve(
            (launch.command, "-i"), launch.folder, launch.environment, streams, exit_pipe, is_a_terminal=True
        )

    async def run(self, launch: Launch) -> Exit:
        try:
            ended = await super().run(launch)
            self._take(f"\r\n{ended.reason}\r\n".encode() if ended.reason else b"")
            return ended
        finally:
            self.ended.set()
            self.changed.fire()

    def _take(self, data: bytes) -> None:
        self._scrollback = (self._scrollback + data)[-_SCROLLBACK_BYTES:]
        self.printed += len(data)

    def since(self, printed: int) -> bytes:
        """Returns what it has printed since then, as far as that is kept."""
        return self._scrollback[max(len(self._scrollback) - (self.printed - printed), 0) :]

    def resize(self, size: tuple[int, int]) -> None:
        self._size = size
        if self._controller and not self.ended.is_set():
            with contextlib.suppress(termios.error, OSError, ValueError):
                termios.tcsetwinsize(self._controller.fileno(), size)

    async def type(self, text: str) -> None:
        """What a program does not read in time is dropped, so that Ctrl-C can still follow."""
        with (
            trio.move_on_after(STOP_SECONDS),
            contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError),
        ):
            async with self._typing:
                if self._controller:
                    await self._controller.send_all(text.encode(errors="replace"))

    async def end(self) -> None:
        if self._controller:  # An interactive shell ignores SIGTERM, and ends when its terminal closes.
            self._controller.close()
        self.stop()
        await self.ended.wait()
