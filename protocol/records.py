"""The facts that a journal holds.

This is a stored format. Tags are spelled out so that a rename cannot change them. A field that is
renamed keeps its stored `name`, and a field that is added needs a default.
"""

from typing import Any, Literal

import msgspec

from protocol.added_tools import AddedTool, ServerPrompt
from protocol.approval_levels import ApprovalPolicy
from protocol.checkout import Borrowed, CheckoutTrees, SharedFiles, TransferEvidence
from protocol.conversation import Image, Reply, ToolCall, Usage
from protocol.lineage import Lineage
from protocol.models import Price
from protocol.processes import Ending, PortChoices
from protocol.settings import Effort, OutsideWorkspace, Permissions, Rules, Settings, Tier
from protocol.states import AttemptState, Effect, OperationState, TurnState

CHANGES_LISTED = 500

ClientKind = Literal["terminal", "browser", "telegram", "editor"]
REMOTE_CLIENTS: tuple[ClientKind, ...] = ("telegram",)
"""The clients whose messages pass through someone else's servers."""
Purpose = Literal[
    "turn", "commit_message", "summary", "drift", "task", "critique", "query", "probe", "route", "search"
]
OperationKind = Literal[
    "tool",
    "check",
    "question",
    "hook",
    "commit",
    "git",
    "create",
    "first_worktree",
    "recreate",
    "install",
    "undo",
    "redo",
    "merge",
    "update",
    "apply",
    "unapply",
    "refresh",
    "abandon",
    "cleanup",
    "switch",
    "pick",
    "ship",
    "push",
    "pull_request",
]
TurnKind = Literal["prompt", "compact", "command", "query"]
"""A `command` turn runs calls that the user made. A `query` is one model reply outside the conversation."""
Source = Literal["user", "loop", "drift", "rules", "map", "hook", "notice", "report", "round"]
"""Where an interjection came from. Notices and reports are only for the user; the rest reach the model."""
RouteCause = Literal["start", "failure", "outage", "fit"]
GrantScope = Literal["call", "similar", "project", "unasked"]
Scope = Literal["once", "call", "similar", "project", "unasked"]
TurnLimit = Literal["steps", "length"]
RecoveryChoice = Literal["continue", "retry", "stop"]


class FileEvidence(msgspec.Struct, frozen=True, tag="file"):
    path: str
    before: str | None
    """SHA-256 of the file; None if there was none."""
    after: str | None


class FilesEvidence(msgspec.Struct, frozen=True, tag="files"):
    files: tuple[FileEvidence, ...]


class CommitEvidence(msgspec.Struct, frozen=True, tag="commit"):
    parent: str
    tree: str
    message: str
    confined: bool = True


class RestoreEvidence(msgspec.Struct, frozen=True, tag="restore"):
    turn: str
    checkpoint: str
    """The worktree before anything was restored."""
    skipped: int = 0
    """How many paths were in conflict, and are left as they are."""


class PathEvidence(msgspec.Struct, frozen=True, tag="path"):
    path: str
    checkpoint: str
    """The worktree before anything was restored."""
    target: str


class RefEvidence(msgspec.Struct, frozen=True, tag="ref"):
    """The ref moves last, so finding it moved proves the rest."""

    ref: str
    old: str | None
    new: str
    merged: str | None = None
    """The commit that is brought in."""
    checkpoint: str | None = None
    notes: tuple[str, ...] = ()
    """What to tell the user if it succeeds."""
    uncommitted: CheckoutTrees | None = None
    """The checkout before a merge, if the merge changes a file with uncommitted work."""


Evidence = (
    FileEvidence
    | FilesEvidence
    | CommitEvidence
    | RestoreEvidence
    | PathEvidence
    | RefEvidence
    | TransferEvidence
)


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    kind: Literal["added", "modified", "deleted"]
    unexplained: bool = False
    """The change was found after a crash, and no intent accounts for it."""


class Changes(msgspec.Struct, frozen=True):
    """The first of the files that changed, and how many there are in all."""

    listed: tuple[Change, ...] = ()
    total: int = 0


class Commit(msgspec.Struct, frozen=True):
    id: str
    message: str
    since: str | None = None
    """The branch's tip before the turn, if the turn did more to the branch than add this one commit."""


class OwnCommit(msgspec.Struct, frozen=True):
    """A commit that a command made. It has no trailer, so a rebased copy is known by date and subject."""

    id: str
    authored_at: int
    subject: str


