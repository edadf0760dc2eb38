"""Waiting for state that other tasks change."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


class Changes:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._next.wait()

    async def unless(self, is_moot: Callable[[], object], work: Coroutine[Any, Any, Result]) -> Result | None:
        """Runs `work`, but cancels it and returns None as soon as `is_moot` holds."""
        working = asyncio.create_task(work)
        watching = asyncio.create_task(self.until(is_moot))
        try:
            await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
            return working.result() if working.done() else None
        finally:
            working.cancel()
            watching.cancel()
