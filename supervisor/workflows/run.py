"""The one mechanism behind every workflow: a function that is replayed against the journal.

The function runs again from its start whenever one of its turns ends. A recorded step returns what it
returned before. The first new step is carried out, and if it is a turn, the function is suspended there.
A crash therefore needs no special handling, but a flow must read the world only through its steps.
"""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn, TypeVar, cast

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import ToolCall, known_cost, total_usage
from protocol.errors import Refusal
from protocol.session import Operation, Session, Turn, Workflow
from protocol.states import TurnState
from protocol.tools.outcome import Result
from supervisor.base.concurrency import first_of
from supervisor.base.reply_schemas import ASK_AGAIN
from supervisor.config.resolve import Resolved
from supervisor.sessions import accepting, operations
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.spending import usages
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

T = TypeVar("T")
Overrides = Mapping[str, Any]
ANOTHER_VERSION = "Another version of TinyHarness began it. Start it again."


class Suspended(Exception):
    """A turn has been recorded. The driver runs it, and then replays the flow."""


class Halted(Exception):
    """The flow cannot go on, but may catch this to write its report. The argument tells the user why."""


@dataclasses.dataclass(frozen=True)
class Report:
    text: str
    succeeded: bool = True
    result: Any = None


class Run:
    def __init__(self, workspace: Workspace, workflow: Workflow) -> None:
        self.workspace = workspace
        self.service = workspace.service
        self.session = workspace.session
        self.line = workflow.start.line
        self.options = workflow.start.options
        self.began = workflow.at
        self.turns: list[Turn] = []
        """The turns that this replay has passed so far."""
        self._turn_options = workflow.start.turn_options
        self._steps = iter(workflow.steps)
        self._is_halted = False
        self._round_start = 0

    @property
    def state(self) -> Session:
        return self.session.state

    @property
    def spent(self) -> float:
        return known_cost(usages(self.turns))

    def settings(self, overrides: Overrides | None = None) -> Resolved:
        """Resolves the settings. They can change between replays, so use them only within a step."""
        return self.service.resolve(self.state, overrides=overrides)

    def _is_stopped(self) -> bool:
        return bool(self.state.workflow and self.state.workflow.stopped) and not self._is_halted

    async def _recorded(self, kind: type[T]) -> T | None:
        step = next(self._steps, None)
        if isinstance(step, r.WorkflowNoted) and step.halt:
            self._is_halted = True
            raise Halted(step.halt)
        if step is None and self._is_stopped():
            await self.halt("Stopped by you.")
        if not isinstance(step, kind | None):
            raise Halted(ANOTHER_VERSION)
        return step

    async def halt(self, reason: str) -> NoReturn:
        """Halts the flow. The halt is recorded, so that later steps follow it in every replay."""
        step = next(self._steps, None)
        if step is None:
            await self.session.record(r.WorkflowNoted(halt=reason))
        self._is_halted = True
        raise Halted(step.halt if isinstance(step, r.WorkflowNoted) and step.halt else reason)

    async def _unless_refused(self, act: Callable[[], Awaitable[T]]) -> T:
        async def stopped() -> NoReturn:
            await self.session.changed.until(self._is_stopped)
            raise Refusal("stopped", "Stopped by you.")

        try:
            return await first_of(act, stopped)
        except Refusal as refusal:
            await self.halt(refusal.message)

    async def step(self, find: Callable[[], Awaitable[T]], *also: r.Record) -> T:
        """Records `find`'s result, which must be plain data. A crash before the record runs `find` again."""
        if (step := await self._recorded(r.WorkflowNoted)) is None:
            value = msgspec.json.decode(msgspec.json.encode(await self._unless_refused(find)))
            records = await self.session.decide(lambda _: [r.WorkflowNoted(value), *also])
            step = cast(r.WorkflowNoted, records[0])
        return cast(T, step.value)

    async def sync_step(self, find: Callable[[], T], *also: r.Record) -> T:
        async def found() -> T:
            return find()

        return await self.step(found, *also)

    async def show_progress(self, progress: str) -> None:
        if await self._recorded(r.WorkflowNoted) is None:
            await self.session.record(r.WorkflowNoted(progress=progress))

    async def end_round(self, name: str, verdict: str) -> None:
        """Shows what came of the turns since the last round ended, and what they cost."""
        used = total_usage(usages(self.turns[self._round_start :]))
        self._round_start = len(self.turns)
        cost = (
            f"${used.cost_usd:.4f}" if used.cost_usd else f"{used.input_tokens + used.output_tokens:,} tokens"
        )
        if await self._recorded(r.WorkflowNoted) is None:
            await self.session.record(r.WorkflowNoted(verdict=f"{name}: {verdict} It used {cost}."))

    async def turn(
        self, new: NewTurn | str, overrides: Overrides | None = None, *, may_fail: bool = False
    ) -> Turn:
        """Runs a turn. If it does not complete, the flow halts, unless it `may_fail` and was not stopped."""
        if (name := await self._recorded(str)) is None:
            await self._start(NewTurn(new) if isinstance(new, str) else new, overrides)
        turn = self.state.turns[name]
        self.turns.append(turn)
        was_stopped = turn.started is None or (turn.stop and turn.stop.by_user)
        if turn.state is not TurnState.COMPLETED and (was_stopped or not may_fail):
            await self.halt(turn.reason or "A turn did not complete.")
        return turn

    async def _start(self, new: NewTurn, overrides: Overrides | None) -> NoReturn:
        def accept(state: Session) -> list[r.Record]:
            settings = self.settings(overrides).settings
            # If a restart has lost the key, the turn asks for it, and the workflow waits.
            keyed = any(turn.keyed and turn.settings.url == settings.url for turn in state.turns.values())
            key = f"{self._turn_options.workflow}-{state.number}"
            own = dataclasses.replace(new, key=key, options=self._turn_options)
            assert state.last_controller
            return accepting.accept(self.session, own, settings, state.last_controller, has_a_key=keyed)

        try:
            await self.session.decide(accept)
        except Refusal as refusal:
            await self.halt(refusal.message)
        raise Suspended

    async def ask(self, label: str, side_query: r.SideQuery, overrides: Overrides | None = None) -> str:
        """Asks the model one question outside the conversation. Returns "" if the model failed."""
        turn = await self.turn(NewTurn(label, kind="query", side_query=side_query), overrides, may_fail=True)
        return turn.answer or ""

    async def ask_for_data(
        self,
        label: str,
        query: r.SideQuery,
        read: Callable[[str], T | None],
        overrides: Overrides | None = None,
    ) -> T | None:
        """Asks once more if `read` makes nothing of the reply. Only then is the query's schema sent."""
        first = replace(query, is_data=True, schema=None)
        if (found := read(await self.ask(label, first, overrides))) is not None:
            return found
        again = replace(first, text=f"{query.text}\n\n{ASK_AGAIN}", schema=query.schema)
        return read(await self.ask("Ask again, since the reply could not be read", again, overrides))

    async def call_tools(
        self, label: str, *calls: tuple[str, dict[str, Any]], overrides: Overrides | None = None
    ) -> dict[str, Any]:
        """Runs tool calls in a turn with no model, and returns the last call's result."""
        named = [ToolCall(f"own-{number}", *call) for number, call in enumerate(calls)]
        turn = await self.turn(NewTurn(label, kind="command", calls=named), overrides)
        stored = turn.operations_by_call()[None, named[-1].id].result
        if error := Result.read(stored).error:
            await self.halt(error)
        return msgspec.json.decode(stored, type=dict[str, Any])

    async def effect(
        self, kind: r.OperationKind, evidence: r.RefEvidence, act: Callable[[Operation], Awaitable[None]]
    ) -> Operation:
        """Runs a session operation. Its intent is recorded with the step, so no replay can repeat it."""
        if step := await self._recorded(r.WorkflowNoted):
            return self.state.operations[step.value]
        await self._unless_refused(lambda: make_ready(self.workspace))
        name = self.state.next_operation_id()
        await self.session.record(r.WorkflowNoted(name), *operations.begin(self.state, kind, evidence))
        await act(self.state.operations[name])
        return self.state.operations[name]