GitOperation = Literal["merge", "rebase", "cherry-pick", "revert", "am", "bisect", "checkout", "none"]
"""`checkout` stands for a HEAD that is off the session's branch, and `none` for unmerged files alone."""
ConflictKind = Literal[
    "both_modified", "both_added", "deleted_by_us", "deleted_by_them", "renamed", "markers"
]
"""A file with `markers` has been added to the index, and still has them."""


class ConflictedFile(msgspec.Struct, frozen=True):
    path: str
    kind: ConflictKind
    binary: bool = False


class Conflict(msgspec.Struct, frozen=True):
    """A Git operation that has stopped in the worktree. With no files, it only needs to be finished."""

    operation: GitOperation
    ours: str
    """The branch or commit that Git calls ours. In a rebase, that is the one being rebased onto."""
    theirs: str
    files: tuple[ConflictedFile, ...] = ()
    """The first few of the `total` conflicted files."""
    total: int = 0


class Grant(msgspec.Struct, frozen=True, omit_defaults=True):
    """An approval that lasts: of one exact call, or of whatever a rule names.

    `call` and `similar` last for the session, and `project` for all of the project's sessions.
    `unasked` sets the project's level to `never`.
    """

    scope: GrantScope
    label: str
    call: str | None = None
    rule: str | None = None


class LaterEdit(msgspec.Struct, frozen=True):
    """An edit further on in the same reply, which is shown with the one that is asked about."""

    operation: str
    hash: str
    preview: str


class Instruction(msgspec.Struct, frozen=True):
    source: str
    text: str


class Subagent(msgspec.Struct, frozen=True):
    """An agent that `task` can name."""

    name: str
    prompt: str
    permissions: Permissions


class TurnOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a turn was started, and what it does when a call needs approval."""

    source: str = "interactive"
    auto_approves: bool = msgspec.field(default=False, name="waives")
    """Any call that a lasting approval could cover runs without asking."""
    unattended: bool = False
    """Any call that would still ask is denied."""
    workflow: str | None = None
    last: bool = False
    """The user is leaving, and the turn exists only to run the SessionEnd hooks."""
    managed: bool = False
    """The turn began with managed hooks, which are never stored, and must not resume without them."""
    generated: bool = False
    """The prompt came from a template or from TinyHarness, and is not the user's own words."""
    from_a_server: bool = False
    """The prompt is the slash command of an MCP server's prompt, whose text is fetched as the turn begins."""


