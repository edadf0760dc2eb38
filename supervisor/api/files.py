"""The requests behind a review: looking at the worktree's files, and reverting a part of a diff."""

import os
import re
from pathlib import Path, PurePosixPath

import trio

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.conversation import Image, ToolCall
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.page_views import Entry, EntryKind, FileView
from protocol.paths import printable
from protocol.session import Session
from supervisor.api.request import RequestContext, handles, local_only
from supervisor.checkpoints import compare
from supervisor.checkpoints.store import Kind, Store
from supervisor.sessions import operations, transfers
from supervisor.sessions.accepting import NewTurn
from supervisor.worktrees import reverting
from supervisor.worktrees.workspace import Workspace

LARGEST_VIEWED = 5 * MIB
_SIDE = re.compile(r"[0-9a-f]{40,64}\^?")
_KINDS: dict[Kind, EntryKind] = {Kind.FOLDER: "folder", Kind.FILE: "file", Kind.LINK: "link"}


@handles(q.ViewFile)
async def view_file(context: RequestContext, request: q.ViewFile) -> FileView:
    if context.is_remote:
        raise local_only("Files can be browsed")
    async with context.service.sessions.use(request.session) as session:
        state = session.state
        workspace = Workspace(context.service, session)
        path = _from_the_root(state, request.path, as_mentioned=request.as_mentioned)
        if request.side:
            return await _in_git(workspace, _checked_side(request.side), path)
        turn = state.current_turn
        before = turn.spans[0].before if turn and turn.spans else None
        if checkpoint := before or (state.checkpoint if state.cleaned else None):
            return await workspace.read(lambda store: _in_a_checkpoint(store, checkpoint, path, bool(before)))
        return await trio.to_thread.run_sync(transfers.view, Path(state.folder), path, LARGEST_VIEWED)


def _from_the_root(state: Session, name: str, *, as_mentioned: bool) -> str:
    path = PurePosixPath(
        os.path.normpath(os.path.join(state.working_folder if as_mentioned else state.folder, name))
    )
    for root in (state.folder, *state.origin.copied_from):
        if path.is_relative_to(root) and "\0" not in name:
            parts = path.relative_to(root).parts
            if ".git" not in map(str.lower, parts):
                return "/".join(parts)
    raise Refusal(Code.BAD_REQUEST, f"{name[:200]} is not one of the worktree's files.")


def _checked_side(side: str) -> str:
    if not _SIDE.fullmatch(side):
        raise Refusal(Code.BAD_REQUEST, "That is no side of a diff.")
    return side


def _too_large(path: str) -> Refusal:
    return Refusal(Code.TOO_LARGE, f"{path} is over the limit of {LARGEST_VIEWED // MIB} MiB.")


async def _in_git(workspace: Workspace, side: str, path: str) -> FileView:
    found = await workspace.worktree.repository.attempt(
        "cat-file", "blob", f"{side}:{path}", limit=LARGEST_VIEWED
    )
    if found.truncated:
        raise _too_large(path)
    return FileView(path=path, content=None if found.code else found.output)


def _in_a_checkpoint(store: Store, checkpoint: str, path: str, is_from_before: bool) -> FileView:
    tree = compare.Tree(store, checkpoint)
    node = tree.node(path.encode()) if path else None
    if not path or compare.is_folder(node):
        children = tree.children(path.encode()).items()
        entries = [
            Entry(name=printable(name), kind=_KINDS.get(child.kind, "other")) for name, child in children
        ]
        return FileView(path=path, entries=entries, is_from_before_the_turn=is_from_before)
    if node is None or not compare.is_content(node):
        when = " It may be new in the turn that is under way." if is_from_before else ""
        raise Refusal(Code.BAD_REQUEST, f"There is no file {path[:200]}.{when}")
    if store.size(node.digest) > LARGEST_VIEWED:
        raise _too_large(path)
    content = store.get(node.digest)
    return FileView(
        path=path, content=content, is_link=node.kind is Kind.LINK, is_from_before_the_turn=is_from_before
    )


@handles(q.ShowImages)
async def show_images(context: RequestContext, request: q.ShowImages) -> list[Image]:
    async with context.service.sessions.use(request.session) as session:
        turn = session.state.turns.get(request.turn)
        return list(turn.images) if turn else []


@handles(q.Revert)
async def revert(context: RequestContext, request: q.Revert) -> v.TurnView:
    """It is an ordinary turn, so it is confined, committed and undone as any other."""

    def rule(state: Session) -> list[r.Record]:
        operations.require_idle(state)
        what = f"hunk {request.hunk} of {paths[0]}" if request.hunk else paths[0]
        call = ToolCall("own", "shell", {"command": command})
        return context.accept(state, NewTurn(f"Revert {what}", kind="command", calls=[call]))

    async with context.session(request.session) as session:
        operations.require_worktree(session.state)
        paths = [_from_the_root(session.state, path, as_mentioned=False) for path in request.paths]
        if not all(paths):
            raise Refusal(Code.BAD_REQUEST, "Name a file.")
        git = Workspace(context.service, session).worktree.repository
        sides = list(map(_checked_side, request.sides))
        command = await reverting.command(git, session.state.folder, sides, paths, request.hunk)
        recorded = await context.change(session, request, rule)
        return context.view(
            session, next(record.turn for record in recorded if isinstance(record, r.TurnAccepted))
        )
