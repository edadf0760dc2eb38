"""The messages between the supervisor and a worker. A worker gets one job, and is never reused.

In a turn, each order gets its answer, and is sent only once the record that allows it is durable.
"""

from typing import Annotated, Any, Literal

import msgspec

from protocol.added_tools import AddedTool
from protocol.backends import Api, Endpoint, Quirks
from protocol.conversation import Message, Reply, Tokens, ToolCall, Usage
from protocol.models import ModelInfo
from protocol.sandbox import Policy
from protocol.search_services import ServiceName
from protocol.settings import Effort, Fusion, ModelSettings
from protocol.tools.outcome import Outcome

HEARTBEAT_SECONDS = 0.5

Fault = Literal[
    "overflow",  # The request is too long.
    "rate_limit",
    "max_tokens_field",  # The server wants the reply limit under its other name.
    "max_tokens",  # The reply limit is too high.
    "no_images",  # The model takes none.
    "bad_image",
    "signature",  # Earlier reasoning is no longer accepted.
    "tool_schema",
    "needs_responses",  # The model has tools only on the Responses API.
    "bad_reply",  # The model gave nothing that can be used.
    "long_silence",  # It may have been thinking all the while, at a cost.
]
"""The kinds of failure that have a specific remedy."""
Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class Tagged(msgspec.Struct, frozen=True, tag=True):
    pass


# Orders


class Ask(Tagged, frozen=True, kw_only=True):
    """A model request. The worker answers with `Piece`s, then `CompleteAttempt` or `FailAttempt`."""

    endpoint: Endpoint
    model: str
    info: ModelInfo = ModelInfo()
    model_settings: ModelSettings = ModelSettings()
    system: str = ""
    messages: list[Message] = []
    tools: tuple[str, ...] = ()
    added_tools: tuple[AddedTool, ...] = ()
    reply_schema: dict[str, Any] | None = None
    searches: bool = False
    """The provider is to search the web by itself, and name its sources."""
    effort: Effort = "default"
    fusion: Fusion = Fusion()
    cache_key: str | None = None
    """All the requests of one conversation share this key."""
    id_prefix: str = "call"
    """The prefix of the ids that are made up for calls that arrive without one."""
    input_estimate: int = 0
    idle_seconds: float = 30
    working_seconds: float = 30
    """How long the model may be silent while it loads, or thinks without showing it."""

    @property
    def api(self) -> Api:
        if self.searches and self.endpoint.backend.search_api:
            return self.endpoint.backend.search_api
        return self.model_settings.api or self.info.api or self.endpoint.api_for(self.model)

    @property
    def quirks(self) -> Quirks:
        return self.endpoint.quirks_for(self.model)

    @property
    def max_tokens(self) -> int | None:
        return self.model_settings.max_tokens or self.info.max_tokens

    @property
    def max_tokens_field(self) -> str:
        return (
            self.info.max_tokens_field or self.model_settings.max_tokens_field or self.quirks.max_tokens_field
        )


class Describe(Tagged, frozen=True):
    """Find out what a model can do."""

    endpoint: Endpoint
    model: str
    """If empty, the server's first model is described."""
    model_settings: ModelSettings = ModelSettings()
    window: Tokens | None = None
    """The context window that the user wants, for a server that lets us choose."""


class PlanWrite(Tagged, frozen=True):
    call: ToolCall
    assuming: dict[str, str | None] = {}
    """To preview a later edit: the hash that each file will have after the plans just before it."""


class SearchAccount(msgspec.Struct, frozen=True):
    service: ServiceName
    url: str
    key: str


class Act(Tagged, frozen=True):
    """Run a tool call. For a write, this carries out the latest plan."""

    operation: str
    call: ToolCall
    path: str | None = None
    """The resolved path that was judged, and the only one to act on."""
    private: bool = False
    """The user has allowed a URL on the local network."""
    ruled_hosts: tuple[str, ...] = ()
    """Patterns for the hosts that rules name. A redirect to one must be judged again."""
    search: SearchAccount | None = None


class ActAtOnce(Tagged, frozen=True):
    """Run some reads side by side. Each gets its own report, in this order."""

    orders: tuple[Act, ...]


class AskMap(Tagged, frozen=True):
    about: Literal["map", "status", "clear", "references", "related"]
    text: str = ""
    seconds: float | None = None
    """How long to wait for indexing, before answering from what there is."""
    limit_bytes: int = 8192


Order = Ask | Describe | PlanWrite | Act | ActAtOnce | AskMap


# Jobs


class WorktreeJob(Tagged, frozen=True):
    """Take orders in one session's sandbox."""

    policy: Policy
    worktree: str
    index_file: str
    largest_indexed: int
    subfolder: str = ""
    """Relative paths in calls and results start there."""


class ListModelsJob(Tagged, frozen=True):
    """List the models of each endpoint."""

    policy: Policy
    endpoints: list[Endpoint]


class TrialJob(Tagged, frozen=True):
    """Describe one model, or ask it for one short reply."""

    policy: Policy
    order: Ask | Describe


Job = WorktreeJob | ListModelsJob | TrialJob


# From a worker


class Heartbeat(Tagged, frozen=True):
    pass


class Listing(msgspec.Struct, frozen=True):
    models: list[str] = []
    problem: str | None = None


class ModelsListed(Tagged, frozen=True):
    listings: list[Listing]


class Described(Tagged, frozen=True):
    info: ModelInfo
    problem: str | None = None
    """Why the server could not be asked."""


class Piece(Tagged, frozen=True):
    text: str = ""
    reasoning: str = ""


class CompleteAttempt(Tagged, frozen=True):
    reply: Reply
    usage: Usage


class FailAttempt(Tagged, frozen=True):
    reason: str
    transient: bool = False
    usage: Usage = Usage()
    retry_after: float | None = None
    fault: Fault | None = None
    limit: Tokens | None = None
    """The window or the reply limit, if the refusal named it."""
    tool: str | None = None
    """The tool whose schema was refused."""
    feedback: str = ""
    """What to tell the model, so that its next reply can be better."""

    @property
    def is_outage(self) -> bool:
        """Nothing is wrong with the request, so another model might answer it."""
        return self.transient and self.fault in (None, "rate_limit", "long_silence")


class Tried(Tagged, frozen=True):
    usage: Usage = Usage()
    failure: FailAttempt | None = None
    reply: Reply = Reply()
    first_seconds: float | None = None
    seconds: float = 0

    @property
    def problem(self) -> str | None:
        return self.failure.reason if self.failure else None


class PlannedFile(msgspec.Struct, frozen=True):
    path: str
    before: Sha256 | None
    after: Sha256 | None


class Planned(Tagged, frozen=True):
    files: tuple[PlannedFile, ...] = ()
    diff: str = ""
    instead: Outcome | None = None
    """The call's result, if there is to be no write: an error, or a dry run's findings."""


class Report(Tagged, frozen=True):
    operation: str
    outcome: Outcome
    storage_failed: bool = False
    hash: Sha256 | None = None
    """The hash of the file, if the call read one."""


class MapText(Tagged, frozen=True):
    text: str


class Refuse(Tagged, frozen=True):
    """The worker could not confine itself, and will do nothing."""

    reason: str


FromWorker = (
    Heartbeat
    | ModelsListed
    | Tried
    | Described
    | Piece
    | CompleteAttempt
    | FailAttempt
    | Planned
    | Report
    | MapText
    | Refuse
)
