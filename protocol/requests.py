"""What a client can ask. Each connection carries one request, and each request names its answer's type."""

from datetime import date
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from protocol import views as v
from protocol.approval_levels import ApprovalPolicy
from protocol.conflicts import ConflictChoice
from protocol.conversation import Image, Usage
from protocol.errors import Remedy
from protocol.page_views import FileView, TerminalOutput, UserSettings
from protocol.preferences import McpServer, MergeStyle
from protocol.records import ClientKind, RecoveryChoice, Scope
from protocol.settings import Effort, Rules, Tier

PROMPT_LIMIT = 2 * 1024 * 1024

Result = TypeVar("Result")


class Request(msgspec.Struct, Generic[Result], frozen=True, kw_only=True, tag=True):
    answer: ClassVar[Any]


class Ping(Request[str], frozen=True):
    """Answered with the service's version."""

    answer = str


class GetStatus(Request[v.Status], frozen=True):
    answer = v.Status


class Stop(Request[None], frozen=True):
    answer = None


class KillWorker(Request[v.Status], frozen=True):
    answer = v.Status
    session: str | None = None
    """Without one, the worker of `worker_pid` is killed."""


class Diagnose(Request[list[v.Check]], frozen=True):
    answer = list[v.Check]
    repository: str | None = None


class CheckProvider(Request[list[v.Check]], frozen=True):
    """Tests the user's model with a few requests. Without `run`, it only says what they would cost."""

    answer = list[v.Check]
    repository: str | None = None
    run: bool = False


class Collect(Request[v.Collected], frozen=True):
    """Deletes the checkpoints that are past their retention."""

    answer = v.Collected


class GetUsage(Request[list[v.Spending]], frozen=True):
    answer = list[v.Spending]
    days: Annotated[int, msgspec.Meta(ge=1, le=36500)] = 30


class SignIn(Request[v.SignInStep], frozen=True):
    """Signs in to `openai-codex`. With no code, it is answered with instructions, and again when done."""

    answer = v.SignInStep
    code: str | None = None
    verifier: str = ""


class SignOut(Request[bool], frozen=True):
    """Answered with whether there was a sign-in."""

    answer = bool


class SignInToServer(Request[v.SignInStep], frozen=True):
    """Signs in to an MCP server. Answered with the address to open or, with `wait`, once that is done."""

    answer = v.SignInStep
    name: str
    repository: str | None = None
    wait: bool = False


class SignOutOfServer(Request[bool], frozen=True):
    """Answered with whether there was a sign-in."""

    answer = bool
    name: str
    repository: str | None = None


class PairTelegram(Request[v.PairingStep], frozen=True):
    """Answered with a pairing code, and again once the bot has received it. Only then is anything saved."""

    answer = v.PairingStep
    token: str = ""


# Sessions


class NewSession(Request[v.SessionView], frozen=True):
    answer = v.SessionView
    repository: str
    or_in_place: bool = False
    """Outside a repository, make a session that only reads the folder."""
    clean: bool = False
    """Start from HEAD, without the checkout's uncommitted work."""
    start: str | None = msgspec.field(default=None, name="from")
    """The branch, tag or commit to start from."""
    live: bool | None = None
    """None takes the user's default for the project."""
    init: bool = False
    """Make the folder a Git repository if it is not one."""
    defer: bool = False
    """If possible, make the worktree only when it is first needed."""


class Import(Request[v.Imported], frozen=True):
    """Imports conversations of OpenCode or SmallHarness from a file or a folder. With no path, finds them."""

    answer = v.Imported
    repository: str
    path: str


class OpenByTheirId(Request[v.SessionView], frozen=True):
    """The session that one of OpenCode's ids stands for. It is imported, or else made, if need be."""

    answer = v.SessionView
    repository: str
    id: str
    must_exist: bool = False
    """Refuse an id that stands for no conversation yet."""


class ListSessions(Request[list[v.SessionView]], frozen=True):
    answer = list[v.SessionView]


class Rename(Request[v.SessionView], frozen=True):
    answer = v.SessionView
    session: str
    title: str


class Mark(Request[list[v.SessionView]], frozen=True):
    """Sets or clears each mark that is given."""

    answer = list[v.SessionView]
    sessions: tuple[str, ...]
    pinned: bool | None = None
    archived: bool | None = None
    unread: bool | None = None


class Archive(Mark, frozen=True):
    archived: bool | None = True


