"""A session's state. Only the fold makes these, and nothing changes one in place."""

from typing import Any

import msgspec

from protocol.added_tools import AddedTool
from protocol.checkout import Borrowed, SharedFiles, TransferEvidence
from protocol.conflicts import RESOLVE
from protocol.conversation import Image, Reply, ToolCall, Usage, estimated_usage
from protocol.lineage import Lineage
from protocol.models import Price
from protocol.processes import PortChoices, Process
from protocol.records import (
    Changes,
    ClientKind,
    Commit,
    CommitsTaken,
    Compacted,
    Compared,
    Conflict,
    Evidence,
    FileEvidence,
    FilesEvidence,
    Grant,
    HookRun,
    Instruction,
    LaterEdit,
    McpToolsListed,
    OperationKind,
    OwnCommit,
    OwnToolsListed,
    Purpose,
    Rewound,
    Routed,
    SessionCreated,
    SideQuery,
    Source,
    StopOrdered,
    Subagent,
    TurnKind,
    TurnOptions,
    WorkflowEnded,
    WorkflowNoted,
    WorkflowStarted,
)
from protocol.settings import Settings, Tier
from protocol.states import (
    ATTEMPT_MOVES,
    OPEN_TURN_STATES,
    OPERATION_MOVES,
    ApprovalState,
    AttemptState,
    Effect,
    OperationState,
    TurnState,
)

_REMOVAL_TRIES = 5


class Approval(msgspec.Struct, frozen=True):
    id: str
    hash: str
    preview: str
    risk: str | None
    offers: tuple[Grant, ...]
    later: tuple[LaterEdit, ...] = ()
    state: ApprovalState = ApprovalState.PENDING
    note: str = ""
    answered: int = 0
    """The number of the record that answered it."""


class Operation(msgspec.Struct, frozen=True):
    id: str
    number: int
    kind: OperationKind
    attempt: str | None
    call: ToolCall | None
    retry_of: str | None
    state: OperationState = OperationState.PROPOSED
    approval: Approval | None = None
    intended: bool = False
    evidence: Evidence | None = None
    finding: str | None = None
    result: str = ""
    notes: tuple[str, ...] = ()
    at: float = 0
    """When its intent was recorded or, until then, when it was proposed."""
    hook: HookRun | None = None
    rewritten: bool = False
    ended_at: float | None = None
    left_running: bool = False
    effect: Effect = Effect.COMMAND
    ran_until: float | None = None
    """When the background process that it started exited, if that was within its turn."""
    output: str = ""
    """The end of what it has printed, while it has no result."""
    subagent: str = ""
    """The session of the subagent that it started, if that edits."""
    used: tuple[Usage, ...] = ()
    """What that subagent's requests used. It is known once the call has ended."""

    @property
    def is_open(self) -> bool:
        return self.state in OPERATION_MOVES

    @property
    def runs_a_program(self) -> bool:
        """An operation that runs a program can change any file of the worktree."""
        return self.effect is Effect.COMMAND

    @property
    def writes(self) -> tuple[FileEvidence, ...]:
        if isinstance(self.evidence, FilesEvidence):
            return self.evidence.files
        return (self.evidence,) if isinstance(self.evidence, FileEvidence) else ()

    @property
    def delegates(self) -> bool:
        return self.effect is Effect.DELEGATE


class Attempt(msgspec.Struct, frozen=True):
    id: str
    number: int
    purpose: Purpose
    model: str
    input_estimate: int
    retry_of: str | None
    within: str | None = None
    at: float = 0
    backend: str = ""
    price: Price | None = None
    feedback: str = ""
    state: AttemptState = AttemptState.PREPARED
    partial: Reply = Reply()
    reply: Reply | None = None
    usage: Usage = Usage()
    reason: str | None = None
    ended_at: float | None = None
    began_at: float | None = None
    """When the first part of the reply was recorded."""

    @property
    def is_open(self) -> bool:
        return self.state in ATTEMPT_MOVES

    @property
    def estimated_usage(self) -> Usage:
        """Estimates the usage so far, for when the server never reports it."""
        usage = estimated_usage(self.input_estimate, self.partial.text + self.partial.reasoning)
        cost = self.price.of(usage.input_tokens, usage.output_tokens) if self.price else None
        return msgspec.structs.replace(usage, cost_usd=cost)


