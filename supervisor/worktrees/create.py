"""Making a session. Until its `create` operation has succeeded, nobody has been told of it."""

import os
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import trio

from protocol import records as r
from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.paths import printable
from protocol.states import OperationState
from protocol.views import SessionView
from supervisor.base.layout import SessionFiles, project_key, worktree_folder
from supervisor.base.storage import make_folder, sync_folder, writing_to
from supervisor.config.hidden_paths import hidden_paths
from supervisor.config.resolve import without_keys
from supervisor.git.source import Source, existing_folder
from supervisor.git.worktree import Worktree, branch_name
from supervisor.journal.store import Journal
from supervisor.processes.children import Children
from supervisor.service import Service
from supervisor.sessions import operations
from supervisor.sessions.live import LiveSession, mark_open
from supervisor.sessions.registry import Sessions
from supervisor.sessions.views import session_view
from supervisor.worktrees import conflicts, install, starting_point
from supervisor.worktrees.checkout import copying
from supervisor.worktrees.populate import populate
from supervisor.worktrees.starting_point import Start
from supervisor.worktrees.workspace import Workspace


def origin_of(home: Home, source: Source, head: tuple[str, str | None], name: str) -> r.SessionCreated:
    base, source_branch = head
    path = worktree_folder(home, source.root, name)
    return r.SessionCreated(
        name,
        str(source.root),
        str(source.git_dir),
        source_branch,
        base,
        branch_name(name, source_branch),
        str(path),
        path.name,
        project_key(source.root),
    )


async def create(
    service: Service, request: q.NewSession, variables: Mapping[str, str] | None, name: str = ""
) -> SessionView:
    source = await starting_point.find_or_make(
        service.children, service.home, request.repository, init=request.init
    )
    name = name or secrets.token_hex(6)
    sent = [r.VariablesChanged(without_keys(variables))] if variables else []
    if head := await starting_point.head_if_deferred(service.home, source, request):
        origin = msgspec.structs.replace(
            origin_of(service.home, source, head, name),
            subfolder=subfolder_of(source.root, request.repository),
            follows_checkout=True,
            deferred=True,
        )
        missing = r.StatusChanged(abandoned=False, cleaned=True)
        return await _create_without_a_worktree(service, origin, source, then=[missing, *sent])
    start = await starting_point.choose(service.home, source, request)
    origin = msgspec.structs.replace(
        origin_of(service.home, source, (start.commit, start.branch), name),
        subfolder=subfolder_of(source.root, request.repository),
        follows_checkout=start.status is not None,
        unborn=start.unborn,
    )
    operation = f"{name}-o1"
    opening: list[r.Record] = [
        origin,
        r.OperationProposed(None, operation, "create"),
        r.IntentCommitted(None, operation),
    ]

    service.creating.add(name)
    try:
        files = SessionFiles(service.home, name)
        await trio.to_thread.run_sync(
            begin_journal, service.scratch, service.generation, files, _now(opening)
        )
        async with service.sessions.use(name) as session:
            try:
                notes, then = await make_worktree(Workspace(service, session), source, start)
                installing = await install.for_a_new_session(Workspace(service, session))
                notes += installing.notes
                then += [*sent, *installing.records]
                ended = r.OperationEnded(None, operation, OperationState.SUCCEEDED, notes=tuple(notes))
                await session.record(ended, *then)
            except Exception:
                await discard(service.children, service.sessions, service.scratch, session)
                raise
            service.creating.discard(name)
            session.announce()
            return msgspec.structs.replace(session_view(session), notes=notes)
    finally:
        service.creating.discard(name)


async def make_worktree(
    workspace: Workspace, source: Source, start: Start
) -> tuple[list[str], list[r.Record]]:
    """Returns what to tell the user, and what to record with the worktree's creation."""
    service = workspace.service
    with writing_to(workspace.worktree.path.parent):
        make_folder(workspace.worktree.path.parent)
    workspace.session.source = source
    staged = await copying.staged_tree(workspace.worktree, source, start.status)
    await workspace.worktree.create(staged)
    conflicts.note_a_new_worktree(workspace)
    notes = await populate(service.children, service.home, workspace.worktree)
    records: list[r.Record] = []
    if start.status:
        records += await copying.copy_uncommitted(workspace, source, start.status, staged)
        notes += copying.notes(start.status)
        workspace.session.checkout_seen = start.status.fingerprint
    with writing_to(workspace.worktree.path):  # Git brings no folder that is empty or ignored.
        Path(workspace.session.state.working_folder).mkdir(parents=True, exist_ok=True)
    if start.live:
        records.append(r.LiveChosen(live=True))
        notes.append("It is live: what each turn changes is written into your checkout.")
    return notes, records


async def create_in_place(service: Service, folder: str) -> SessionView:
    home = service.home
    name = secrets.token_hex(6)
    root = Path(os.path.realpath(existing_folder(folder)))
    if root == root.parent or any(map(root.is_relative_to, hidden_paths(home))):
        raise Refusal(Code.NOT_A_REPOSITORY, f"No session can read {root}. Change to a project's folder.")
    # Whatever writes to a worktree or a Git directory finds only this path of our own, which is never made.
    absent = str(worktree_folder(home, root, name))
    origin = r.SessionCreated(
        name,
        str(root),
        absent,
        None,
        "",
        "",
        absent,
        "",
        project_key(root),
        in_place=True,
    )
    note = f"{root} is not a Git checkout, so this session has no worktree and can only read."
    return await _create_without_a_worktree(service, origin, notes=(note,))


async def _create_without_a_worktree(
    service: Service,
    origin: r.SessionCreated,
    source: Source | None = None,
    *,
    notes: tuple[str, ...] = (),
    then: Sequence[r.Record] = (),
) -> SessionView:
    opening = [
        origin,
        *operations.instant_creation(origin.session, *notes),
        *map(service.redactor.struct, then),
    ]
    files = SessionFiles(service.home, origin.session)
    await trio.to_thread.run_sync(begin_journal, service.scratch, service.generation, files, _now(opening))
    async with service.sessions.use(origin.session) as session:
        session.source = source
        session.announce()
        return session_view(session)


def subfolder_of(root: Path, folder: str) -> str:
    start = Path(os.path.realpath(existing_folder(folder)))
    return printable(bytes(start.relative_to(root))) if root in start.parents else ""


def _now(records: list[r.Record]) -> list[tuple[float, r.Record]]:
    return [(time.time(), record) for record in records]


def begin_journal(
    scratch: Path, generation: int, files: SessionFiles, opening: list[tuple[float, r.Record]]
) -> None:
    """The folder appears with its journal in it, so a session without one is damaged and not half made."""
    staging = scratch / files.id
    journal = Journal(staging / files.journal.name)
    with writing_to(files.folder):
        make_folder(staging)
        try:
            journal.append(
                [r.Entry(number, at, generation, record) for number, (at, record) in enumerate(opening, 1)]
            )
        finally:
            journal.close()
        sync_folder(staging)
        mark_open(files)
        make_folder(files.folder.parent)
        staging.rename(files.folder)
        sync_folder(files.folder.parent)


async def discard(children: Children, sessions: Sessions, scratch: Path, session: LiveSession) -> None:
    await Worktree(children, session.state.origin).discard_unfinished()
    sessions.forget(session)
    with writing_to(session.files.folder):
        shutil.rmtree(session.files.folder.rename(scratch / session.files.id))
        session.files.open_marker.unlink(missing_ok=True)
