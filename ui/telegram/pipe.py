"""The pipe to the supervisor, which stores the ledger and receives the bot's health reports."""

import asyncio
import contextlib

import msgspec

from protocol import telegram as t
from protocol.frames import INBOUND_LIMIT, READ_BYTES, FrameBuffer, encode
from ui.telegram import clock


class Pipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._asking = asyncio.Lock()
        self._answers: asyncio.Queue[t.Answer] = asyncio.Queue()
        self._problems: dict[str, str] = {}
        self._reported = t.Health()
        self.bot: str | None = None
        self.leaving = asyncio.Event()

    async def listen(self) -> None:
        """Reads the supervisor's messages until it is gone."""
        buffer = FrameBuffer()
        with contextlib.suppress(EOFError, OSError):
            while True:
                while (body := buffer.pop()) is None:
                    buffer.feed(await self._reader.read(READ_BYTES))
                match msgspec.json.decode(body, type=t.Answer | t.Leave):
                    case t.Answer() as answer:
                        self._answers.put_nowait(answer)
                    case t.Leave():
                        self.leaving.set()

    async def ask(self, message: t.FromClient) -> t.Answer:
        # An asker that is cancelled must not leave its answer to the next.
        return await asyncio.shield(self._ask(message))

    async def _ask(self, message: t.FromClient) -> t.Answer:
        async with self._asking:
            self._writer.write(encode(message, INBOUND_LIMIT))
            return await self._answers.get()

    async def keep(self, ledger: t.Ledger) -> None:
        """Saves the ledger, and retries until it is on the disk."""
        pauses = clock.backing_off()
        while refusal := (await self.ask(t.Keep(ledger))).refusal:
            await self.report("ledger", refusal)
            await clock.pause(next(pauses))
        await self.report("ledger", None)

    async def report(self, subject: str, problem: str | None) -> None:
        self._problems[subject] = problem or ""
        health = t.Health(self.bot, tuple(dict.fromkeys(filter(None, self._problems.values()))))
        if health != self._reported:
            self._reported = health
            await self.ask(health)
