"""What clients are shown. Scripts depend on these fields: add to them, and never change one."""

from typing import Any, Literal

import msgspec

from protocol.conversation import Usage
from protocol.preferences import Display, MergeStyle
from protocol.processes import ProcessState
from protocol.records import (
    Change,
    ClientKind,
    Conflict,
    Evidence,
    OperationKind,
    Purpose,
    RecoveryChoice,
    Source,
    TurnKind,
    TurnLimit,
)
from protocol.sandbox import Findings, Level
from protocol.settings import Tier
from protocol.states import ApprovalState, AttemptState, OperationState, SessionState, TurnState
from protocol.tools import declaration_of, verb_of
from protocol.tools.display import CallDisplay, Changed
from protocol.tools.tool import Kind


class View(msgspec.Struct, frozen=True, kw_only=True):
    pass


class SandboxView(View, frozen=True):
    level: Level
    summary: str
    enforced: Findings
    advice: str | None = None


class WorkerView(View, frozen=True):
    pid: int
    session: str
    title: str
    turn: str
    state: TurnState


class Status(View, frozen=True):
    running: bool
    supervisor_pid: int | None = None
    worker_pid: int | None = None
    """That of the first of `workers`."""
    workers: list[WorkerView] = []
    gateway_pid: int | None = None
    telegram_pid: int | None = None
    url: str | None = None
    sandbox: SandboxView | None = None
    version: str | None = None
    grants: dict[str, list[str]] = {}
    """The folders, beyond the worktree, in which a hook or an MCP server may write."""


class Pending(View, frozen=True):
    id: str
    tool: str
    input: dict[str, Any]
    hash: str
    summary: str
    preview: str
    risk: str | None
    network: bool
    offers: dict[str, str]
    """What each lasting scope that is offered for this approval would cover."""
    later: list["Pending"] = []
    """The reply's other edits, which can be answered together with it."""

    @property
    def kind(self) -> Kind:
        return declaration_of(self.tool).kind

    @property
    def question(self) -> str:
        return declaration_of(self.tool).approval_question or f"Allow {self.tool}?"

    @property
    def subject(self) -> str:
        return declaration_of(self.tool).subject(self.input, self.preview)


class QuestionView(View, frozen=True):
    id: str
    text: str
    options: list[str]


class Alternative(View, frozen=True):
    tier: Tier
    model: str
    barred: str | None
    """Why routing would not choose this model. The user still can."""


class Route(View, frozen=True):
    model: str
    reason: str
    tier: Tier | None = None
    alternatives: list[Alternative] = []


class AttemptView(View, frozen=True):
    id: str
    state: AttemptState
    purpose: Purpose
    retry_of: str | None
    usage: Usage
    reason: str | None
    at: float = 0
    """Seconds since the Unix epoch."""
    ended_at: float | None = None


class OperationView(View, frozen=True):
    id: str
    tool: str | None
    state: OperationState
    kind: OperationKind
    summary: str
    retry_of: str | None
    evidence: Evidence | None
    lacked_network: str | None
    """The whole command, if it seems to have failed for lack of the network."""
    finding: str | None
    """What recovery found, for an operation that was cut off."""
    output: str = ""
    """The end of what a command had printed, if it was cut off."""
    at: float = 0
    ended_at: float | None = None


class Remark(View, frozen=True, tag="remark"):
    """What entered a turn between two steps: a steering message, a reminder, a notice."""

    id: str
    turn: str
    voice: Source
    text: str


class Timing(View, frozen=True):
    """Where a turn's time went, in seconds."""

    steps: int = 0
    first_token: float | None = None
    model: float = 0
    tools: float = 0
    approval: float = 0
    total: float = 0


Attention = Literal["working", "waiting", "conflict", "failed", "ready", "merged", "idle"]
TurnAction = Literal["fork", "rewind", "retry", "commit", "rerun"]
Apart = Literal["other_path", "earlier_conversation", "rewound"]


