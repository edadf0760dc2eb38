"""The records that begin a turn, whether a client or a workflow asks for it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.tools import LOOKING_TOOLS
from supervisor.config import hook_sources
from supervisor.config.keys import require_allowed
from supervisor.rules import operations, requests
from supervisor.sessions.live import LiveSession


def marked_if_managed(session: LiveSession, manner: r.Manner) -> r.Manner:
    is_managed = manner.source != "eval" and hook_sources.managed(session.environment or os.environ)[0]
    return replace(manner, managed=True) if is_managed else manner


def accept(session: LiveSession, calls: Sequence[ToolCall], fields: Mapping[str, Any]) -> list[r.Record]:
    """`fields` are those of `TurnAccepted`, but for the turn's id."""
    state = session.state
    if refusal := session.trouble or operations.obstacle(state):
        raise refusal
    if state.origin.in_place and any(call.name not in LOOKING_TOOLS for call in calls):
        raise operations.without_a_worktree()
    accepted = r.TurnAccepted(state.next_turn_id(), **fields)
    if accepted.kind != "command":
        require_allowed(accepted.settings, accepted.settings.backend)
    manner, settings = marked_if_managed(session, accepted.manner), accepted.settings.for_the_record()
    return requests.accept(state, replace(accepted, manner=manner, settings=settings), calls)
