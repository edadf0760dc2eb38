"""The record that begins a workflow."""

from typing import Any

from protocol import records as r
from protocol.errors import Code, Refusal
from supervisor.sessions import operations
from supervisor.sessions.accepting import marked_if_managed
from supervisor.sessions.live import LiveSession

# A flow is replayed step by step, so one whose steps change gets the next number here.
REVISIONS = dict.fromkeys(("fix", "improve", "execute", "validate", "plan", "route", "ship"), 2)


def start(
    session: LiveSession,
    client: r.ClientKind,
    flow: str,
    line: str,
    options: dict[str, Any],
    source: str,
    auto_approves: bool,
) -> r.Record:
    state = session.state
    operations.require_idle(state)
    if session.damage:
        raise Refusal(Code.READ_ONLY, session.damage)
    # Nobody watches an eval, so a call that it cannot auto-approve is denied.
    turn_options = r.TurnOptions(
        source, auto_approves, unattended=source == "eval", workflow=f"w{state.number}"
    )
    options = options | {"revision": REVISIONS.get(flow)}
    return r.WorkflowStarted(flow, line, client, options, marked_if_managed(session, turn_options))