class TurnView(View, frozen=True):
    id: str
    state: TurnState
    prompt: str
    answer: str | None
    commit: str | None
    commit_message: str | None
    reason: str | None
    pending: Pending | None
    route: Route
    usage: Usage
    attempts: list[AttemptView]
    operations: list[OperationView]
    changes: list[Change]
    change_count: int
    notes: list[str]
    choices: list[RecoveryChoice]
    """What `recover` accepts for this turn now."""
    waits_for_person: bool
    behind: str | None
    """The turn that a queued one waits for."""
    held: bool
    resumes: int
    continues: str | None
    undone: bool = False
    progress: str | None = None
    """The progress of a slow checkpoint, or what a request waits for."""
    question: QuestionView | None = None
    images: int = 0
    asides: list[Remark] = []
    known_usd: float = 0
    """The cost of the requests that have one."""
    kind: TurnKind = "prompt"
    effort: str = "default"
    timing: Timing | None = None
    """Set once the turn has ended."""
    agent: str = "build"
    imported: bool = False
    limit: TurnLimit | None = None
    """The limit that interrupted the turn: `maxSteps`, or the server's limit on a reply's length."""
    apart: Apart | None = None
    """Why the model no longer sees this turn."""
    committed_with: str | None = None
    """The later turn whose commit holds this one's changes."""
    commit_count: int = 0
    """How many commits the turn made. With none, `commit` is where its Git commands moved the branch."""
    inherited: bool = False
    """The turn ran in the session that this one is a fork of."""
    allows: list[TurnAction] = []
    """What can be done from this turn now."""
    label: str = ""
    """What to show in place of the prompt, if a workflow wrote that."""
    order: int | None = None
    """Sorts the turns as they ran, or were withdrawn. It is None while the turn is still to start."""


class WorkflowView(View, frozen=True):
    line: str
    """The slash command that started the workflow."""
    state: Literal["running", "succeeded", "failed"]
    progress: str
    """A short status, such as the round and the latest score."""
    known_usd: float
    report: str | None


class PortView(View, frozen=True):
    port: int
    """The port as the session's commands see it."""
    url: str
    """Where it opens from the host."""


class ProcessView(View, frozen=True):
    id: str
    command: str
    state: ProcessState
    turn: str
    """The turn that started it."""
    ports: list[PortView] = []
    exit_code: int | None = None
    reason: str | None = None
    log: str = ""
    """The end of its output. In a session's view, that is only the last lines."""

    @property
    def standing(self) -> str:
        """The state in words, such as "exited with code 1"."""
        if self.state == "exited":
            return f"exited with code {self.exit_code}"
        return "ended with the service" if self.state == "interrupted" else self.state


