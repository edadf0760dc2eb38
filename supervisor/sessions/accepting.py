"""The records that begin a turn, whether a client or a workflow asks for it."""

import dataclasses
import os
import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import Image, ToolCall
from protocol.settings import Settings
from protocol.tools import READ_ONLY_TOOLS
from supervisor.config import hook_sources
from supervisor.config.keys import require_allowed
from supervisor.sessions import operations, user_actions
from supervisor.sessions.live import LiveSession

_GENERATED = r.TurnOptions(generated=True)


@dataclasses.dataclass(frozen=True)
class NewTurn:
    prompt: str
    _: dataclasses.KW_ONLY
    kind: r.TurnKind = "prompt"
    calls: Sequence[ToolCall] = ()
    """The user's own tool calls, which come before any of the model's."""
    images: tuple[Image, ...] = ()
    options: r.TurnOptions = _GENERATED
    side_query: r.SideQuery | None = None
    continues: str | None = None
    settings: Settings | None = None
    """None stands for the session's current settings."""
    key: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))


def marked_if_managed(session: LiveSession, options: r.TurnOptions) -> r.TurnOptions:
    is_managed = options.source != "eval" and hook_sources.managed(session.environment or os.environ)[0]
    return replace(options, managed=True) if is_managed else options


def accept(
    session: LiveSession, new: NewTurn, settings: Settings, client: r.ClientKind, *, has_a_key: bool
) -> list[r.Record]:
    state = session.state
    operations.require_no_subagent(state)
    if refusal := session.trouble or operations.obstacle(state):
        raise refusal
    if any(call.name not in READ_ONLY_TOOLS for call in new.calls):
        operations.require_worktree(state)
    if new.kind != "command":
        require_allowed(settings, settings.backend)
    accepted = r.TurnAccepted(
        turn=state.next_turn_id(),
        key=new.key,
        prompt=new.prompt,
        client=client,
        settings=settings.for_journal(),
        keyed=has_a_key,
        continues=new.continues,
        images=new.images,
        kind=new.kind,
        options=marked_if_managed(session, new.options),
        side_query=new.side_query,
    )
    return user_actions.enqueue(state, accepted, new.calls)