class Delete(Request[list[str]], frozen=True):
    """Answered with the ids. One that would lose work is kept, and the rest are deleted all the same."""

    answer = list[str]
    sessions: tuple[str, ...]


class Show(Request[v.SessionView], frozen=True):
    answer = v.SessionView
    session: str
    turns: bool = True


class ShowTurn(Request[v.TurnInFull], frozen=True):
    answer = v.TurnInFull
    session: str
    turn: str


class GetContext(Request[v.ContextView], frozen=True):
    answer = v.ContextView
    session: str


class Follow(Request[v.Update], frozen=True):
    """Answered again after every change. A slow reader misses states in between, never the latest."""

    answer = v.Update
    session: str
    last_turns: int = 20
    from_turn: int | None = None
    """Also follow every turn from this one on, counting from 1."""


class Wait(Request[v.TurnView], frozen=True):
    """Answered once the turn has ended or waits for a person."""

    answer = v.TurnView
    session: str
    turn: str | None = None


class GetDiff(Request[v.DiffView], frozen=True):
    answer = v.DiffView
    session: str
    turn: str | None = None
    whole: bool = False
    """Show all that a merge would bring, instead of one turn."""


class PreviewMerge(Request[v.MergePreview], frozen=True):
    answer = v.MergePreview
    session: str


class FetchFile(Request[bytes], frozen=True):
    """Reads a file from the session's worktree. Paths outside it are refused."""

    answer = bytes
    session: str
    path: str


class ViewFile(Request[FileView], frozen=True):
    """Shows a file or folder of the worktree. While a turn runs, it is as it was before that turn."""

    answer = FileView
    session: str
    path: str = ""
    side: str | None = None
    """Read the file from this side of a diff instead."""
    as_mentioned: bool = False
    """The path is one that the model wrote: absolute, or from the folder in which it works."""


class ShowImages(Request[list[Image]], frozen=True):
    answer = list[Image]
    session: str
    turn: str


Size = tuple[Annotated[int, msgspec.Meta(ge=1, le=1000)], Annotated[int, msgspec.Meta(ge=1, le=1000)]]
"""Rows and columns."""


class OpenTerminal(Request[TerminalOutput], frozen=True):
    """Starts the user's own shell in the worktree, unless it runs. Answered again whenever it prints."""

    answer = TerminalOutput
    session: str
    size: Size


class TypeInTerminal(Request[None], frozen=True):
    answer = None
    session: str
    text: str = ""
    size: Size | None = None


class Attach(Request[str], frozen=True):
    """Stores a file outside the worktree, where tools can read it. Answered with its path, for a prompt."""

    answer = str
    session: str
    name: str
    content: bytes


class ReviewHooks(Request[v.HookReview], frozen=True):
    answer = v.HookReview
    session: str


class GetPreparation(Request[v.Preparation], frozen=True):
    answer = v.Preparation
    session: str


class Verify(Request[v.Verification], frozen=True):
    answer = v.Verification
    session: str


class ListProcesses(Request[list[v.ProcessView]], frozen=True):
    answer = list[v.ProcessView]
    session: str


class LendServers(Request[None], frozen=True):
    """Gives a session an editor's MCP servers. They can hold keys, so they stay in memory."""

    answer = None
    session: str
    servers: dict[str, McpServer]


class WarmUp(Request[None], frozen=True):
    """Has a local model read the start of the session's next request, while the user is still typing."""

    answer = None
    session: str


class Evaluate(Request[v.EvalResult], frozen=True):
    """Runs a built-in fixture, or the one in a file, in a session of its own."""

    answer = v.EvalResult
    fixture: str


class Complete(Request[list[v.Completion]], frozen=True):
    """Completions for a partly typed slash command or, in a session, for `@` and part of a file's name."""

    answer = list[v.Completion]
    text: str
    session: str | None = None


class InputHistory(Request[list[str]], frozen=True):
    """Lists what has been typed in a session's project, oldest first, after appending `add`."""

    answer = list[str]
    session: str
    add: str = ""


class CompleteFolder(Request[list[v.Completion]], frozen=True):
    answer = list[v.Completion]
    text: str


# What the journals add up to


class Recall(Request[list[v.Citation]], frozen=True):
    answer = list[v.Citation]
    query: str
    project: str | None = None
    """A project's name, or any folder in it."""
    since: date | None = None
    until: date | None = None
    state: str | None = None
    """A turn state, or `undone`."""
    limit: Annotated[int, msgspec.Meta(ge=1, le=200)] = 10


