"""The collector. It journals what expires, and only then deletes what no journal holds."""

import collections
import contextlib
import functools
import time
from typing import NoReturn

import trio

from protocol.errors import Failure
from protocol.frames import GIB
from protocol.records import CheckpointsExpired
from protocol.settings import CheckpointSettings
from protocol.states import WAITING_FOR_A_PERSON
from protocol.views import Collected
from supervisor.base.layout import SessionFiles, checkpointed_projects, session_ids
from supervisor.checkpoints.compare import Reach
from supervisor.checkpoints.holdings import Holding, expire, holdings
from supervisor.checkpoints.store import Store
from supervisor.checkpoints.sweep import sweep
from supervisor.config.resolve import checkpoint_settings
from supervisor.service import Service
from supervisor.sessions.live import read_session
from supervisor.worktrees import copies

LOOK_EVERY_SECONDS = 15 * 60
DAY_SECONDS = 24 * 60 * 60


async def collect_now_and_then(service: Service) -> NoReturn:
    """Never at start-up, since it reads every journal."""
    mark = service.home.run / "collected"
    while True:
        await trio.sleep(LOOK_EVERY_SECONDS)
        with contextlib.suppress(Failure, OSError):
            is_due = not mark.exists() or time.time() - mark.stat().st_mtime > DAY_SECONDS
            if is_due and not _at_work(service):
                await collect(service)
                mark.touch()


def _at_work(service: Service) -> set[str]:
    """The projects that may have a checkpoint which is taken and not yet recorded."""
    return {
        session.state.origin.project_key
        for session in service.sessions.loaded.values()
        if session.effects.locked()
        and not (
            (turn := session.state.current_turn) and turn.state in WAITING_FOR_A_PERSON and not turn.stop
        )
    }


async def collect(service: Service) -> Collected:
    async with service.collecting:
        limits = checkpoint_settings(service.home)
        stores = {project: service.store(project) for project in checkpointed_projects(service.home)}
        writes = {project: store.writes for project, store in stores.items()}
        busy = _at_work(service)
        held, damaged = await trio.to_thread.run_sync(_read_holdings, service)
        turns = 0
        freed = 0
        notes = []
        for project, store in stores.items():
            if unreadable := damaged.get(project) or damaged.get(""):
                notes.append(f"{project} is left as it is, since session {unreadable} cannot be read.")
                continue
            size = store.bytes_on_disk()
            swept = False
            if project not in busy:
                chosen = await trio.to_thread.run_sync(_choose, store, held[project], limits)
                gone = await _expire(service, chosen)
                turns += sum(each.turn is not None for each in gone)
                needed = {name for each in set(held[project]) - gone for name in each.checkpoints}
                swept = await trio.to_thread.run_sync(sweep, store, needed, writes[project])
            freed += max(0, size - store.bytes_on_disk())
            notes += [] if swept else [f"{project} is in use, and is left for the next time."]
        await trio.to_thread.run_sync(copies.remove_older_than, service.home, limits.keep_days * DAY_SECONDS)
        return Collected(expired_turns=turns, freed_bytes=freed, notes=notes)


def _read_holdings(service: Service) -> tuple[dict[str, list[Holding]], dict[str, str]]:
    held: dict[str, list[Holding]] = collections.defaultdict(list)
    damaged = {}
    for name in session_ids(service.home):
        trio.from_thread.check_cancelled()
        state, reading = read_session(SessionFiles(service.home, name))
        held[state.origin.project_key] += holdings(state)
        if reading.damage:
            damaged[state.origin.project_key] = name
    return held, damaged


def _choose(store: Store, held: list[Holding], limits: CheckpointSettings) -> list[Holding]:
    """What is essential is kept, and then the newest for as long as age and size allow."""
    oldest = time.time() - limits.keep_days * DAY_SECONDS
    room = limits.keep_gib * GIB
    by_worth = sorted(held, key=lambda each: (each.essential, each.at), reverse=True)
    with store.reading():
        reach = Reach(store)
        for place, holding in enumerate(by_worth):
            room -= sum(map(store.size, reach.add(holding.checkpoints)))
            if not holding.essential and (room < 0 or holding.at < oldest):
                return by_worth[place:]
    return []


async def _expire(service: Service, chosen: list[Holding]) -> set[Holding]:
    gone = set()
    for name in {each.session for each in chosen}:
        own = [each for each in chosen if each.session == name]
        async with service.sessions.use(name) as session:
            for record in await session.decide(functools.partial(expire, chosen=own)):
                assert isinstance(record, CheckpointsExpired)
                gone |= {each for each in own if (each.turn in record.turns if each.turn else record.latest)}
    return gone
