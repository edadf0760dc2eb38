"""The messages between the supervisor and a worker. A worker gets one job, and is never reused."""

from typing import Annotated, Any

import msgspec

from protocol.backends import Endpoint
from protocol.conversation import Message, Reply, Tokens, ToolCall, Usage
from protocol.records import Purpose
from protocol.sandbox import Policy
from protocol.settings import Settings

HEARTBEAT_SECONDS = 0.5


class Tagged(msgspec.Struct, frozen=True, tag=True):
    pass


class OpenCall(msgspec.Struct, frozen=True):
    operation: str
    call: ToolCall


# Jobs


class TurnJob(Tagged, frozen=True):
    """A new turn and a recovered one look the same: a history, and the calls still to answer."""

    policy: Policy
    worktree: str
    endpoint: Endpoint
    settings: Settings
    history: list[Message]
    calls: list[OpenCall]


class SurveyJob(Tagged, frozen=True):
    """List the models of each endpoint."""

    policy: Policy
    endpoints: list[Endpoint]


class TrialJob(Tagged, frozen=True):
    """Ask one model for one short reply."""

    policy: Policy
    endpoint: Endpoint
    model: str


Job = TurnJob | SurveyJob | TrialJob


class Listing(msgspec.Struct, frozen=True):
    models: list[str] = []
    problem: str | None = None


class Surveyed(Tagged, frozen=True):
    listings: list[Listing]


class Tried(Tagged, frozen=True):
    usage: Usage = Usage()
    problem: str | None = None


# From a worker. The first two get no answer.


class Heartbeat(Tagged, frozen=True):
    pass


class Piece(Tagged, frozen=True):
    text: str = ""
    reasoning: str = ""


class BeginAttempt(Tagged, frozen=True):
    purpose: Purpose
    input_estimate: Tokens


class CompleteAttempt(Tagged, frozen=True):
    reply: Reply
    usage: Usage


class FailAttempt(Tagged, frozen=True):
    reason: str
    transient: bool
    began: bool
    """The model had started on it, so it probably cost something."""
    retry_after: float | None = None


Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class PlannedWrite(msgspec.Struct, frozen=True):
    before: Sha256 | None
    after: Sha256
    diff: str


class Propose(Tagged, frozen=True):
    operation: str
    write: PlannedWrite | None = None
    problem: str | None = None
    """Why the call cannot be carried out, if planning it showed that."""


class Report(Tagged, frozen=True):
    operation: str
    result: dict[str, Any]
    storage_failed: bool = False


class Finish(Tagged, frozen=True):
    """The final message has been given."""


class Refuse(Tagged, frozen=True):
    """The worker could not confine itself, and will do nothing."""

    reason: str


FromWorker = (
    Heartbeat
    | Piece
    | BeginAttempt
    | CompleteAttempt
    | FailAttempt
    | Propose
    | Report
    | Finish
    | Refuse
    | Surveyed
    | Tried
)


# Answers. Where a turn must stop there is none: the worker is ended instead.


class Proceed(Tagged, frozen=True):
    """What was asked for is durable, and may now be done."""

    path: str | None = None
    """For a call: the resolved path that was judged, and the only one to act on."""


class Recorded(Tagged, frozen=True):
    """The reply as the journal holds it, after redaction."""

    reply: Reply
    calls: list[OpenCall]


class Answered(Tagged, frozen=True):
    """The call's result as the journal holds it."""

    content: str


class ProposeAgain(Tagged, frozen=True):
    """Time has passed, so the file may no longer be what the proposal was planned against."""


class Draft(Tagged, frozen=True):
    """Write the commit message for this."""

    diff: str
    recent_subjects: list[str]