class Interjection(msgspec.Struct, frozen=True):
    number: int
    source: Source
    text: str
    key: str


class Span(msgspec.Struct, frozen=True):
    """Two checkpoints that differ by what the turn changed. Any other change is the user's."""

    before: str
    after: str | None = None
    mixed: tuple[str, ...] = ()
    at: float = 0
    """When the span was opened."""


class Turn(msgspec.Struct, frozen=True):
    id: str
    key: str
    prompt: str
    settings: Settings
    keyed: bool
    accepted_at: float
    continues: str | None
    images: tuple[Image, ...] = ()
    kind: TurnKind = "prompt"
    options: TurnOptions = TurnOptions()
    has_checkpoints: bool = True
    """False if nothing that the turn does here can change a worktree."""
    side_query: SideQuery | None = None
    interjections: tuple[Interjection, ...] = ()
    asking: str | None = None
    """The operation of the turn's latest question."""
    state: TurnState = TurnState.QUEUED
    reason: str | None = None
    started: int | None = None
    """The number of the record that first started it."""
    held: bool = False
    resumes: int = 0
    stop: StopOrdered | None = None
    attempts: dict[str, Attempt] = {}
    operations: dict[str, Operation] = {}
    spans: tuple[Span, ...] = ()
    busy: tuple[str, ...] = ()
    """Ignored files that another program wrote within its spans."""
    changes: Changes = Changes()
    commit: Commit | None = None
    taken: tuple[CommitsTaken, ...] = ()
    notes: tuple[str, ...] = ()
    committed_with: str | None = None
    undone: bool = False
    expired: bool = False
    """The turn's checkpoints may have been deleted."""
    changed_at: float = 0
    """When its state last changed."""
    waited: float = 0
    """Seconds spent waiting for a person."""
    applied_hooks: frozenset[str] = frozenset()
    halt: str | None = None
    rewritten: str | None = None
    routes: tuple[Routed, ...] = ()
    variables: dict[str, str] | None = None
    """The session's variables when the turn was accepted. They are dropped when it ends."""
    level_picked: bool = False
    """The user has picked an approval level since the turn, or its workflow, began."""
    inherited: bool = False
    """The turn ran in the session that this one is a fork of."""
    rewound: bool = False
    label: str = ""
    """What clients show in place of a prompt that a workflow wrote."""
    accepted: int = 0
    """The number of the record that accepted it."""
    checkpoint: str | None = None
    """The files during a turn that has no spans, if they were not as in the checkpoint before."""

    @property
    def tier(self) -> Tier | None:
        return self.routes[-1].tier if self.routes else None

    @property
    def model(self) -> str:
        """A turn of an earlier release may name its model only in its attempts."""
        return self.settings.model or next((attempt.model for attempt in self.attempts.values()), "")

    @property
    def task(self) -> str:
        """The prompt as a model may see it."""
        return self.prompt if self.rewritten is None else self.rewritten

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_TURN_STATES

    @property
    def is_imported(self) -> bool:
        """The turn happened in another program, and none of it ran here."""
        return self.options.source == "import"

    @property
    def changed_anything(self) -> bool:
        return any(span.before != span.after for span in self.spans)

    @property
    def own_commits(self) -> list[OwnCommit]:
        return [commit for taken in self.taken for commit in taken.commits]

    @property
    def awaits_commit(self) -> bool:
        return self.state is TurnState.COMPLETED_UNCOMMITTED and not self.undone

    @property
    def in_span(self) -> bool:
        return bool(self.spans) and self.spans[-1].after is None

    def replies(self, purpose: Purpose = "turn") -> list[Reply]:
        return [
            attempt.reply
            for attempt in self.attempts.values()
            if attempt.reply and attempt.purpose == purpose
        ]

    @property
    def answer(self) -> str | None:
        """The model's final message, once durable, unless a steering message has overtaken it."""
        if self.kind == "query":
            return next((reply.text for reply in self.replies("query")), None)
        latest_first = reversed(self.attempts.values())
        last = next(
            (attempt for attempt in latest_first if attempt.reply and attempt.purpose == "turn"), None
        )
        if last is None or last.reply is None or last.reply.calls:
            return None
        overtaken = any(
            interjection.source == "user" and interjection.number > last.number
            for interjection in self.interjections
        )
        return None if overtaken else last.reply.text

    @property
    def is_finished(self) -> bool:
        """All that is left is to commit."""
        is_answered = self.kind == "command" or self.answer is not None
        return is_answered and not any(op.is_open for op in self.operations.values() if op.call)

    @property
    def can_commit(self) -> bool:
        """Only such a turn can change a worktree, and so needs checkpoints."""
        return self.kind in ("prompt", "command") and self.has_checkpoints

    @property
    def takes_up_earlier_work(self) -> bool:
        """The turn commits what earlier turns left uncommitted, even if it changes nothing itself."""
        return self.kind == "prompt" or self.options.source == RESOLVE

    @property
    def committed_nothing(self) -> bool:
        """A `command` turn that committed nothing. What earlier turns left uncommitted stays so."""
        is_plain_command = self.kind == "command" and not self.takes_up_earlier_work
        return is_plain_command and self.state is TurnState.COMPLETED and self.commit is None

    @property
    def needs_a_model(self) -> bool:
        return self.kind != "command" or any(op.delegates for op in self.operations.values())

    def parent_of(self, operation: Operation) -> Operation | None:
        within = self.attempts[operation.attempt].within if operation.attempt else None
        return self.operations[within] if within else None

    def repeats_a_cut_off_call(self, operation: Operation) -> bool:
        earlier = self.operations.get(operation.retry_of or "")
        if earlier is None:
            return False
        return earlier.state is OperationState.UNKNOWN or self.repeats_a_cut_off_call(earlier)

    @property
    def question(self) -> Operation | None:
        return (
            self.operations[self.asking] if self.asking and self.state is TurnState.AWAITING_ANSWER else None
        )

    def operations_in(self, state: OperationState) -> list[Operation]:
        return [operation for operation in self.operations.values() if operation.state is state]

    @property
    def pending(self) -> Operation | None:
        return next(iter(self.operations_in(OperationState.AWAITING_APPROVAL)), None)

    def operations_by_call(self) -> dict[tuple[str | None, str], Operation]:
        """Maps each call to its latest operation, in the order in which the calls were first made."""
        return {(op.attempt, op.call.id): op for op in self.operations.values() if op.call}

    def next_attempt_id(self) -> str:
        return f"{self.id}-a{len(self.attempts) + 1}"

    def next_operation_id(self, skip: int = 0) -> str:
        return f"{self.id}-o{len(self.operations) + 1 + skip}"


