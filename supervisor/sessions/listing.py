"""All sessions at once: the open ones from memory, the others from the catalogue."""

from datetime import date

import trio

from protocol.views import Spending
from supervisor.base.layout import SessionFiles, session_ids
from supervisor.journal import catalogue, snapshot
from supervisor.journal.catalogue import Summary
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
    async with sessions.cataloguing:
        return found + await trio.to_thread.run_sync(
            catalogue.summaries, sessions.home, others, _summarize_saved
        )


def _summarize_saved(files: SessionFiles) -> Summary | None:
    if (resumed := snapshot.resume(files)) and resumed.session:
        return Summary(summarize(files, resumed.session, None), spending_of(resumed.session))
    state, reading = read_session(files)
    if not (state.is_created or reading.damage):
        return None
    return Summary(summarize(files, state, reading.damage), spending_of(state))


async def spending(sessions: Sessions, since: date) -> list[Spending]:
    found = await summaries(sessions)
    return [row for summary in found for row in summary.spending if row.day >= since.isoformat()]