class Why(Request[list[v.Origin]], frozen=True):
    answer = list[v.Origin]
    path: str
    line: Annotated[int, msgspec.Meta(ge=1)] | None = None


class ListProposals(Request[list[v.Proposal]], frozen=True):
    answer = list[v.Proposal]


class AnswerProposal(Request[v.Proposal], frozen=True):
    answer = v.Proposal
    proposal: str
    choice: Literal["accept", "reject", "revert"]
    digest: str | None = None


# Profiles


class ListProfiles(Request[list[v.Profile]], frozen=True):
    answer = list[v.Profile]


class UseProfile(Request[list[v.Profile]], frozen=True):
    answer = list[v.Profile]
    name: str
    create: bool = False
    """Create the profile as a copy of the active one."""


class ExportProfile(Request[v.Exported], frozen=True):
    answer = v.Exported
    file: str
    name: str | None = None
    overwrite: bool = False
    """Overwrite the file even if it is not an earlier export."""


class ImportProfile(Request[v.ProfileChange], frozen=True):
    """Without a digest, only previews the import. Without a file, trusts what was imported earlier."""

    answer = v.ProfileChange
    file: str | None = None
    name: str | None = None
    digest: str | None = None


# Requests that change a session. They are answered as soon as the change is durable.


class SessionChange(Request[Result], frozen=True, kw_only=True):
    session: str
    take_control: bool = False


