"""How many requests may be in flight at one endpoint. They get their places in the order of asking."""

import contextlib
import dataclasses
import math
from collections.abc import AsyncIterator, Callable

import trio

from supervisor.base.concurrency import Signal
from supervisor.base.wording import name_some


@dataclasses.dataclass(eq=False)
class _Request:
    sender: str
    limit: int


class Capacity:
    def __init__(self) -> None:
        self._in_flight: list[_Request] = []
        self._waiting: list[_Request] = []
        self._changed = Signal()
        self._paused_until = -math.inf
        self._allowed = math.inf
        """A rate limit lowers this, and each reply raises it again by one."""

    @contextlib.asynccontextmanager
    async def place(self, sender: str, limit: int, show_wait: Callable[[str], None]) -> AsyncIterator[None]:
        """`sender` is how the request is named to those who wait for it."""
        request = _Request(sender, limit)
        self._waiting.append(request)
        try:
            while reason := self._why_not_yet(request):
                show_wait(reason)
                with trio.move_on_at(self._paused_until if self._is_paused else math.inf):
                    await self._changed.next.wait()
        finally:
            self._waiting.remove(request)
            self._changed.fire()
        self._in_flight.append(request)
        try:
            yield
        finally:
            self._in_flight.remove(request)
            self._changed.fire()

    @property
    def _is_paused(self) -> bool:
        return trio.current_time() < self._paused_until

    def _why_not_yet(self, request: _Request) -> str | None:
        if self._is_paused:
            return "Waiting, since the model's server has reached a rate limit."
        ahead = self._in_flight + self._waiting[: self._waiting.index(request)]
        if len(ahead) < min(request.limit, self._allowed):
            return None
        senders = name_some(list(dict.fromkeys(other.sender for other in ahead)))
        return f"Waiting for the model's server, which first answers {senders}."

    def note_a_rate_limit(self, seconds: float) -> None:
        """Call it while the refused request still has its place."""
        self._paused_until = max(self._paused_until, trio.current_time() + seconds)
        self._allowed = max(min(self._allowed, len(self._in_flight)) // 2, 1)
        self._changed.fire()

    def note_a_reply(self) -> None:
        self._allowed += 1
