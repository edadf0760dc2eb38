"""The same client for a dumb terminal or a pipe: whole lines in, whole lines out."""

import asyncio
import contextlib
import os
import signal
import sys
import threading

from protocol import requests as q
from ui import words
from ui.decisions import ARMING_SECONDS, Decision
from ui.terminal import status
from ui.terminal.follower import Follower


class Plain:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._changed = asyncio.Event()
        self._exit_code: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._decision_id: str | None = None
        self._printed: Decision | None = None
        """The open question, once its choices have been printed."""
        self._arming: asyncio.TimerHandle | None = None

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        tasks: list[asyncio.Future[int]] = [
            self._exit_code,
            loop.create_task(self._follower.follow()),
            loop.create_task(self._read()),
        ]
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return await finished.pop()

    async def _read(self) -> int:
        loop = asyncio.get_running_loop()
        lines = asyncio.Queue[tuple[str, Decision | None] | None]()

        def arrive(line: str) -> None:
            lines.put_nowait((line, self._printed))

        def read() -> None:
            # Not through sys.stdin, whose lock would hold up our exit.
            with (
                contextlib.suppress(RuntimeError),
                open(os.dup(0), encoding="utf-8-sig", errors="replace") as typed,
            ):
                for line in typed:
                    loop.call_soon_threadsafe(arrive, line.rstrip("\n"))
                loop.call_soon_threadsafe(lines.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        while True:
            await self._until_ready_for_input()
            arrived = await lines.get()
            if arrived is None:
                return 0
            line, seen = arrived
            if line.strip():
                # A script writes all of its lines ahead, each for the question that it expects.
                await self._follower.submit(line, seen if sys.stdin.isatty() else self._follower.decision)

    async def _until_ready_for_input(self) -> None:
        """A script cannot see what happens, so its next line waits until the turn has ended or asks."""
        follower = self._follower
        while follower.session is None or (not sys.stdin.isatty() and not await follower.is_idle()):
            await self._changed.wait()
            self._changed.clear()

    def _interrupt(self) -> None:
        if self._follower.is_busy:
            self._stop = asyncio.create_task(self._follower.perform(q.Cancel(session=self._follower.id)))
        else:
            self.leave()

    def print(self, lines: list[str]) -> None:
        try:
            print(*lines, sep="\n", flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            self.leave()

    def refresh(self) -> None:
        self._changed.set()
        decision = self._follower.decision
        decision_id = decision.id if decision else None
        if decision_id == self._decision_id:
            return
        self._decision_id = decision_id
        self._printed = None
        if self._arming:
            self._arming.cancel()
        if decision and decision.choices and sys.stdin.isatty():
            self._arming = asyncio.get_running_loop().call_later(ARMING_SECONDS, self._ask, decision)
        elif decision:
            self._ask(decision)

    def _ask(self, decision: Decision) -> None:
        self.print(
            [
                *status.choices(self._follower.ansi, decision),
                *map(words.escape_controls, decision.suggestions),
            ]
        )
        self._printed = decision

    def clear(self) -> None:
        self.print([""])

    def hand_back(self, prompt: str) -> None:
        self.print(self._follower.ansi.text(f"{words.HANDED_BACK}\n{prompt}", exact=True))

    def leave(self, exit_code: int = 0) -> None:
        if not self._exit_code.done():
            self._exit_code.set_result(exit_code)