class Workflow(msgspec.Struct, frozen=True):
    start: WorkflowStarted
    at: float
    steps: tuple[str | WorkflowNoted, ...] = ()
    """Each step is a turn's id or a note."""
    progress: str = ""
    stopped: bool = False
    level_picked: bool = False
    ending: WorkflowEnded | None = None

    @property
    def turns(self) -> list[str]:
        return [step for step in self.steps if isinstance(step, str)]


class Probe(msgspec.Struct, frozen=True):
    at: float
    model: str
    usage: Usage


class SavedPath(msgspec.Struct, frozen=True):
    lineage: Lineage
    compaction: Compacted
    checkpoint: str
    undone: frozenset[str] = frozenset()
    """Paths share their earlier turns, and one may be undone on this path and not on another."""


class Session(msgspec.Struct, frozen=True):
    origin: SessionCreated
    number: int
    """The number of the latest record."""
    last_activity: float
    turns: dict[str, Turn] = {}
    open_turn_ids: tuple[str, ...] = ()
    operations: dict[str, Operation] = {}
    last_controller: ClientKind | None = None
    grants: dict[int, Grant] = {}
    overrides: dict[str, Any] = {}
    variables: dict[str, str] | None = None
    tip: str = ""
    """Where the branch was last known to be."""
    checkpoint: str | None = None
    """The latest checkpoint, from which a missing worktree is restored."""
    redoable: tuple[str, ...] = ()
    """The turns undone since a turn last changed anything, the latest undo last."""
    conflict: Conflict | None = None
    shared: SharedFiles | None = None
    """None while only commits have gone between the checkout and the worktree."""
    borrowed: tuple[Borrowed, ...] = ()
    applied: tuple[TransferEvidence, ...] = ()
    """The applies that can be taken back, the latest last."""
    live: bool = False
    paused: str | None = None
    """Why a live session's changes are not in the checkout."""
    apply_is_due: bool = False
    abandoned: bool = False
    cleaned: bool = False
    instructions: tuple[Instruction, ...] = ()
    subagents: tuple[Subagent, ...] = ()
    facts: dict[str, str] = {}
    """What the model was last told of where it works."""
    opening_facts: dict[str, str] = {}
    """The facts in the system prompt. Later changes are messages, which leave a provider's cache valid."""
    skill_folders: tuple[str, ...] = ()
    processes: dict[str, Process] = {}
    ports: PortChoices = PortChoices()
    goal: str = ""
    compaction: Compacted = Compacted()
    seen: dict[str, str | None] = {}
    signed_since: int = 0
    """The replies before this record number are sent without their reasoning."""
    refused_images: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a model's name and the digest of an image that it refused."""
    hook_context: str | None = None
    served: McpToolsListed = McpToolsListed(())
    loaded_tools: tuple[str, ...] = ()
    own_tools: OwnToolsListed = OwnToolsListed(())
    title: str = ""
    images: tuple[Image, ...] = ()
    """The images that are queued for the next prompt."""
    probes: tuple[Probe, ...] = ()
    lineage: Lineage = Lineage()
    paths: dict[str, SavedPath] = {}
    """Every path except the active one."""
    workflow: Workflow | None = None
    """The latest workflow, open or ended."""
    trial: dict[str, Any] | None = None
    """The options of the eval that the session was made for."""
    rewinds: tuple[Rewound, ...] = ()
    """The rewinds on this path that can be taken back, the latest last."""
    rewind_began: int | None = None
    """The number of the record that began a rewind which has not ended."""
    comparison: Compared | None = None

    @property
    def id(self) -> str:
        return self.origin.session

    @property
    def folder(self) -> str:
        return self.origin.folder

    @property
    def working_folder(self) -> str:
        """The folder from which relative paths are read, and in which commands start."""
        return f"{self.folder}/{self.origin.subfolder}" if self.origin.subfolder else self.folder

    @property
    def has_worktree(self) -> bool:
        """A one-shot run in a folder that cannot have a worktree only reads that folder."""
        return self.folder == self.origin.worktree

    @property
    def added_tools(self) -> tuple[AddedTool, ...]:
        return (*self.own_tools.tools, *self.served.tools)

    @property
    def is_created(self) -> bool:
        return self._has_succeeded("create")

    @property
    def is_an_unused_import(self) -> bool:
        return self.origin.imported and not self._has_succeeded("recreate")

    @property
    def worktree_is_deferred(self) -> bool:
        """The session may have a worktree, but has not needed it yet. It counts as `cleaned` until then."""
        return self.origin.deferred and not self._has_succeeded("first_worktree")

    def _has_succeeded(self, kind: OperationKind) -> bool:
        return any(
            op.kind == kind and op.state is OperationState.SUCCEEDED for op in self.operations.values()
        )

    @property
    def own_turns(self) -> list[Turn]:
        return [turn for turn in self.turns.values() if not (turn.inherited or turn.is_imported)]

    @property
    def open_turns(self) -> list[Turn]:
        return [self.turns[turn] for turn in self.open_turn_ids]

    @property
    def current_turn(self) -> Turn | None:
        """The open turn that has the worktree, or is the next to get it."""
        ready = [turn for turn in self.open_turns if not turn.held]
        return min(ready, key=lambda turn: turn.started is None, default=None)

    @property
    def started_turns(self) -> list[Turn]:
        """This path's turns in the order in which they ran. A held prompt can make it differ from `turns`."""
        prompts = (
            turn for turn in self.turns.values() if turn.started and turn.kind in ("prompt", "command")
        )
        on_this_path = (turn for turn in prompts if self.lineage.holds(turn.started or 0))
        return sorted(on_this_path, key=lambda turn: turn.started or 0)

    @property
    def remembered_turns(self) -> list[Turn]:
        """The turns of the current conversation."""
        return [turn for turn in self.started_turns if (turn.started or 0) >= self.lineage.cleared]

    @property
    def open_workflow(self) -> Workflow | None:
        return self.workflow if self.workflow and not self.workflow.ending else None

    @property
    def workflow_is_due(self) -> bool:
        workflow = self.open_workflow
        return workflow is not None and not set(workflow.turns).intersection(self.open_turn_ids)

    @property
    def removal_is_due(self) -> bool:
        """A subagent's worktree goes once its turn has ended. Its changes are in the checkpoints."""
        if not self.origin.task or self.cleaned or self.open_turn_ids:
            return False
        # A crash can cut a removal short. One that keeps failing is given up, or it would never rest.
        return sum(operation.kind == "cleanup" for operation in self.operations.values()) < _REMOVAL_TRIES

    @property
    def turn_handed_back(self) -> Turn | None:
        """The turn that was rewound, until another starts."""
        latest = self.rewinds[-1] if self.rewinds else None
        if latest is None or latest.turn is None or self.open_turn_ids:
            return None
        has_gone_on = any((turn.started or 0) > latest.left for turn in self.started_turns[-1:])
        return None if has_gone_on else self.turns[latest.turn]

    @property
    def latest_turn(self) -> Turn | None:
        """The turn that ran last."""
        return next((turn for turn in reversed(self.started_turns) if not turn.committed_nothing), None)

    @property
    def has_open_turn_or_workflow(self) -> bool:
        return bool(self.open_turn_ids or self.open_workflow)

    @property
    def controller(self) -> ClientKind | None:
        return self.last_controller if self.has_open_turn_or_workflow else None

    @property
    def has_open_work(self) -> bool:
        is_due = self.workflow_is_due or self.apply_is_due or self.removal_is_due
        return not self.is_created or bool(
            self.current_turn or self.open_commit or self.open_operation or is_due
        )

    @property
    def last_operation(self) -> Operation | None:
        """The latest of the session's own operations, which happen one at a time."""
        return next(reversed(self.operations.values()), None)

    @property
    def open_operation(self) -> Operation | None:
        last = self.last_operation
        return last if last and last.is_open and last.state is not OperationState.UNCERTAIN else None

    @property
    def uncertain_operation(self) -> Operation | None:
        return next((op for op in self.operations.values() if op.state is OperationState.UNCERTAIN), None)

    def call_that_started(self, process: str) -> ToolCall:
        started = self.processes[process]
        call = self.turns[started.turn].operations[started.operation].call
        assert call
        return call

    def next_turn_id(self) -> str:
        return f"{self.id}-{len(self.turns) + 1}"

    def next_operation_id(self) -> str:
        return f"{self.id}-o{len(self.operations) + 1}"

    @property
    def undoable(self) -> list[Turn]:
        return [turn for turn in reversed(self.started_turns) if turn.changed_anything and not turn.undone]

    @property
    def turn_to_undo(self) -> Turn | None:
        return next(iter(self.undoable), None)

    @property
    def turn_to_redo(self) -> Turn | None:
        return self.turns[self.redoable[-1]] if self.redoable else None

    @property
    def open_commit(self) -> tuple[Turn, Operation] | None:
        """A commit that was begun and not settled. Nothing follows one, so it is the last operation."""
        turn = self.latest_turn
        last = next(reversed(turn.operations.values()), None) if turn else None
        if turn and last and last.kind == "commit" and last.state is OperationState.INTENT_COMMITTED:
            return turn, last
        return None

    def carried_by(self, turn: str | None = None) -> list[Turn]:
        """The earlier turns whose uncommitted changes go into this turn's commit, or the next one's."""
        carried: list[Turn] = []
        for earlier in self.started_turns:
            if earlier.id == turn:
                break
            if earlier.undone or earlier.committed_nothing:
                continue
            if earlier.state is TurnState.COMPLETED and not earlier.committed_with:
                carried.clear()
            elif earlier.changed_anything and not (earlier.is_open or earlier.expired):
                carried.append(earlier)
        return carried