class SessionView(View, frozen=True):
    id: str
    title: str
    last_activity: str
    project: str
    branch: str
    worktree: str
    state: SessionState
    journal: str
    transcript: str
    trace: str
    reason: str | None = None
    waits_for_person: bool = False
    stalled: bool = False
    """The session cannot go on until `reason` is put right."""
    controller: ClientKind | None = None
    carries: list[str] = []
    """The turns whose uncommitted changes the next commit will include."""
    usage: Usage = Usage()
    undo: str | None = None
    """The turn that `undo` would take back."""
    redo: str | None = None
    notes: list[str] = []
    """What came of the session's own latest operation, if no turn has started since."""
    outcome: OperationState | None = None
    """The state of the operation that `notes` is about."""
    installing: str | None = None
    """The output so far, while the project's install command runs."""
    adoptable: bool = False
    """The session can leave its present state by `adopt`."""
    cleaned: bool = False
    goal: str = ""
    known_usd: float = 0
    in_place: bool = False
    """The session has no worktree, and only reads its project's folder."""
    path: str | None = None
    """The active path, if the session has several."""
    workflow: WorkflowView | None = None
    """The latest workflow, open or ended."""
    conflict: Conflict | None = None
    """While there is a conflict, nothing is committed or merged."""
    target: str | None = None
    """The branch that the session is merged into and updated from."""
    subfolder: str = ""
    """The folder of the project in which the model works. Relative paths in its calls start there."""
    live: bool = False
    """Each turn starts from the checkout's files, and is applied to them."""
    paused: str | None = None
    """Why a live session's changes are not in the checkout."""
    applied: bool = False
    """There is an apply that can be taken back."""
    half_applied: bool = False
    """An apply was cut off, and can be finished or taken back."""
    processes: list[ProcessView] = []
    """The background processes that run, and the latest that have ended. A listing leaves them out."""
    parent: str | None = None
    """The session that this one is a fork or a subagent of."""
    subagent: bool = False
    rewound: str | None = None
    """The turn that the session was rewound to before, until another starts."""
    draft: str = ""
    """That turn's prompt, to be edited and sent again."""
    variants: list[str] = []
    """The forks in which several models try one prompt, until one is kept."""
    attention: Attention = "idle"
    """What the session needs. `ready` means that it has work to merge or apply."""
    unread: bool = False
    """A turn has ended, and no client has shown that."""
    pinned: bool = False
    archived: bool = False
    lines: tuple[int, int] | None = None
    """How many lines the work that is ready adds and removes. Only a listing counts them."""
    last_merge: tuple[str, str] | None = None
    """The session's commit and the target's, if a merge was the last thing to bring its work home."""
    controlling_terminal: str = ""
    """Which of the attached terminals has control, if one has."""
    latest: str | None = None
    """The turn that ran last, whatever has been queued or withdrawn since."""
    turns: list[TurnView] | msgspec.UnsetType = msgspec.UNSET

    @property
    def has_worktree(self) -> bool:
        return bool(self.branch) and not self.cleaned

    @property
    def running_workflow(self) -> WorkflowView | None:
        return self.workflow if self.workflow and self.workflow.state == "running" else None


class Speech(View, frozen=True, tag="speech"):
    """What the model said in one attempt, so far."""

    id: str
    turn: str
    state: AttemptState
    text: str
    reasoning: str
    reason: str | None


class Action(View, frozen=True, tag="action"):
    """One tool call. While a command runs, `result` holds its output so far."""

    id: str
    turn: str
    tool: str
    summary: str
    input: dict[str, Any]
    state: OperationState
    result: dict[str, Any]
    approval: ApprovalState | None
    preview: str
    note: str
    within: str | None = None
    """The `task` or `critique` operation whose subagent made this call."""
    subagent: str | None = None
    """The session of the subagent that this call started, if that edits."""

    @property
    def verb(self) -> str:
        return verb_of(self.tool)

    @property
    def kind(self) -> Kind:
        return declaration_of(self.tool).kind

    @property
    def error(self) -> str:
        return str(self.result.get("error") or "")

    @property
    def display(self) -> CallDisplay | None:
        shown = declaration_of(self.tool).display(self.input, self.result)
        return shown._replace(diff=self.preview) if self.preview and isinstance(shown, Changed) else shown

    @property
    def location(self) -> tuple[str, int | None] | None:
        return declaration_of(self.tool).location(self.input)


class Update(View, frozen=True):
    """What differs from the previous update, oldest first. The first one holds everything."""

    session: SessionView
    turns: list[TurnView]
    steps: list[Speech | Action | Remark]
    earlier_turns: int = 0
    """How many turns precede those that are followed."""


class TurnInFull(View, frozen=True):
    turn: TurnView
    steps: list[Speech | Action | Remark]


class ContextView(View, frozen=True):
    """The next request to the model, in estimated tokens."""

    tokens: int
    parts: dict[str, int]
    """The tokens of each part of the request, largest first."""
    limit: int | None
    compacts_at: int | None


class DiffView(View, frozen=True):
    diff: str
    notes: list[str] = []
    """For the whole session: what a merge would leave out, or why it would be refused."""
    sides: tuple[str, str] | None = None
    """The two Git trees or commits that are compared, if the changes are committed."""