class Send(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    prompt: str
    key: str
    """Sending the same key again returns the same turn and starts nothing."""
    steer: bool = False
    """Add the prompt to the running turn, before its next step. If none is running, start one."""
    images: tuple[Image, ...] = ()
    one_shot: bool = False
    """Nobody will answer, so any call that would ask is denied."""
    allow_tools: bool = False
    """Any call that a lasting approval could cover runs without asking."""
    model: str | None = None
    """A `provider/model` for this turn only. `agent` and `effort` also apply only to this turn."""
    agent: str | None = None
    effort: Effort | None = None
    command: str | None = None
    """The name of a custom slash command. The prompt is then its arguments."""


class AnswerQuestion(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    text: str
    question: str | None = None


class AnswerApproval(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    allow: bool
    approval: str | None = None
    note: str = ""
    scope: Scope = "once"
    together: bool = False
    """Give the same answer to the later edits that are shown with this one."""


class Cancel(SessionChange[v.TurnView], frozen=True):
    """Stop the current turn, or withdraw the queued one that is named."""

    answer = v.TurnView
    turn: str | None = None


class Release(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    turn: str | None = None


class Recover(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    choice: RecoveryChoice


class RetryCommit(SessionChange[v.TurnView], frozen=True):
    answer = v.TurnView
    unconfined: str | None = None
    """The digest of a `HookReview`, to run this one commit outside the sandbox."""


class RerunWithNetwork(SessionChange[v.TurnView], frozen=True):
    """Starts a turn that runs a command of the latest turn again, this time with the network."""

    answer = v.TurnView
    operation: str | None = None


class StopProcess(SessionChange[list[v.ProcessView]], frozen=True):
    """Answered once the background process has ended."""

    answer = list[v.ProcessView]
    process: str


class RestartProcess(SessionChange[v.TurnView], frozen=True):
    """Starts a turn that runs an ended background process's command again, as a new process."""

    answer = v.TurnView
    process: str


class TakeControl(SessionChange[v.SessionView], frozen=True):
    answer = v.SessionView


class RunCommand(SessionChange[v.CommandResult], frozen=True):
    """A slash command, or `!` and a shell command."""

    answer = v.CommandResult
    line: str
    answers: dict[str, str] | None = None
    """The answers to the slash command's queries so far. With None, one that would ask is refused."""
    overwrite: bool = False
    """Answer yes to overwriting a file, and to no other query."""


# The worktree. These are answered once they are done.


class Undo(SessionChange[v.Restored], frozen=True):
    answer = v.Restored
    skip_conflicts: bool = False
    turn: str | None = None
    """Refuse unless this is the turn to undo, so that a second click does not undo another."""


class Redo(Undo, frozen=True):
    pass


class Revert(SessionChange[v.TurnView], frozen=True):
    """Starts a turn that takes back one file's part of a diff."""

    answer = v.TurnView
    sides: tuple[str, str]
    paths: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=2)]
    """The file, and its former name if it was renamed."""
    hunk: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Fork(SessionChange[v.SessionView], frozen=True):
    """Answered with the new session."""

    answer = v.SessionView
    turn: str | None = None
    """Fork from after this turn, and not from now."""


class Rewind(SessionChange[v.SessionView], frozen=True):
    answer = v.SessionView
    turn: str | None = None
    """Go back to before this turn. Without one, to before the latest prompt."""
    skip_conflicts: bool = False
    undo: bool = False
    """Take the latest rewind back instead."""


class Retry(SessionChange[v.TurnView], frozen=True):
    """Rewinds, and sends the turn's prompt again."""

    answer = v.TurnView
    turn: str | None = None
    skip_conflicts: bool = False


class TrySeveral(SessionChange[v.Comparison], frozen=True):
    answer = v.Comparison
    prompt: str
    models: tuple[str, ...]


class Compare(Request[v.Comparison], frozen=True):
    answer = v.Comparison
    session: str


class KeepVariant(SessionChange[v.SessionView], frozen=True):
    """Ends the other variants. Answered with the session that is kept."""

    answer = v.SessionView
    variant: str


class WorktreeChange(SessionChange[v.SessionView], frozen=True):
    answer = v.SessionView


class Merge(WorktreeChange, frozen=True):
    squash: bool = False
    """Squash this time, without changing the project's style."""
    style: MergeStyle | None = None
    """The style to use and to remember for the project. None uses the remembered one."""
    into: str | None = None
    """The branch that the session is merged into, from now on."""
    keep_undone: bool = False
    """Also bring the commits of undone turns, and their reverts."""
    allow_markers: bool = False
    """Merge even if files have lines that look like conflict markers."""
    include: tuple[str, ...] = ()
    """The files or folders in which the user's own uncommitted work may be merged too."""


class Apply(SessionChange[v.Applied], frozen=True):
    """Writes the session's changes into the checkout, uncommitted."""

    answer = v.Applied
    undo: bool = False
    """Take back the latest apply."""


class SetLive(WorktreeChange, frozen=True):
    live: bool


class ChooseTarget(WorktreeChange, frozen=True):
    """Chooses the branch that the session is merged into and updated from."""

    branch: str


class UpdateFromSource(WorktreeChange, frozen=True):
    resolve: bool = False
    """Hand any conflict to the agent, as a turn."""
    by_hand: bool = False
    """Leave any conflict in the worktree, as `git merge` would."""
    uncommitted: bool | None = None
    """Also bring the checkout's uncommitted work. None does so if the session began with it."""


class ResolveConflict(SessionChange[v.TurnView], frozen=True):
    """Each choice is a turn, which can be undone. With no conflict left, the operation is finished."""

    answer = v.TurnView
    choice: ConflictChoice
    """`done` takes the files as the user has edited them."""
    paths: tuple[str, ...] = ()
    """The files that `ours`, `theirs` or `done` applies to. Empty means all."""


class Abandon(WorktreeChange, frozen=True):
    pass


class Cleanup(WorktreeChange, frozen=True):
    force: bool = False
    """Clean up even if files exist only in the worktree. A branch that is not merged stays."""


class Adopt(WorktreeChange, frozen=True):
    pass


class Relocate(WorktreeChange, frozen=True):
    repository: str


class Prepare(WorktreeChange, frozen=True):
    """Sets up the worktree, and remembers how for the project. Answered once the install is recorded."""

    install: str | None = None
    copy_env: bool = False


class StopInstall(WorktreeChange, frozen=True):
    pass


# Settings


class GetSettings(Request[v.SettingsView], frozen=True):
    answer = v.SettingsView
    session: str | None = None


class GetTrust(Request[v.TrustView], frozen=True):
    answer = v.TrustView
    repository: str


class Trust(Request[v.TrustView], frozen=True):
    answer = v.TrustView
    repository: str
    digest: str


class ListKeys(Request[list[v.KeyView]], frozen=True):
    answer = list[v.KeyView]


class StoreKey(Request[None], frozen=True):
    """Stores a key that is so far only in memory."""

    answer = None
    base_url: str


class ForgetKey(Request[None], frozen=True):
    answer = None
    base_url: str


class FindProviders(Request[list[v.Offer]], frozen=True):
    answer = list[v.Offer]


class ListModels(Request[list[str]], frozen=True):
    answer = list[str]
    backend: str
    base_url: str = ""
    key: str | None = None


class ListAddresses(Request[dict[str, str]], frozen=True):
    """Lists each backend's address: the one from the environment or the config, else the default."""

    answer = dict[str, str]


class ProposeTiers(Request[dict[Tier, str]], frozen=True):
    """Guesses routing tiers from the names of a server's models. Empty if the names do not tell enough."""

    answer = dict[Tier, str]
    models: tuple[str, ...]
    chosen: str


class ListAllModels(Request[v.Models], frozen=True):
    answer = v.Models
    repository: str | None = None


class ListInherited(Request[list[v.Inherited]], frozen=True):
    """Lists what was found in the files of OpenCode and SmallHarness."""

    answer = list[v.Inherited]
    repository: str | None = None


class AnswerInherited(Request[None], frozen=True):
    answer = None
    digest: str
    accept: bool
    repository: str | None = None


class SaveSetup(Request[Usage], frozen=True):
    """Saves only what is given. A server or a model is tried first, and must call a tool.

    The answer is what the trial used.
    """

    answer = Usage
    backend: str = ""
    base_url: str = ""
    model: str = ""
    approval_policy: ApprovalPolicy | None = None
    key: str | None = None
    store_key: bool = False
    tiers: dict[Tier, str] = {}
    """Models of the same server, to switch routing on with."""


class GetUserSettings(Request[UserSettings], frozen=True):
    answer = UserSettings


class SaveRules(Request[None], frozen=True):
    answer = None
    rules: Rules
    before: Rules = Rules()
    """The rules that the user began from. Any that was saved since then stays."""


class SaveRouting(Request[None], frozen=True):
    answer = None
    enabled: bool
    tiers: dict[Tier, str]


class SaveServer(Request[None], frozen=True):
    """Adds or changes an MCP server. What the request does not name, such as its variables, stays."""

    answer = None
    name: str
    runs: str | None = None
    enabled: bool | None = None
    remove: bool = False
    is_new: bool = False


AnyRequest = (
    Ping
    | GetStatus
    | Stop
    | KillWorker
    | Diagnose
    | CheckProvider
    | NewSession
    | ListSessions
    | Show
    | ShowTurn
    | GetContext
    | Follow
    | Wait
    | GetDiff
    | ReviewHooks
    | Verify
    | WarmUp
    | Evaluate
    | Complete
    | CompleteFolder
    | InputHistory
    | Send
    | AnswerApproval
    | AnswerQuestion
    | GetUsage
    | SignIn
    | SignOut
    | SignInToServer
    | SignOutOfServer
    | LendServers
    | Cancel
    | Release
    | Recover
    | RetryCommit
    | RerunWithNetwork
    | ListProcesses
    | StopProcess
    | RestartProcess
    | TakeControl
    | RunCommand
    | Collect
    | GetPreparation
    | Undo
    | Redo
    | Fork
    | Rewind
    | Retry
    | TrySeveral
    | Compare
    | KeepVariant
    | Merge
    | Apply
    | SetLive
    | PreviewMerge
    | ChooseTarget
    | UpdateFromSource
    | ResolveConflict
    | Abandon
    | Cleanup
    | Adopt
    | Relocate
    | Prepare
    | StopInstall
    | GetSettings
    | GetTrust
    | Trust
    | ListKeys
    | StoreKey
    | ForgetKey
    | FindProviders
    | ListAddresses
    | ListModels
    | SaveSetup
    | Import
    | OpenByTheirId
    | Recall
    | Why
    | ListProposals
    | AnswerProposal
    | ListProfiles
    | UseProfile
    | ExportProfile
    | ImportProfile
    | ListAllModels
    | ProposeTiers
    | ListInherited
    | AnswerInherited
    | PairTelegram
    | FetchFile
    | Attach
    | Rename
    | Mark
    | Archive
    | Delete
    | ViewFile
    | ShowImages
    | OpenTerminal
    | TypeInTerminal
    | Revert
    | GetUserSettings
    | SaveRules
    | SaveRouting
    | SaveServer
)


class Envelope(msgspec.Struct, frozen=True):
    request: AnyRequest
    client: ClientKind
    variables: dict[str, str] | None = None
    """A command-line client's setting variables, keys and PATH."""
    environment: dict[str, str] | None = None
    """The client's whole environment, for hooks and for other tools' files. It stays in memory."""
    terminal: str = ""
    """Tells attached terminals apart. A single command has none."""


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    remedy: Remedy | None = None


class Response(msgspec.Struct, Generic[Result], frozen=True):
    result: Result | None = None
    error: Problem | None = None
