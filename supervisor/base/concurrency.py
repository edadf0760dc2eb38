"""Small trio patterns that the supervisor uses throughout."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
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

    async with _nursery() as nursery:
        for task in tasks:
            nursery.start_soon(run, task)
    return results[0]


async def all_of(*tasks: Callable[[], Awaitable[object]]) -> None:
    async with _nursery() as nursery:
        for task in tasks:
            nursery.start_soon(task)


@contextlib.asynccontextmanager
async def _nursery() -> AsyncIterator[trio.Nursery]:
    """It raises one exception and not a group, so that callers can catch ours by their type."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        first = min(group.exceptions, key=lambda each: isinstance(each, trio.Cancelled))
        raise first from first.__cause__
