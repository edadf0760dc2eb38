"""The requests about the list of sessions: showing it, sorting it out, and deleting."""

import contextlib
import functools
import os

import pygit2
import trio
from msgspec.structs import replace

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Failure, Refusal
from protocol.states import SessionState
from supervisor.api.request import RequestContext, handles
from supervisor.base import wording
from supervisor.sessions import listing, marks
from supervisor.sessions.views import session_view
from supervisor.worktrees import deletion
from supervisor.worktrees.external_changes import missing_source
from supervisor.worktrees.workspace import Workspace

TITLE_CHARACTERS = 200


@handles(q.ListSessions)
async def list_sessions(context: RequestContext, _: q.ListSessions) -> list[v.SessionView]:
    found = await listing.views(context.service.sessions)
    views = await trio.to_thread.run_sync(_with_what_git_knows, found)
    return sorted(views, key=lambda view: (view.last_activity, view.id), reverse=True)


def _with_what_git_knows(views: list[v.SessionView]) -> list[v.SessionView]:
    """Finds sources that are gone, and what was merged or committed by hand. It starts no process."""
    repository = functools.cache(pygit2.Repository)

    def attention(view: v.SessionView) -> v.Attention:
        git = repository(view.project)
        if view.cleaned and f"refs/heads/{view.branch}" not in git.references:
            return "merged" if view.attention == "merged" else "idle"
        tip, target = (git.references[f"refs/heads/{name}"].target for name in (view.branch, view.target))
        if view.attention == "merged":
            merged, result = view.last_merge or (None, None)
            stands = not result or (str(tip) == merged and str(git.merge_base(result, target)) == result)
            return "merged" if stands or _brings_nothing(view.project, str(tip), str(target)) else "ready"
        if view.carries or not _brings_nothing(view.project, str(tip), str(target)):
            return "ready"
        return "idle" if view.lines == (0, 0) else "merged"

    def checked(view: v.SessionView) -> v.SessionView:
        if view.state is SessionState.READ_ONLY or not view.branch:
            return view
        if not os.path.exists(f"{view.project}/.git"):
            reason = missing_source(view.id, view.project).message
            return replace(view, state=SessionState.READ_ONLY, reason=reason, attention="failed", lines=None)
        with contextlib.suppress(pygit2.GitError, KeyError, ValueError):
            if view.attention in ("ready", "merged") and (found := attention(view)) != view.attention:
                return replace(view, attention=found, lines=None)
        return view

    return list(map(checked, views))


@functools.lru_cache(1024)
def _brings_nothing(project: str, tip: str, target: str) -> bool:
    """Whether the target has each file that the tip has changed just as the tip has it, as after a squash."""
    git = pygit2.Repository(project)
    fork = git.merge_base(tip, target)
    if fork is None:
        return False

    def changed(since: str) -> set[str]:
        return {delta.new_file.path for delta in git.diff(since, tip).deltas}

    own = changed(str(fork))
    return not own or own.isdisjoint(changed(target))


@handles(q.Rename)
async def rename(context: RequestContext, request: q.Rename) -> v.SessionView:
    title = wording.one_line(request.title, TITLE_CHARACTERS)
    if not title:
        raise Refusal(Code.BAD_REQUEST, "The title is empty.")
    async with context.service.sessions.use(request.session) as session:
        await session.record(r.TitleSet(title))
        return session_view(session)


@handles(q.Archive)
@handles(q.Mark)
async def mark(context: RequestContext, request: q.Mark) -> list[v.SessionView]:
    sessions = context.service.sessions
    wanted: dict[marks.Mark, bool | None] = {
        "pinned": request.pinned,
        "archived": request.archived,
        "unread": request.unread,
    }
    views = []
    for name in list(map(sessions.find, request.sessions)):
        async with sessions.use(name) as session:
            for kind, is_set in wanted.items():
                if is_set is not None:
                    session.mark(kind, is_set=is_set)
            session.changed.fire()
            views.append(session_view(session))
    return views


@handles(q.Delete)
async def delete(context: RequestContext, request: q.Delete) -> list[str]:
    """Deletes all that can be. If any is kept, the refusal says which went, and why the others did not."""
    service = context.service
    names = list(dict.fromkeys(map(service.sessions.find, request.sessions)))
    known = await listing.views(service.sessions)
    deleted = []
    kept: list[tuple[str, Failure]] = []
    for name in names:
        if not service.sessions.existing([name]):  # It went with its parent.
            deleted.append(name)
            continue
        async with context.session(name) as session:
            title = session_view(session).title
            try:
                await deletion.delete(Workspace(service, session), known)
                deleted.append(name)
            except Failure as failure:
                kept.append((title, failure))
    await service.index.catch_up()
    if not kept:
        return deleted
    if len(names) == 1:
        raise kept[0][1]
    reasons = [f'Kept "{title}". {failure.message}' for title, failure in kept]
    raise Refusal(
        kept[0][1].code, "\n".join([f"Deleted {wording.count(len(deleted), 'session')}.", *reasons])
    )
