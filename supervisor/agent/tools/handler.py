"""What the supervisor does for one tool call. A tool's file in `handlers/` overrides what differs."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.jobs import Act
from protocol.paths import printable, resolve
from protocol.session import Operation
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.tool import Tool
from supervisor.agent.model.client import Model
from supervisor.agent.tools import named_paths, secret_guard, subagent_rules
from supervisor.agent.tools.mcp_servers import McpServers
from supervisor.agent.tools.own_tools import OwnTools
from supervisor.agent.tools.shell_runner import ShellRunner
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.spans import Spans
from supervisor.policy.grants import input_hash
from supervisor.policy.judge import Bounds, Judge
from supervisor.policy.verdicts import Deny, Verdict
from supervisor.processes.workers import Worker
from supervisor.sandbox.home_access import is_shared

T = TypeVar("T", bound=Tool)


@dataclasses.dataclass(frozen=True)
class Toolbox:
    """What a turn's handlers work with."""

    context: TurnContext
    bounds: Bounds
    worker: Worker
    model: Model
    spans: Spans
    shell: ShellRunner
    mcp_servers: McpServers
    own_tools: OwnTools
    interrupt: Callable[..., Awaitable[None]]
    """Records a question in the middle of a call, and returns once the user has answered it."""

    def judge(self, parent: Operation | None = None, *, with_grants: bool = True) -> Judge:
        """Returns the judge for a call. Within a subagent, the subagent's permissions apply as well."""
        state = self.context.session.state
        settings = self.context.turn.settings
        subagent = subagent_rules.subagent_of(state, parent) if parent else None
        if subagent:
            settings = replace(settings, permissions=(*settings.permissions, *subagent.permissions))
        grants = self.context.workspace.grants() if with_grants else []
        place = functools.partial(resolve, self.bounds.working_folder)
        skills = [Path(folder) for folder in state.skill_folders]
        return Judge(settings, self.bounds, grants, place, state.added_tools, is_shared, skills)


@dataclasses.dataclass(frozen=True)
class Prepared:
    """What a call would do. The supervisor works out its paths and hashes, and never trusts the worker's."""

    tool: Tool
    verdict: Verdict
    path: Path | None = None
    writes: tuple[r.FileEvidence, ...] = ()
    preview: str = ""
    scope: str = ""
    """What else an approval is bound to."""
    instead: Outcome | None = None
    """The call's outcome, if that is known without running it."""
    waits_with: tuple[r.Record, ...] = ()
    """If there are any, they are recorded and the call waits for the user. Nothing runs."""

    @property
    def hash(self) -> str:
        """An approval holds only for these very files, or else for the command that was shown."""
        present = "\0".join(f"{write.path} {write.before}" for write in self.writes) or self.preview
        return input_hash(self.tool, self.path, present + self.scope or None)

    @property
    def evidence(self) -> r.Evidence | None:
        return r.FilesEvidence(self.writes) if len(self.writes) > 1 else next(iter(self.writes), None)


class Finished(NamedTuple):
    outcome: Outcome
    records: Sequence[r.Record] = ()
    """Further records, written in the same transaction as the outcome."""


@dataclasses.dataclass
class Handler(Generic[T]):
    by_tool: ClassVar[dict[type[Tool], type["Handler[Any]"]]] = {}

    toolbox: Toolbox
    operation: Operation
    tool: T
    with_grants: bool = True
    assuming: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """The hash that each file will have after the earlier edits, when a later one is previewed."""
    is_ordered: bool = False
    """The worker already has the order from `order_to_run_alongside`."""

    @property
    def context(self) -> TurnContext:
        return self.toolbox.context

    @property
    def call(self) -> ToolCall:
        assert self.operation.call
        return self.operation.call

    def judge(self) -> Judge:
        return self.toolbox.judge(self.context.turn.parent_of(self.operation), with_grants=self.with_grants)

    async def verdict_on(self, tool: Tool, path: Path | None, *, routine: bool = False) -> Verdict:
        judging = functools.partial(self.judge().verdict, tool, path, routine=routine)
        return await trio.to_thread.run_sync(judging)

    async def prepare(self) -> Prepared:
        """Works out what the call would do, and changes nothing. Raises `ToolError` if it cannot run."""
        name = self.tool.named_path
        path = None if name is None else named_paths.meant_by(self.toolbox.bounds, name)
        verdict = await self.verdict_on(self.tool, path, routine=self.operation.kind == "check")
        if isinstance(verdict, Deny):
            return Prepared(self.tool, verdict, path)
        if path and printable(bytes(path)) != str(path):
            raise ToolError("That path is not UTF-8. Use the shell on it.")
        await secret_guard.learn_secrets_for(self.context.session, self.call, path)
        return await self.prepare_further(Prepared(self.tool, verdict, path))

    async def prepare_further(self, prepared: Prepared) -> Prepared:
        """Adds the tool's own checks and preview, once the policy has not refused the call."""
        return prepared

    async def run(self, prepared: Prepared) -> Finished | None:
        """Called once the intent is durable. With None the call stays open, and `resume` goes on with it."""
        raise NotImplementedError

    def acts_like(self) -> tuple[str, ...]:
        """Names the tools whose work this call could do, out of the sight of their hooks."""
        return ()

    def order_to_run_alongside(self, prepared: Prepared) -> Act | None:
        """Returns the worker's order, if the call may run at the same time as its neighbours."""
        return None

    async def resume(self) -> Finished | None:
        raise NotImplementedError

    def outcome_if_stopped(self) -> Outcome | None:
        """Returns the outcome to record if the user stops the turn while the call runs."""
        return None

    async def clean_up(self) -> None:
        """Runs after the call's outcome has been recorded."""


H = TypeVar("H", bound=type[Handler[Any]])


def handles(*tools: type[Tool]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        Handler.by_tool |= dict.fromkeys(tools, handler)
        return handler

    return register
