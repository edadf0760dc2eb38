"""An imported session's id follows from its project and its conversation, so a repeat finds it again."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import trio

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.frames import MIB
from protocol.session import Session
from protocol.views import Imported, SessionView
from supervisor.base.layout import SessionFiles
from supervisor.base.wording import one_line
from supervisor.config.compat import conversation, conversation_files
from supervisor.config.compat.conversation import Conversation
from supervisor.config.compat.opencode import database
from supervisor.config.compat.smallharness.files import SmallHarness
from supervisor.config.files import mistake, read_text
from supervisor.git.source import Source
from supervisor.service import Service
from supervisor.sessions import operations
from supervisor.sessions.views import session_view
from supervisor.worktrees import create

FILE_LIMIT = 128 * MIB
MESSAGE_LIMIT = 20_000


Reader = Callable[[], Conversation]


async def from_a_path(service: Service, source: Source, path: Path) -> Imported:
    if not (path.is_absolute() and os.path.exists(path)):
        raise Refusal(
            Code.BAD_REQUEST, f"There is nothing at {path}. Name an export, a transcript or a folder of them."
        )
    return await _bring_in(service, source, _in_files(path), f"{path} holds no conversation.")


async def from_the_usual_places(service: Service, source: Source, environment: Mapping[str, str]) -> Imported:
    """Finds the project's conversations in SmallHarness's folder and in OpenCode's database."""
    folder = SmallHarness({}, source.root).sessions
    readers = _in_files(folder) if folder and folder.is_dir() else []
    readers += (await trio.to_thread.run_sync(_in_the_database, source, environment)).values()
    advice = "Name an export, a transcript or a folder of them."
    return await _bring_in(
        service, source, readers, f"OpenCode and SmallHarness have no conversation of this project. {advice}"
    )


async def by_its_id(service: Service, source: Source, environment: Mapping[str, str], theirs: str) -> None:
    """Brings in one of OpenCode's conversations, if it has one of that id."""
    if reader := (await trio.to_thread.run_sync(_in_the_database, source, environment)).get(theirs):
        found = await trio.to_thread.run_sync(reader)
        async with service.importing:
            if found.exchanges:
                await _save_as_session(service, source, await source.head(), found)


async def refuse_if_held_elsewhere(source: Source, environment: Mapping[str, str], theirs: str) -> None:
    """An empty session under the id of a real conversation would seem to continue it."""
    path = database.path_in(environment)
    held = await trio.to_thread.run_sync(database.where_held, path, theirs) if path else None
    if held is None:
        return
    if held.parent:
        raise Refusal(
            Code.BAD_REQUEST, f"OpenCode's {theirs} is a subagent's conversation. Go on with {held.parent}."
        )
    if not database.is_in(held.folder, source.root):
        raise Refusal(
            Code.BAD_REQUEST,
            f"OpenCode's conversation {theirs} belongs to {held.folder}. Name that folder with --dir.",
        )


def session_id(source: Source, tool: str, identity: str) -> str:
    return hashlib.sha256(repr((str(source.root), tool, identity)).encode()).hexdigest()[:12]


def _in_files(path: Path) -> list[Reader]:
    files = conversation_files.find(path) if path.is_dir() else [path]
    return [functools.partial(_read_file, file) for file in files]


def _read_file(file: Path) -> Conversation:
    return _checked(file, conversation_files.parse(file, read_text(file, FILE_LIMIT)))


def _in_the_database(source: Source, environment: Mapping[str, str]) -> dict[str, Reader]:
    if (path := database.path_in(environment)) is None:
        return {}
    return {
        name: functools.partial(_read_stored, path, name) for name in database.sessions_in(path, source.root)
    }


def _read_stored(path: Path, session: str) -> Conversation:
    return _checked(f"{path}, session {session}", conversation_files.from_the_database(path, session))


def _checked(place: object, found: Conversation) -> Conversation:
    if sum(1 + len(exchange.steps) for exchange in found.exchanges) > MESSAGE_LIMIT:
        raise mistake(place, f"it has more than {MESSAGE_LIMIT:,} messages")
    return found


async def _bring_in(service: Service, source: Source, readers: list[Reader], if_none: str) -> Imported:
    head = await source.head()
    sessions = {}
    problems = []
    async with service.importing:
        for reader in readers:
            try:
                found = await trio.to_thread.run_sync(reader)
                if found.exchanges:
                    view = await _save_as_session(service, source, head, found)
                    sessions[view.id] = view
            except Failure as refusal:
                if refusal.code != Code.BAD_CONFIG:
                    raise
                problems.append(refusal.message)
    if not sessions:
        raise Refusal(Code.BAD_REQUEST, "\n".join(problems) or if_none)
    return Imported(sessions=list(sessions.values()), problems=problems)


async def _save_as_session(
    service: Service, source: Source, head: tuple[str, str | None], found: Conversation
) -> SessionView:
    name = session_id(source, found.tool, found.identity)
    notes = list(found.notes)
    files = SessionFiles(service.home, name)
    if not files.folder.exists():
        origin = msgspec.structs.replace(create.origin_of(service.home, source, head, name), imported=True)
        await trio.to_thread.run_sync(_create_journal, service, files, origin, found)

    def new_records(state: Session) -> list[r.Record]:
        known = sum(turn.is_imported for turn in state.turns.values())
        later = found.exchanges[known:]
        if later and known < len(state.turns):
            notes.append(f"It has gone on in both places, so its last {len(later)} turns there are left out.")
            return []
        return [record for _, record in conversation.records(name, known, later)]

    async with service.sessions.use(name) as session:
        await session.decide(new_records)
        return msgspec.structs.replace(session_view(session), notes=notes)


def _create_journal(
    service: Service, files: SessionFiles, origin: r.SessionCreated, found: Conversation
) -> None:
    """Writes the new session's journal. The session gets no worktree or branch until it is continued."""
    opening = [
        origin,
        *operations.instant_creation(files.id),
        r.StatusChanged(abandoned=False, cleaned=True),
    ]
    if found.title:
        opening.append(r.TitleSet(one_line(found.title, 200)))
    if found.summary:
        opening.append(r.ConversationCleared(f"The conversation so far, in summary:\n{found.summary}"))
    timed = [
        *((found.exchanges[0].at, record) for record in opening),
        *conversation.records(files.id, 0, found.exchanges),
    ]
    redacted = [(at, service.redactor.struct(record)) for at, record in timed]
    create.begin_journal(service.scratch, service.generation, files, redacted)
