"""What the parts of one running turn share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NoReturn

from protocol import records as r
from protocol.backends import Endpoint
from protocol.session import Session, Turn
from protocol.settings import Settings
from protocol.states import TurnState
from supervisor.base.concurrency import first_of
from supervisor.config.resolve import Resolved, max_turns
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.worktrees.workspace import Workspace


class Stopped(Exception):
    """A stop has been recorded. Whoever catches this finds the reason in the turn's state."""


@dataclasses.dataclass(frozen=True)
class TurnContext:
    service: Service
    session: LiveSession
    workspace: Workspace
    id: str

    @property
    def turn(self) -> Turn:
        return self.session.state.turns[self.id]

    @property
    def users_session(self) -> LiveSession:
        """The session in which the user's choices are made. For a subagent, that is its parent."""
        return self.session.parent or self.session

    @property
    def users_turn(self) -> Turn:
        parent = self.session.parent
        return (parent.state.current_turn if parent else None) or self.turn

    @functools.cached_property
    def resolved(self) -> Resolved:
        """The settings that are not recorded with the turn: hooks, servers, instructions and skills."""
        return self.service.resolve(
            self.session.state, overrides={"agent": self.turn.settings.agent}, whole=False
        )

    def endpoint(self, settings: Settings | None = None) -> Endpoint:
        own = self.turn.settings
        settings = settings or self.turn.settings
        return self.service.keys.endpoint_for(settings, keyed=self.turn.keyed and settings.url == own.url)

    async def advance(self, *records: r.Record) -> None:
        if records:
            await self.decide(lambda _: records)

    async def decide(self, rule: Callable[[Session], Sequence[r.Record]]) -> None:
        """Records a step forward, unless a stop got there first."""

        def unless_stopped(state: Session) -> Sequence[r.Record]:
            if self.turn.stop:
                raise Stopped
            return rule(state)

        recorded = await self.session.decide(unless_stopped)
        if any(isinstance(record, r.StopOrdered) for record in recorded):
            raise Stopped

    async def fail(self, reason: str) -> NoReturn:
        await self.advance(r.StopOrdered(self.id, TurnState.FAILED, reason))
        raise Stopped

    async def until_stopped(self) -> NoReturn:
        await self.session.changed.until(lambda: self.turn.stop or not self.turn.is_open)
        raise Stopped

    async def take_slot(self) -> None:
        await first_of(self._take_slot, self.until_stopped)

    async def _take_slot(self) -> None:
        sessions = self.service.sessions

        def start(_: Session) -> list[r.Record]:
            return [r.TurnStarted(self.id)] if sessions.queue().may_start(self.turn, sessions.slots) else []

        await sessions.are_known.wait()
        sessions.slots = max_turns(self.service.home)
        while self.turn.state is not TurnState.RUNNING:
            if not sessions.queue().may_start(self.turn, sessions.slots):
                await sessions.changed.next.wait()
                continue
            sessions.starting.add(self.id)
            try:
                await self.session.decide(start)
            finally:
                sessions.starting.discard(self.id)
                sessions.changed.fire()
