"""Small trio patterns that the supervisor uses throughout."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")
U = TypeVar("U")


class Signal:
    """Wakes tasks when some state changes. They read the state itself, so none can fall behind."""

    def __init__(self) -> None:
        self.next = trio.Event()

    def fire(self) -> None:
        self.next.set()
        self.next = trio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next.wait()


async def first_of(*tasks: Callable[[], Awaitable[T]]) -> T:
    """Returns or raises as the first task to finish does. The others are cancelled and awaited."""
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


async def both(first: Callable[[], Awaitable[T]], second: Callable[[], Awaitable[U]]) -> tuple[T, U]:
    """Runs two tasks at once, and returns their results."""
    results: list[U] = []

    async def run_the_second() -> None:
        results.append(await second())

    async with _nursery() as nursery:
        nursery.start_soon(run_the_second)
        result = await first()
    return result, results[0]


@contextlib.asynccontextmanager
async def _nursery() -> AsyncIterator[trio.Nursery]:
    """Opens a nursery that raises one exception and not a group, so callers can catch it by type."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        first = min(group.exceptions, key=lambda error: isinstance(error, trio.Cancelled))
        raise first from first.__cause__