class MergePreview(View, frozen=True):
    target: str | None
    branches: list[str]
    """The branches that can be chosen as the target."""
    style: MergeStyle
    """The merge style that is remembered for the project."""
    commits: list[str]
    """The subjects of the first commits that a merge would bring."""
    commit_count: int
    undone_count: int
    """The commits of undone turns and their reverts, which are left out unless they are asked for."""
    notes: list[str]
    uncommitted: list[str] = []
    """The files in which the commits hold uncommitted work of the user's. It is merged only if included."""

    @property
    def account(self) -> str:
        commits = f"{self.commit_count} commit{'' if self.commit_count == 1 else 's'}"
        more = self.commit_count - len(self.commits)
        lines = []
        if self.target in self.branches:
            lines.append(f"The session has {commits} for {self.target}. The style is {self.style}.")
        lines += [f"  {subject}" for subject in self.commits]
        if more:
            lines.append(f"  and {more} more")
        if self.undone_count:
            lines.append(f"Left out: {self.undone_count} commits of undone turns and their reverts.")
        return "\n".join([*lines, *filter(None, self.notes)])


class Variant(View, frozen=True):
    """One model's try at a prompt that several were given."""

    session: str
    model: str
    state: str
    is_done: bool
    answer: str
    files: int
    added: int
    removed: int
    diff: str
    tests: str
    usage: Usage
    known_usd: float
    seconds: float | None


class Comparison(View, frozen=True):
    prompt: str
    variants: list[Variant]
    kept: str | None


class Restored(View, frozen=True):
    turn: str
    paths: list[str]
    skipped: list[str]
    """The paths that were in conflict, and were left as they were."""
    notes: list[str]


class Applied(View, frozen=True):
    paths: list[str]
    notes: list[str]


class Preparation(View, frozen=True):
    """What would let a new worktree run the project's tests."""

    install: str | None
    env_files: list[str]
    copy_env: bool
    offered: bool
    """There is something to offer, and the user has not yet answered for this project."""


class Collected(View, frozen=True):
    expired_turns: int
    freed_bytes: int
    notes: list[str]


class Spending(View, frozen=True):
    day: str
    """The date, in the service's time zone."""
    project: str
    model: str
    purpose: Purpose
    requests: int
    usage: Usage
    known_usd: float
    """The cost of the requests that have one."""
    turns: int = 0


class SignInStep(View, frozen=True):
    url: str | None = None
    code: str | None = None
    """The code to type at `url`."""
    done: bool = False


class PairingStep(View, frozen=True):
    bot: str
    code: str | None = None
    user: int | None = None
    name: str | None = None


class HookReview(View, frozen=True):
    """What this session has changed of the files that Git hooks run or read."""

    files: list[str]
    diff: str
    digest: str
    """Identifies the whole worktree as it was shown, so that nothing else can run unconfined."""


class Citation(View, frozen=True):
    session: str | None
    """`session` and `turn` are None for a note."""
    turn: str | None
    snippet: str
    project: str = ""
    title: str = ""
    at: str = ""
    state: str = ""
    undone: bool = False


class Origin(View, frozen=True):
    """The turn behind a line or a file."""

    commit: str
    session: str
    turn: str
    prompt: str
    answer: str | None
    at: str
    undone: bool


class Proposal(View, frozen=True):
    id: str
    state: Literal["open", "accepted", "rejected", "reverted"]
    title: str
    why: str
    diff: str
    """What accepting would change or, once it is accepted, what reverting would."""
    digest: str
    evidence: list[Citation]
    change: str = ""
    """What accepting changes, or has changed."""
    choices: list[str] = []


class Profile(View, frozen=True):
    name: str
    active: bool
    folder: str
    untrusted: list[str]
    """What arrived with an import, and is off until `profile trust`."""


class ProfileChange(View, frozen=True):
    profile: str
    diff: str
    digest: str
    """Identifies this exact change, so that only what was shown can be applied."""
    untrusted: list[str]
    supply: list[str]
    """The keys and paths that the archive left out."""
    backup: str | None = None
    """Where the earlier profile was backed up. Set once the change is applied."""

    @property
    def account(self) -> str:
        lines = []
        if self.backup:
            lines.append(f"Merged into {self.profile}. What it had before is in {self.backup}.")
        if self.untrusted:
            lines.append(f"Off until `profile trust {self.profile}`: {', '.join(self.untrusted)}.")
        if self.supply:
            lines.append(f"For you to supply: {'; '.join(self.supply)}.")
        return "\n".join(lines)


