"""The context that a request's handler gets, and the table of handlers."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.requests import SessionChange
from protocol.session import Session
from protocol.views import TurnView
from supervisor.agent.turn.extensions import Extensions, extensions_of
from supervisor.config import hook_sources
from supervisor.config.resolve import Resolved, without_keys
from supervisor.git.source import find_source
from supervisor.scheduler.driver import try_to_lift_fault
from supervisor.service import Caller, Service
from supervisor.sessions import accepting, operations, user_actions
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.live import LiveSession
from supervisor.sessions.views import turn_view
from supervisor.worktrees.create import subfolder_of
from supervisor.worktrees.external_changes import look
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class RequestContext:
    service: Service
    client: r.ClientKind
    variables: dict[str, str] | None
    reply: Callable[[object], Awaitable[None]]
    """Sends an interim response, for a request that is answered more than once."""
    environment: dict[str, str] | None = None
    terminal: str = ""

    @property
    def caller(self) -> Caller:
        return Caller(self.variables, self.environment)

    @property
    def is_remote(self) -> bool:
        return self.client in r.REMOTE_CLIENTS

    def resolve(
        self,
        subject: Session | Path | None,
        overrides: Mapping[str, Any] | None = None,
        *,
        whole: bool = True,
    ) -> Resolved:
        return self.service.resolve(subject, self.caller, overrides, whole=whole)

    async def project_around(self, folder: str | None) -> Path | None:
        with contextlib.suppress(Refusal):
            return (await find_source(self.service.children, folder)).root if folder else None
        return None

    async def project_and_subfolder(self, folder: str | None) -> tuple[Path | None, str]:
        project = await self.project_around(folder)
        return project, subfolder_of(project, folder) if project and folder else ""

    @contextlib.asynccontextmanager
    async def session(self, prefix: str) -> AsyncIterator[LiveSession]:
        async with self.service.sessions.use(prefix) as session:
            await try_to_lift_fault(session)
            await look(Workspace(self.service, session))
            yield session

    async def change(
        self, session: LiveSession, request: SessionChange[Any], rule: Callable[[Session], Sequence[r.Record]]
    ) -> Sequence[r.Record]:
        """Records a client's change. All changes pass here, so none can skip the check of who has control."""

        def if_in_control(state: Session) -> list[r.Record]:
            is_anothers = self.terminal and session.controlling_terminal not in ("", self.terminal)
            if is_anothers and not request.take_control:
                raise Refusal(Code.NOT_IN_CONTROL, "Another terminal controls this turn. Take control first.")
            records = [*user_actions.control(state, self.client, request.take_control), *rule(state)]
            if self.terminal or not state.controller:
                session.last_terminal = self.terminal
            return records

        if session.environment is None or not hook_sources.has_managed(session.environment):
            session.environment = self.environment or session.environment
        return await session.decide(if_in_control)

    @contextlib.asynccontextmanager
    async def between_turns(self, request: SessionChange[Any]) -> AsyncIterator[Workspace]:
        """Holds an idle session's workspace. A prompt that arrives meanwhile is accepted, and waits."""

        def if_idle(state: Session) -> list[r.Record]:
            operations.require_idle(state)
            return self.new_variables(state)

        async with self.session(request.session) as session:
            operations.require_idle(session.state)
            async with session.effects, session.processes.paused():
                await self.change(session, request, if_idle)
                yield Workspace(self.service, session)

    def new_variables(self, state: Session) -> list[r.Record]:
        sent = None if self.variables is None else without_keys(self.variables)
        return [] if sent is None or sent == state.variables else [r.VariablesChanged(sent)]

    def accept(self, state: Session, new: NewTurn) -> list[r.Record]:
        session = self.service.sessions.loaded[state.id]
        session.environment = self.environment or session.environment
        if refusal := session.trouble or operations.obstacle(state):
            raise refusal
        settings = new.settings or self.resolve(state).settings
        has_a_key = new.kind != "command" and self.service.keys.endpoint_for(settings).key is not None
        return [
            *self.new_variables(state),
            *accepting.accept(session, new, settings, self.client, has_a_key=has_a_key),
        ]

    def extensions(self, session: LiveSession, resolved: Resolved | None = None) -> Extensions:
        return extensions_of(self.service, session, resolved or self.resolve(session.state), self.environment)

    def view(self, session: LiveSession, turn: str) -> TurnView:
        return turn_view(session, session.state.turns[turn], self.service.sessions)


Handler = TypeVar("Handler", bound=Callable[[RequestContext, Any], Awaitable[object]])
HANDLERS: dict[type, Callable[[RequestContext, Any], Awaitable[object]]] = {}


def handles(request: type) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS[request] = handler
        return handler

    return register


def local_only(what: str) -> Refusal:
    return Refusal(Code.BAD_REQUEST, f"{what} only on the machine itself. Use the browser or the terminal.")
