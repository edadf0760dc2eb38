"""Searchable lists of sessions, models and turns. Choosing an entry runs a slash command."""

from pathlib import Path

from protocol import requests as q
from protocol.views import SessionView, TurnView
from ui import words
from ui.decisions import Decision

_TITLE_CHARACTERS = 40
_FROM_A_TURN = {"rewind": "Edit and resend", "retry": "Retry", "fork": "Fork after"}


def _picker(session: str, question: str, commands: dict[str, str], otherwise: str) -> Decision:
    def run(line: str) -> q.RunCommand:
        return q.RunCommand(commands.get(line, f"{otherwise} {line}"), {}, session=session)

    return Decision(f"pick {otherwise}", question, (), run, False, tuple(commands))


def waiting(sessions: list[SessionView], own: str) -> list[SessionView]:
    others = (view for view in sessions if view.id != own and not view.subagent)
    return [view for view in others if view.attention in ("waiting", "conflict")]


def of_sessions(own: str, sessions: list[SessionView]) -> Decision:
    first = waiting(sessions, own)
    listed = [view for view in sessions if not (view.id == own or view.archived or view.subagent)]
    commands = {_row(view): f"/resume {view.id}" for view in (*first, *listed)}
    return _picker(
        own, "Go to which session?" if commands else "There is no other session.", commands, "/resume"
    )


def _row(view: SessionView) -> str:
    return " · ".join([words.session_status(view), _short(view.title), Path(view.project).name, view.id])


def of_models(session: str, models: list[str], present: str) -> Decision:
    commands = {f"{name} (in use)" if name == present else name: f"/model {name}" for name in models}
    return _picker(session, "Use which model?", commands, "/model")


def of_turns(session: str, turns: list[TurnView]) -> Decision:
    commands = {}
    for turn in reversed(turns):
        number = turn.id.rpartition("-")[2]
        for action in (action for action in _FROM_A_TURN if action in turn.allows):
            commands[f"{_FROM_A_TURN[action]} {number}: {_short(turn.label or turn.prompt)}"] = (
                f"/{action} {number}"
            )
    commands["Apply the session's changes to your checkout"] = "/apply"
    return _picker(session, "Go on from which turn?", commands, "/rewind")


def _short(text: str) -> str:
    return words.escape_controls(words.shortened(" ".join(text.split()), _TITLE_CHARACTERS))
