"""What a client can ask. Each connection carries one request, and each request names its answer's type."""

from datetime import date
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from protocol import views as v
from protocol.conflicts import ConflictChoice
from protocol.conversation import Image, Usage
from protocol.levels import ApprovalPolicy
from protocol.preferences import MergeStyle
from protocol.records import ClientKind, RecoveryChoice, Scope
from protocol.settings import Effort, Tier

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


class Diagnose(Request[list[v.Check]], frozen=True):
    answer = list[v.Check]
    repository: str | None = None


class CheckProvider(Request[list[v.Check]], frozen=True):
    """A few requests to the user's own model. Unless `run` is set, it only says what they would cost."""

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
    """To `openai-codex`. With no code, it is answered with what to do, and again once that is done."""

    answer = v.SignInStep
    code: str | None = None
    verifier: str = ""


class SignOut(Request[bool], frozen=True):
    """Answered with whether there was a sign-in."""

    answer = bool


class PairTelegram(Request[v.PairingStep], frozen=True):
    """Answered with a code, and again once someone has sent it to the bot. Only then is anything saved."""

    answer = v.PairingStep
    token: str = ""


# Sessions


class NewSession(Request[v.SessionView], frozen=True):
    answer = v.SessionView
    repository: str
    or_in_place: bool = False
    """Where there can be no worktree, make a session that only reads the folder."""


class Import(Request[v.Imported], frozen=True):
    """Conversations of OpenCode or SmallHarness, from a file or a folder."""

    answer = v.Imported
    repository: str
    path: str


class ListSessions(Request[list[v.SessionView]], frozen=True):
    answer = list[v.SessionView]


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
    """Also those from this one on, counting from 1."""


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
    """Not one turn, but all that a merge would bring."""


class PreviewMerge(Request[v.MergePreview], frozen=True):
    answer = v.MergePreview
    session: str


class FetchFile(Request[bytes], frozen=True):
    """From the worktree, and from nowhere else."""

    answer = bytes
    session: str
    path: str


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
    """What has been typed in a session's project, oldest first, after adding this."""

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
    """A folder in it, or its name."""
    since: date | None = None
    until: date | None = None
    state: str | None = None
    """A turn's, or `undone`."""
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
    """As a copy of the active one."""


class ExportProfile(Request[v.Exported], frozen=True):
    answer = v.Exported
    file: str
    name: str | None = None
    overwrite: bool = False
    """Also a file that is not an earlier export."""


class ImportProfile(Request[v.ProfileChange], frozen=True):
    """Without a digest it only shows what would change. Without a file, it trusts what arrived earlier."""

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
    """Put it into the turn that is under way, before its next step. With none, it is an ordinary prompt."""
    images: tuple[Image, ...] = ()
    one_shot: bool = False
    """Nobody will answer, so whatever would ask is denied."""
    allow_tools: bool = False
    """Whatever a lasting approval could cover runs unasked."""
    model: str | None = None
    """For this turn alone, as `provider/model`. Likewise the agent and the effort."""
    agent: str | None = None
    effort: Effort | None = None
    command: str | None = None
    """One of the user's own, of which the prompt is the arguments."""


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
    """Also for the later edits that are shown with it."""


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


class TakeControl(SessionChange[v.SessionView], frozen=True):
    answer = v.SessionView


class RunCommand(SessionChange[v.CommandResult], frozen=True):
    """A slash command, or `!` and a shell command."""

    answer = v.CommandResult
    line: str
    answers: dict[str, str] | None = None
    """To the command's queries so far. With None, a command that would ask is refused."""
    overwrite: bool = False
    """Answers yes if it would ask to overwrite a file, and to nothing else."""


# The worktree. These are answered once they are done.


class Undo(SessionChange[v.Restored], frozen=True):
    answer = v.Restored
    skip_conflicts: bool = False
    turn: str | None = None
    """Refuse unless this is the turn, so that a second click does not take back another."""


class Redo(Undo, frozen=True):
    pass


class WorktreeChange(SessionChange[v.SessionView], frozen=True):
    answer = v.SessionView


class Merge(WorktreeChange, frozen=True):
    squash: bool = False
    """This time only."""
    style: MergeStyle | None = None
    """Remembered for the project. With None, the one that was remembered."""
    into: str | None = None
    """The branch that the session is merged into, from now on."""
    keep_undone: bool = False
    """Also bring the commits of undone turns, and their reverts."""
    allow_markers: bool = False
    """For files in which lines that look like conflict markers belong."""


class ChooseTarget(WorktreeChange, frozen=True):
    """The branch that the session is merged into and updated from."""

    branch: str


class UpdateFromSource(WorktreeChange, frozen=True):
    resolve: bool = False
    """Hand any conflict to the agent, as a turn."""
    by_hand: bool = False
    """Leave any conflict in the worktree, as `git merge` would."""


class ResolveConflict(SessionChange[v.TurnView], frozen=True):
    """Each choice is a turn, which can be undone. With no conflict left, the operation is finished."""

    answer = v.TurnView
    choice: ConflictChoice
    """`done` takes the files as the user has edited them."""
    paths: tuple[str, ...] = ()
    """For a side, or for `done`. With none, all."""


class Abandon(WorktreeChange, frozen=True):
    pass


class Cleanup(WorktreeChange, frozen=True):
    force: bool = False
    """Also if files exist only in the worktree. A branch that is not merged stays."""


class Adopt(WorktreeChange, frozen=True):
    pass


class Relocate(WorktreeChange, frozen=True):
    repository: str


class Prepare(WorktreeChange, frozen=True):
    """Remembered for the project. It is answered once the install command is recorded."""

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
    """One that is so far only in memory."""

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
    """Where each backend is: at the address that the environment or the config gives, else its usual one."""

    answer = dict[str, str]


class ProposeTiers(Request[dict[Tier, str]], frozen=True):
    """From the names of a server's models. Empty if they do not tell enough."""

    answer = dict[Tier, str]
    models: tuple[str, ...]
    chosen: str


class ListAllModels(Request[v.Models], frozen=True):
    answer = v.Models
    repository: str | None = None


class ListInherited(Request[list[v.Inherited]], frozen=True):
    """What was found in the files of OpenCode and SmallHarness."""

    answer = list[v.Inherited]
    repository: str | None = None


class AnswerInherited(Request[None], frozen=True):
    answer = None
    digest: str
    accept: bool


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
    | Cancel
    | Release
    | Recover
    | RetryCommit
    | RerunWithNetwork
    | TakeControl
    | RunCommand
    | Collect
    | GetPreparation
    | Undo
    | Redo
    | Merge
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
)


class Envelope(msgspec.Struct, frozen=True):
    request: AnyRequest
    client: ClientKind
    variables: dict[str, str] | None = None
    """From a command line: its setting variables, keys and PATH."""
    environment: dict[str, str] | None = None
    """All of its variables, for hooks and for other tools' files that name one. They stay in memory."""


class Problem(msgspec.Struct, frozen=True):
    code: str
    message: str


class Response(msgspec.Struct, Generic[Result], frozen=True):
    result: Result | None = None
    error: Problem | None = None
