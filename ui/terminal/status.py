"""The lines around the input: what goes on, what is asked, and how the session stands."""

import time
from pathlib import Path

from rich.text import Text

from protocol.states import TurnState
from ui import words
from ui.decisions import Decision
from ui.terminal.ansi import Ansi
from ui.terminal.follower import Follower

_SHORT_LABEL = 20
_FRAMES = {"spinner": "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "gradient": "░▒▓█▓▒", "minimal": "·"}


def activity(follower: Follower) -> list[str]:
    ansi = follower.ansi
    turn = follower.current
    session = follower.session
    if follower.is_offline:
        return ansi.text("The service is away. This reconnects by itself, and a prompt starts it.", "yellow")
    if session and session.installing is not None:
        doing = f"Installing: {session.installing.strip().rpartition(chr(10))[2][:200]}"
    elif turn is None or turn.waits_for_person:
        return []
    elif turn.state is TurnState.COMMITTING or turn.answer is not None:
        doing = turn.progress or "Committing"
    else:
        is_asking = bool(turn.attempts) and turn.attempts[-1].ended_at is None
        doing = turn.progress or turn.reason or (ansi.display.loader_text if is_asking else "Working")
    frames = "-\\|/" if ansi.display.ascii else _FRAMES[ansi.display.loader_style]
    return ansi.text(f"{frames[int(time.monotonic() * 8) % len(frames)]} {doing}", "cyan")


def choices(ansi: Ansi, decision: Decision) -> list[str]:
    """The question repeats what it is about, which may have scrolled away. Short choices share a line."""
    drawn = Text(words.escape_controls(decision.question), "bold yellow")
    if decision.about:
        drawn.append(f" {words.recap(decision.about)}", "default")
    line_has_room = not decision.about and "\n" not in decision.question
    for choice in decision.choices:
        is_short = len(choice.label) < _SHORT_LABEL
        drawn.append("  " if line_has_room and is_short else "\n  ")
        line_has_room = is_short
        drawn.append(f"[{choice.key}]", "cyan").append(f" {words.reveal(choice.label)}", "not bold default")
    return ansi.lines(drawn)


def summary(follower: Follower) -> list[str]:
    session = follower.session
    turn = follower.current
    settings = follower.settings
    context = follower.context
    if session is None:
        return []
    parts = [words.state(turn.state if turn else session.state)]
    if settings:
        parts.append("routed" if settings.routed else settings.model or settings.backend)
    if context:
        used = f"{context.tokens / context.limit:.0%}" if context.limit else words.tokens(context.tokens)
        parts.append(f"{used} context")
    if session.known_usd:
        parts.append(words.session_cost(session))
    if running := session.running_workflow:
        parts.insert(1, words.workflow(running))
    # These come early, so that a narrow terminal shows them.
    if running_processes := sum(process.state == "running" for process in session.processes):
        parts.insert(1, f"{running_processes} in the background")
    if follower.others_waiting:
        parts.insert(1, f"{words.count(follower.others_waiting, 'other')} waiting (Ctrl-P)")
    if session.live:
        parts.insert(1, "live, paused" if session.paused else "live")
    reminders = settings.reminders if settings else ()
    parts += filter(None, (Path(session.project).name, session.path and f"path {session.path}", *reminders))
    return follower.ansi.lines(
        Text(words.escape_controls(" · ".join(parts)), "dim", no_wrap=True, overflow="ellipsis")
    )
