"""All sessions at once: the open ones from memory, the others from the catalogue."""

import contextlib
import functools
from datetime import date

import trio
from msgspec.structs import replace

from protocol.paths import printable
from protocol.session import Session
from protocol.views import SessionView, Spending
from supervisor.base.layout import SessionFiles, session_ids
from supervisor.checkpoints import compare
from supervisor.checkpoints.store import CheckpointError
from supervisor.journal import catalogue, snapshot
from supervisor.journal.catalogue import Summary
from supervisor.sessions import attention, marks
from supervisor.sessions.live import read_session
from supervisor.sessions.registry import Sessions
from supervisor.sessions.spending import spending as spending_of
from supervisor.sessions.views import session_view, summarize


async def summaries(sessions: Sessions) -> list[Summary]:
    loaded = dict(sessions.loaded)
    found = [
        Summary(session_view(session), spending_of(session.state))
        for session in loaded.values()
        if session.state.is_created or session.damage
    ]
    others = [name for name in session_ids(sessions.home) if name not in loaded]
    summarize_saved = functools.partial(_summarize_saved, sessions)
    async with sessions.cataloguing:
        return found + await trio.to_thread.run_sync(
            catalogue.summaries, sessions.home, others, summarize_saved
        )


async def views(sessions: Sessions) -> list[SessionView]:
    found = [summary.view for summary in await summaries(sessions)]
    loaded = dict(sessions.loaded)

    def completed(view: SessionView) -> SessionView:
        session = loaded.get(view.id)
        if session is None:
            return marks.shown_in(view, marks.of(SessionFiles(sessions.home, view.id)))
        if view.attention != "ready":
            return view
        state = session.state
        turns = [turn.id for turn in attention.turns_to_bring_home(state)]
        if session.counted_lines is None or session.counted_lines[0] != turns:
            session.counted_lines = turns, _lines_to_bring_home(sessions, state)
        return replace(view, lines=session.counted_lines[1])

    return await trio.to_thread.run_sync(lambda: list(map(completed, found)))


def _summarize_saved(sessions: Sessions, files: SessionFiles) -> Summary | None:
    resumed = snapshot.resume(files)
    state, reading = (resumed.session, resumed) if resumed and resumed.session else read_session(files)
    if not (state.is_created or reading.damage):
        return None
    view = summarize(files, state, reading.damage)
    if view.attention == "ready":
        view = replace(view, lines=_lines_to_bring_home(sessions, state))
    return Summary(view, spending_of(state))


def _lines_to_bring_home(sessions: Sessions, state: Session) -> tuple[int, int] | None:
    """Returns None if the checkpoints, or the turns' lists of files, do not tell."""
    turns = attention.turns_to_bring_home(state)
    if not turns or any(turn.expired or turn.changes.total > len(turn.changes.listed) for turn in turns):
        return None
    names = {change.path for turn in turns for change in turn.changes.listed}
    store = sessions.store(state.origin.project_key)
    with contextlib.suppress(CheckpointError), store.reading():
        delta = compare.across(store, [span for turn in turns for span in turn.spans])
        return compare.line_counts(store, {path: delta[path] for path in delta if printable(path) in names})
    return None


async def spending(sessions: Sessions, since: date) -> list[Spending]:
    found = await summaries(sessions)
    return [row for summary in found for row in summary.spending if row.day >= since.isoformat()]