class SideQuery(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the model is sent in a query. Any call that it makes is not carried out."""

    system: str
    text: str
    tools: tuple[str, ...] = ()
    is_data: bool = False
    """The reply is for us to parse, so no client shows it."""
    schema: dict[str, Any] | None = None
    """The JSON Schema to hold the reply to, where the API can."""


class HookRun(msgspec.Struct, frozen=True):
    occasion: str
    """The hook event, followed by whatever distinguishes this occurrence within the turn."""
    key: str
    command: str


class Fact(msgspec.Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


# The session


class SessionCreated(Fact, frozen=True, tag="session_created"):
    session: str
    project: str
    git_dir: str
    """The source repository's common Git directory."""
    source_branch: str | None
    base: str
    branch: str
    worktree: str
    entry: str = ""
    """The worktree's name in the Git directory."""
    project_key: str = ""
    """Names the project's checkpoints and cache. Like `entry`, it stays when a folder moves."""
    in_place: bool = False
    """The session only reads `project`, which need not be a repository. It has no worktree or branch."""
    imported: bool = False
    deferred: bool = False
    """The worktree is made when it is first needed, from the checkout as it then stands."""
    subfolder: str = ""
    """The folder of the project in which the user started, and in which the model works."""
    follows_checkout: bool = False
    """The session began from the checkout as it stood, so `update` also brings uncommitted work."""
    unborn: bool = False
    """The repository had no commit, so `base` is an empty one that is never merged."""
    parent: str = ""
    """The session that this one is a fork or a subagent of."""
    task: str = ""
    """For a subagent, the operation of the parent's `task` call."""
    copied_from: tuple[str, ...] = ()
    """The worktrees that its files were copied through. A virtual environment may still name them."""

    @property
    def folder(self) -> str:
        """The folder in which the session's tools work. Only a worktree is ever written."""
        return self.project if self.in_place else self.worktree


class Relocated(Fact, frozen=True, tag="located"):
    """The user said where the source or the worktree now is."""

    project: str
    git_dir: str
    worktree: str


class BaseChosen(Fact, frozen=True, tag="based"):
    """An imported or deferred session gets its first worktree, from where the source now stands."""

    base: str
    source_branch: str | None


class WorktreeSeen(Fact, frozen=True, tag="worktree_seen"):
    """The branch's tip after something other than a turn, and a checkpoint if one was taken."""

    tip: str
    checkpoint: str | None = None


class ConflictSeen(Fact, frozen=True, tag="conflict_seen"):
    conflict: Conflict | None


class TargetChosen(Fact, frozen=True, tag="target_chosen"):
    """The branch that the session is merged into from now on."""

    branch: str


class FilesShared(Fact, frozen=True, tag="files_shared"):
    """Files went from the checkout to the worktree, or the other way."""

    shared: SharedFiles | None
    borrowed: tuple[Borrowed, ...] = ()


class LiveChosen(Fact, frozen=True, tag="live_chosen"):
    live: bool


class LiveApplyEnded(Fact, frozen=True, tag="live_apply_ended"):
    paused: str | None = None
    """Why the session's changes could not be applied."""


class StatusChanged(Fact, frozen=True, tag="standing_changed"):
    abandoned: bool
    cleaned: bool
    """The worktree was removed on purpose."""


class CheckpointsExpired(Fact, frozen=True, tag="checkpoints_expired"):
    """Recorded before anything is deleted, so that an impossible undo is never offered."""

    turns: tuple[str, ...]
    latest: bool = False
    """The latest checkpoint expired too, so a worktree that was cleaned up cannot be restored."""


class ControlTaken(Fact, frozen=True, tag="control_taken"):
    client: ClientKind


class SettingsChanged(Fact, frozen=True, tag="settings_changed"):
    """A slash command changed settings. Keys are spelled as in a config file."""

    values: dict[str, Any]
    cleared: tuple[str, ...] = ()


class VariablesChanged(Fact, frozen=True, tag="variables_changed"):
    """The command line's setting variables and PATH, for other clients to use. Never a key."""

    variables: dict[str, str]


class GrantMade(Fact, frozen=True, tag="grant_made"):
    """A lasting approval was given. The number of this record is its id."""

    grant: Grant


class GrantRevoked(Fact, frozen=True, tag="grant_revoked"):
    number: int


class InstructionsLoaded(Fact, frozen=True, tag="briefed"):
    """The instruction files, recorded each time that a turn finds them changed."""

    instructions: tuple[Instruction, ...]
    subagents: tuple[Subagent, ...] = msgspec.field(default=(), name="helpers")


class EnvironmentDescribed(Fact, frozen=True, tag="environment_described"):
    """What the model was told of where it works, by subject. It is recorded whenever some of it changes."""

    facts: dict[str, str]


class SkillLoaded(Fact, frozen=True, tag="skill_loaded"):
    """From now on, the session's tools can read the skill's folder."""

    folder: str


class HooksBegan(Fact, frozen=True, tag="hooks_began"):
    context: str | None
    """What the SessionStart hooks want the model to know. None once the SessionEnd hooks have run."""


class McpToolsListed(Fact, frozen=True, tag="server_tools_listed"):
    tools: tuple[AddedTool, ...]
    instructions: dict[str, str] = {}
    """What each server tells the model about itself."""
    prompts: tuple[ServerPrompt, ...] = ()


class ToolsLoaded(Fact, frozen=True, tag="tools_loaded"):
    """While there are too many MCP tools to describe them all, the model is given these."""

    names: tuple[str, ...]


class OwnToolsListed(Fact, frozen=True, tag="own_tools_listed"):
    tools: tuple[AddedTool, ...]
    problems: tuple[str, ...] = ()


class GoalSet(Fact, frozen=True, tag="goal_set"):
    goal: str


class Compacted(Fact, frozen=True, tag="compacted"):
    """How the model sees the history from now on. Each bound is a record number; nothing is deleted."""

    summarized: int = 0
    """The steps before this are replaced by the summary, but for those in `kept`."""
    summary: str = ""
    identifiers: tuple[str, ...] = ()
    kept: tuple[int, ...] = ()
    pruned: int = 0
    """Tool output before this is left out."""
    clipped: int = 0
    """Tool output before this is shortened."""


class SignaturesRefused(Fact, frozen=True, tag="signatures_refused"):
    """A server no longer accepts the signed reasoning of earlier replies, so it is not sent again."""


class ImagesRefused(Fact, frozen=True, tag="images_refused"):
    """This model could not read these images, so it is not sent them again."""

    model: str
    digests: tuple[str, ...]


class FileSeen(Fact, frozen=True, tag="file_seen"):
    """The hash of a file when the model last saw it."""

    path: str
    hash: str | None


class TitleSet(Fact, frozen=True, tag="title_set"):
    title: str


class ImagesQueued(Fact, frozen=True, tag="images_queued"):
    """Adds an image to the next prompt. None clears the queued images."""

    image: Image | None


class ConversationCleared(Fact, frozen=True, tag="conversation_cleared"):
    seed: str = ""
    """What the model is told in place of all that went before."""


class ModelProbed(Fact, frozen=True, tag="model_probed"):
    """A warm-up or a diagnosis. It belongs to no turn, and is recorded for what it used."""

    model: str
    usage: Usage


class PathForked(Fact, frozen=True, tag="path_forked"):
    path: str
    checkpoint: str


class PathSwitched(Fact, frozen=True, tag="path_switched"):
    path: str
    checkpoint: str
    """The checkpoint of the path that is being left."""


class PathDropped(Fact, frozen=True, tag="path_dropped"):
    path: str


class Forked(Fact, frozen=True, tag="forked"):
    """The records before this are copies of the parent's. The session goes on from there, by itself."""

    origin: SessionCreated
    checkpoint: str | None
    expired: tuple[str, ...] = ()
    """The turns whose checkpoints the parent has since given up."""


class RewindBegan(Fact, frozen=True, tag="rewind_began"):
    """If the rewind is cut off and asked for again, taking it back still leads here."""


class Rewound(Fact, frozen=True, tag="rewound"):
    """The model sees the history as it was at an earlier record. Undo and redo have restored the files."""

    turn: str | None
    """The turn that it went back to before. None if it took a rewind back."""
    left: int
    """The number of the last record before the rewind began. Taking it back goes there."""
    lineage: Lineage
    compaction: Compacted


class Compared(Fact, frozen=True, tag="compared"):
    """One prompt was given to several models, each in a fork."""

    prompt: str
    sessions: tuple[str, ...]
    kept: str | None = None


# Background processes


class ProcessStarted(Fact, frozen=True, tag="process_started"):
    """Recorded before the process exists. Nothing starts it again."""

    process: str
    turn: str
    operation: str


class ProcessEnded(Fact, frozen=True, tag="process_ended"):
    process: str
    ending: Ending
    exit_code: int | None = None
    reason: str | None = None


class PortsChosen(Fact, frozen=True, tag="ports_chosen"):
    ports: PortChoices


# Workflows. A session has at most one that is open.


class WorkflowStarted(Fact, frozen=True, tag="workflow_started"):
    flow: str
    line: str
    client: ClientKind
    options: dict[str, Any]
    turn_options: TurnOptions = msgspec.field(name="manner")
    """The options of the workflow's turns. They hold the workflow's id."""


class WorkflowNoted(Fact, frozen=True, tag="workflow_noted"):
    """A workflow step that is not a turn: a value that must be the same when the workflow is replayed."""

    value: Any = None
    progress: str | None = None
    halt: str | None = None
    verdict: str | None = None
    """What came of a round. It is shown after the round's last turn."""


class WorkflowStopped(Fact, frozen=True, tag="workflow_stopped"):
    pass


class WorkflowEnded(Fact, frozen=True, tag="workflow_ended"):
    succeeded: bool
    report: str
    result: Any = None


# Turns


class TurnFact(Fact, frozen=True):
    turn: str


class TurnAccepted(TurnFact, frozen=True, tag="turn_accepted"):
    key: str
    prompt: str
    client: ClientKind
    settings: Settings
    keyed: bool = False
    """The turn's endpoint had a key, so the turn must not be resumed without one."""
    continues: str | None = None
    images: tuple[Image, ...] = ()
    kind: TurnKind = "prompt"
    options: TurnOptions = msgspec.field(default=TurnOptions(), name="manner")
    side_query: SideQuery | None = msgspec.field(default=None, name="brief")


class Interjected(TurnFact, frozen=True, tag="interjected"):
    """A message that enters the history between two steps."""

    source: Source = msgspec.field(name="voice")
    text: str
    key: str = ""


class Routed(TurnFact, frozen=True, tag="routed"):
    """From its next step, the turn has this tier's model."""

    tier: Tier
    reason: str
    cause: RouteCause
    effort: Effort


class ModelPicked(TurnFact, frozen=True, tag="model_picked"):
    """No setting named a model, so the turn has the one that its server offers first."""

    model: str


class RulesChanged(TurnFact, frozen=True, tag="rules_changed"):
    """The user changed the approval settings after the prompt was accepted. They apply from the next call."""

    level: ApprovalPolicy
    rules: Rules
    outside_workspace: OutsideWorkspace


class HookResultsApplied(TurnFact, frozen=True, tag="hooks_heeded"):
    """The hooks of one occasion were applied. All their results are in the same transaction."""

    occasion: str
    halt: str | None = None
    """Why the model is not to be asked again."""


class PromptRewritten(TurnFact, frozen=True, tag="prompt_rewritten"):
    prompt: str
    """Empty if a hook rejected the prompt."""


class ResultWithheld(TurnFact, frozen=True, tag="result_withheld"):
    operation: str
    instead: str


class QuestionAsked(TurnFact, frozen=True, tag="question_asked"):
    operation: str


class QuestionAnswered(TurnFact, frozen=True, tag="question_answered"):
    """The answer is the operation's result, in the same transaction."""


class TurnReleased(TurnFact, frozen=True, tag="turn_released"):
    """The user let a held prompt run."""


class TurnStarted(TurnFact, frozen=True, tag="turn_started"):
    """The turn took a slot, for the first time or again."""


class TurnResumed(TurnFact, frozen=True, tag="turn_resumed"):
    """The turn was cut off with no uncertain operation, and was queued again automatically."""

    cause: str


class AttentionNeeded(TurnFact, frozen=True, tag="attention_needed"):
    reason: str
    changes: Changes = Changes()


class RecoveryChosen(TurnFact, frozen=True, tag="recovery_chosen"):
    choice: Literal["continue", "retry"]


class StopOrdered(TurnFact, frozen=True, tag="stop_ordered"):
    """Recorded before anything is signalled, so that no crash can forget it."""

    ending: TurnState
    reason: str
    limit: TurnLimit | None = None
    by_user: bool = False


class CheckpointTaken(TurnFact, frozen=True, tag="checkpoint_taken"):
    edge: Literal["before", "after"]
    manifest: str
    start: str | None = None
    """Replaces the span's first checkpoint with one that includes what others have changed since."""
    mixed: tuple[str, ...] = ()
    """The paths that both the turn and someone else changed."""
    busy: tuple[str, ...] = ()
    """The first few ignored files that another program wrote within the span."""


class CheckpointKept(TurnFact, frozen=True, tag="checkpoint_kept"):
    """The files during a turn that changed none, so that a fork from it is exact."""

    manifest: str


class SubagentStarted(TurnFact, frozen=True, tag="subagent_started"):
    """Recorded before the subagent's session exists, so that a crash cannot make two."""

    operation: str
    session: str


class SubagentCounted(TurnFact, frozen=True, tag="subagent_counted"):
    """What the subagent's requests used. It shares a transaction with the end of its call."""

    operation: str
    used: tuple[Usage, ...]


class CommitsTaken(TurnFact, frozen=True, tag="commits_taken"):
    """The session's branch was moved to where the turn's own Git commands left it."""

    old: str
    new: str
    commits: tuple[OwnCommit, ...]
    appends: bool
    """The branch only gained these commits, each with one parent."""


class TurnEnded(TurnFact, frozen=True, tag="turn_ended"):
    state: TurnState
    reason: str | None = None
    commit: Commit | None = None
    changes: Changes = Changes()
    notes: tuple[str, ...] = ()
    committed_with: str | None = None
    """The later turn whose commit holds this turn's changes."""


class TurnUndone(TurnFact, frozen=True, tag="turn_undone"):
    pass


class TurnRedone(TurnFact, frozen=True, tag="turn_redone"):
    pass


# Attempts


class AttemptFact(TurnFact, frozen=True):
    attempt: str


class AttemptPrepared(AttemptFact, frozen=True, tag="attempt_prepared"):
    purpose: Purpose
    model: str
    input_estimate: int
    retry_of: str | None = None
    within: str | None = None
    """The operation whose subagent or critic makes this request."""
    backend: str = ""
    price: Price | None = None
    """Used to estimate the cost if the attempt is cut off."""


class TextStreamed(AttemptFact, frozen=True, tag="text_streamed"):
    """Part of a reply. It is shown to the user, and never sent to a model."""

    text: str = ""
    reasoning: str = ""


class AttemptCompleted(AttemptFact, frozen=True, tag="attempt_completed"):
    reply: Reply
    usage: Usage


class AttemptAbandoned(AttemptFact, frozen=True, tag="attempt_abandoned"):
    state: AttemptState
    reason: str
    usage: Usage
    feedback: str = ""
    """What the model is told was wrong with its reply."""


# Operations


class OperationFact(Fact, frozen=True):
    turn: str | None
    """None for the session's own operations."""
    operation: str


class OperationProposed(OperationFact, frozen=True, tag="operation_proposed"):
    kind: OperationKind
    attempt: str | None = None
    """None for a call that the user made, which needs no approval."""
    call: ToolCall | None = None
    retry_of: str | None = None
    hook: HookRun | None = None
    rewritten: bool = False
    """A hook rewrote the call's arguments."""
    effect: Effect | None = None
    """The effect of a tool call. Any other operation counts as a command."""


class ApprovalRequested(OperationFact, frozen=True, tag="approval_requested"):
    approval: str
    hash: str
    preview: str = ""
    risk: str | None = None
    offers: tuple[Grant, ...] = ()
    later: tuple[LaterEdit, ...] = ()


class ApprovalAnswered(OperationFact, frozen=True, tag="approval_answered"):
    allowed: bool
    note: str = ""


class IntentCommitted(OperationFact, frozen=True, tag="intent_committed"):
    """Durable before the effect begins. From here on the effect may have happened."""

    hash: str = ""
    evidence: Evidence | None = None


class OutputSeen(OperationFact, frozen=True, tag="output_seen"):
    """The end of a long command's output. If the command is cut off, it is the evidence for the user."""

    text: str


class OperationUncertain(OperationFact, frozen=True, tag="operation_doubted"):
    finding: str


class OperationEnded(OperationFact, frozen=True, tag="operation_ended"):
    state: OperationState
    result: str = ""
    notes: tuple[str, ...] = ()
    """What the user is told about one of the session's own operations."""
    left_running: bool = False
    """A process outlived the operation, and may go on changing files."""


Record = (
    SessionCreated
    | Relocated
    | BaseChosen
    | WorktreeSeen
    | ConflictSeen
    | TargetChosen
    | FilesShared
    | LiveChosen
    | LiveApplyEnded
    | StatusChanged
    | CheckpointsExpired
    | ControlTaken
    | SettingsChanged
    | VariablesChanged
    | GrantMade
    | GrantRevoked
    | InstructionsLoaded
    | EnvironmentDescribed
    | SkillLoaded
    | HooksBegan
    | McpToolsListed
    | ToolsLoaded
    | OwnToolsListed
    | GoalSet
    | Compacted
    | SignaturesRefused
    | ImagesRefused
    | FileSeen
    | TitleSet
    | ImagesQueued
    | ConversationCleared
    | ModelProbed
    | PathForked
    | PathSwitched
    | PathDropped
    | Forked
    | RewindBegan
    | Rewound
    | Compared
    | ProcessStarted
    | ProcessEnded
    | PortsChosen
    | WorkflowStarted
    | WorkflowNoted
    | WorkflowStopped
    | WorkflowEnded
    | TurnAccepted
    | Interjected
    | Routed
    | ModelPicked
    | RulesChanged
    | HookResultsApplied
    | PromptRewritten
    | ResultWithheld
    | QuestionAsked
    | QuestionAnswered
    | TurnReleased
    | TurnStarted
    | TurnResumed
    | AttentionNeeded
    | RecoveryChosen
    | StopOrdered
    | CheckpointTaken
    | CheckpointKept
    | SubagentStarted
    | SubagentCounted
    | CommitsTaken
    | TurnEnded
    | TurnUndone
    | TurnRedone
    | AttemptPrepared
    | TextStreamed
    | AttemptCompleted
    | AttemptAbandoned
    | OperationProposed
    | ApprovalRequested
    | ApprovalAnswered
    | IntentCommitted
    | OutputSeen
    | OperationUncertain
    | OperationEnded
)


class Entry(msgspec.Struct, frozen=True):
    """A record in its place in a journal."""

    number: int
    at: float
    """Seconds since the Unix epoch."""
    generation: int
    record: Record