class Exported(View, frozen=True):
    file: str
    left_out: list[str]

    @property
    def account(self) -> str:
        if not self.left_out:
            return ""
        return f"Secrets or this machine's paths were left out of: {', '.join(self.left_out)}."


class Verification(View, frozen=True):
    ok: bool
    problems: list[str]


class Table(View, frozen=True):
    columns: list[str]
    rows: list[list[str]]


class Query(View, frozen=True):
    """A slash command's question. To answer, run it again with the answer under this id."""

    id: str
    text: str
    options: list[str] = []
    """If there are no options, any text is a valid answer."""
    secret: bool = False


class CommandResult(View, frozen=True):
    """`text` stands alone. A client that can draw a table or a diff may show `heading` and that instead."""

    text: str
    heading: str | None = None
    table: Table | None = None
    diff: str | None = None
    markdown: bool = False
    query: Query | None = None
    session: str | None = None
    """The session that the client should show from now on."""
    gesture: Literal["exit", "clear"] | None = None
    turn: str | None = None
    """The turn to show in `session`."""
    draft: str | None = None
    """A prompt for the client to put where the user types."""


class EvalCheck(View, frozen=True):
    check: dict[str, str]
    passed: bool
    detail: str


class EvalResult(View, frozen=True, rename="camel"):
    fixture_id: str
    model: str
    backend: str
    passed: bool
    checks: list[EvalCheck]
    elapsed_ms: int
    steps: int
    hit_step_limit: bool
    tool_calls: list[str]
    input_tokens: int
    output_tokens: int
    transcript_path: str
    error: str | None


class Completion(View, frozen=True):
    text: str
    description: str = ""
    arguments: str = ""
    """The arguments that may follow a slash command's name."""


class TrustView(View, frozen=True):
    project: str
    trusted: bool
    digest: str
    """Identifies the content that was shown, so that only that content can be trusted."""
    settings: list[str]
    """What the project's files ask for that takes effect only with trust."""


class SettingsView(View, frozen=True):
    configured: bool
    """False until something names a backend, a server or a model."""
    backend: str
    base_url: str
    model: str
    mode: str
    approval_policy: str
    warnings: list[str]
    untrusted: TrustView | None
    effort: str = "default"
    display: Display = Display()
    slash_commands: bool = True
    reminders: list[str] = []
    agent: str = "build"
    routed: bool = False
    """Each prompt gets a tier, and `model` is only the latest one's."""
    can_route: bool = False
    """Routing is set up, whether or not a chosen model bypasses it."""
    overriding: list[str] = []
    """The environment variables that override the server, model or policy that setup saved."""


INHERITED = {
    "applied": "in use",
    "accepted": "accepted",
    "offered": "off until you accept it",
    "declined": "declined",
    "untrusted": "off until you trust the project",
    "no_equivalent": "with no equivalent here",
}


class Inherited(View, frozen=True):
    """One thing in another tool's files, and what became of it."""

    name: str
    source: str
    detail: str
    state: Literal["applied", "offered", "accepted", "declined", "untrusted", "no_equivalent"]
    digest: str = ""
    """Set if the item can be accepted. It identifies what was shown, so a change switches it off again."""

    @property
    def standing(self) -> str:
        return INHERITED[self.state]


class Models(View, frozen=True):
    models: list[str]
    """Each model is named as `provider/model`."""
    problems: list[str]


class Imported(View, frozen=True):
    sessions: list[SessionView]
    problems: list[str]
    """One for each file that could not be read. The other files were imported."""


class KeyView(View, frozen=True):
    """A server for which there is a credential. The credential itself is never shown."""

    base_url: str
    kept: Literal["stored", "in_memory", "signed_in"]


class Offer(View, frozen=True):
    """A server found running, or a key found in the environment."""

    backend: str
    label: str
    base_url: str
    found: str
    local: bool = False


class Check(View, frozen=True):
    name: str
    outcome: Literal["ok", "warning", "problem"]
    detail: str
    advice: str | None = None
