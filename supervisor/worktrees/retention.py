"""The collector. It journals what expires, and only then deletes what no journal holds."""

import collections
import contextlib
import functools
import time
from typing import NoReturn

import trio

from protocol.errors import Failure
from protocol.frames import GIB
from protocol.home import Home
from protocol.records import CheckpointsExpired
from protocol.settings import CheckpointSettings
from protocol.states import WAITING_FOR_A_PERSON
from protocol.views import Collected
from supervisor.base.layout import SessionFiles, checkpointed_projects, session_ids
from supervisor.checkpoints.compare import Reach
from supervisor.checkpoints.still_needed import Holding, expire, holdings
from supervisor.checkpoints.store import Store
from supervisor.checkpoints.sweep import sweep
from supervisor.config.resolve import checkpoint_settings
from supervisor.service import Service
from supervisor.sessions.live import read_session
from supervisor.sessions.registry import Sessions
from supervisor.worktrees import copies

LOOK_EVERY_SECONDS = 15 * 60
DAY_SECONDS = 24 * 60 * 60


async def collect_daily(service: Service) -> NoReturn:
    """Collects about once a day. It never does so at start-up, since it reads every journal."""
    stamp = service.home.run / "collected"
    while True:
        await trio.sleep(LOOK_EVERY_SECONDS)
        with contextlib.suppress(Failure, OSError):
            is_due = not stamp.exists() or time.time() - stamp.stat().st_mtime > DAY_SECONDS
            if is_due and not _at_work(service.sessions):
                await collect(service)
                stamp.touch()


def _at_work(sessions: Sessions) -> set[str]:
    """The projects that may have a checkpoint which is taken and not yet recorded."""
    projects = set()
    for session in sessions.loaded.values():
        turn = session.state.current_turn
        is_waiting = turn and turn.state in WAITING_FOR_A_PERSON and not turn.stop
        if session.effects.locked() and not is_waiting:
            projects.add(session.state.origin.project_key)
    return projects


async def collect(service: Service) -> Collected:
    async with service.collecting:
        limits = checkpoint_settings(service.home)
        stores = {project: service.sessions.store(project) for project in checkpointed_projects(service.home)}
        writes = {project: store.writes for project, store in stores.items()}
        busy = _at_work(service.sessions)
        held, damaged = await trio.to_thread.run_sync(_read_holdings, service.home)
        turns = 0
        freed = 0
        notes = []
        for project, store in stores.items():
            unreadable = damaged.get(project) or damaged.get("")
            if unreadable:
                notes.append(f"{project} is left as it is, since session {unreadable} cannot be read.")
                continue
            size = store.bytes_on_disk()
            swept = False
            if project not in busy:
                chosen = await trio.to_thread.run_sync(_choose, store, held[project], limits)
                gone = await _expire(service.sessions, chosen)
                turns += sum(holding.turn is not None for holding in gone)
                needed = {name for holding in set(held[project]) - gone for name in holding.checkpoints}
                swept = await trio.to_thread.run_sync(sweep, store, needed, writes[project])
            freed += max(0, size - store.bytes_on_disk())
            notes += [] if swept else [f"{project} is in use, and is left for the next time."]
        await trio.to_thread.run_sync(copies.remove_older_than, service.home, limits.keep_days * DAY_SECONDS)
        return Collected(expired_turns=turns, freed_bytes=freed, notes=notes)


def _read_holdings(home: Home) -> tuple[dict[str, list[Holding]], dict[str, str]]:
    held: dict[str, list[Holding]] = collections.defaultdict(list)
    damaged = {}
    for name in session_ids(home):
        trio.from_thread.check_cancelled()
        state, reading = read_session(SessionFiles(home, name))
        held[state.origin.project_key] += holdings(state)
        if reading.damage:
            damaged[state.origin.project_key] = name
    return held, damaged


def _choose(store: Store, held: list[Holding], limits: CheckpointSettings) -> list[Holding]:
    """Returns what to expire. The essential is kept, and then the newest as far as age and size allow."""
    oldest = time.time() - limits.keep_days * DAY_SECONDS
    room = limits.keep_gib * GIB
    by_worth = sorted(held, key=lambda holding: (holding.essential, holding.at), reverse=True)
    with store.reading():
        reach = Reach(store)
        for place, holding in enumerate(by_worth):
            room -= sum(map(store.size, reach.add(holding.checkpoints)))
            if not holding.essential and (room < 0 or holding.at < oldest):
                return by_worth[place:]
    return []


async def _expire(sessions: Sessions, chosen: list[Holding]) -> set[Holding]:
    gone = set()
    for name in {holding.session for holding in chosen}:
        own = [holding for holding in chosen if holding.session == name]
        async with sessions.use(name) as session:
            for record in await session.decide(functools.partial(expire, chosen=own)):
                assert isinstance(record, CheckpointsExpired)
                gone |= {
                    holding
                    for holding in own
                    if (holding.turn in record.turns if holding.turn else record.latest)
                }
    return gone
