"""Two small trio patterns that the supervisor uses throughout."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")


class Signal:
    """Waiters look at the present state, so nothing is queued for them and none can fall behind."""

    def __init__(self) -> None:
        self.next = trio.Event()

    def fire(self) -> None:
        self.next.set()
        self.next = trio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self.next.wait()


async def first_of(*tasks: Callable[[], Awaitable[T]]) -> T:
    """The result or exception of the first task to finish. The others are cancelled and waited for."""
    results: list[T] = []

    async def run(task: Callable[[], Awaitable[T]]) -> None:
        results.append(await task())
        nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            for task in tasks:
                nursery.start_soon(run, task)
    except BaseExceptionGroup as group:
        first = min(group.exceptions, key=lambda each: isinstance(each, trio.Cancelled))
        raise first from first.__cause__
    return results[0]
