"""The requests that read sessions and change nothing."""

from datetime import date, timedelta
from typing import NoReturn

import msgspec
import trio

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.session import Interjection, Turn
from supervisor.api.context_size import measure
from supervisor.api.request import RequestContext, handles
from supervisor.base.concurrency import first_of
from supervisor.checkpoints import compare
from supervisor.git.whole_diff import diff_naming_every_file, with_remaining_names
from supervisor.sessions import listing, operations, subagents
from supervisor.sessions.live import LiveSession
from supervisor.sessions.views import parts_in_order, session_view, step_view
from supervisor.worktrees import changes
from supervisor.worktrees.hook_review import review_hooks
from supervisor.worktrees.verify import verify
from supervisor.worktrees.workspace import Workspace

DIFF_BYTES = 8 * MIB
UPDATE_PAUSE_SECONDS = 0.02


@handles(q.GetUsage)
async def usage(context: RequestContext, request: q.GetUsage) -> list[v.Spending]:
    found = await listing.spending(context.service.sessions, date.today() - timedelta(days=request.days - 1))
    return sorted(found, key=lambda row: (row.day, row.project, row.model, row.purpose))


@handles(q.Show)
async def show(context: RequestContext, request: q.Show) -> v.SessionView:
    async with context.session(request.session) as session:
        await session.refresh()
        if request.turns and context.client != "browser":
            session.mark_as_read()
        turns = (
            [context.view(session, turn) for turn in session.state.turns] if request.turns else msgspec.UNSET
        )
        return msgspec.structs.replace(session_view(session), turns=turns)


def _find_turn(session: LiveSession, name: str | None, default: Turn | None) -> Turn:
    turn = session.state.turns.get(name) if name else default
    if turn is None:
        raise Refusal(Code.NOTHING_PENDING, "There is no such turn in this session. Send a prompt first.")
    return turn


@handles(q.ShowTurn)
async def show_turn(context: RequestContext, request: q.ShowTurn) -> v.TurnInFull:
    async with context.session(request.session) as session:
        turn = _find_turn(session, request.turn, None)
        steps = (step_view(turn, part, session.live) for part in parts_in_order(turn))
        return v.TurnInFull(turn=context.view(session, turn.id), steps=list(filter(None, steps)))


@handles(q.GetContext)
async def get_context(context: RequestContext, request: q.GetContext) -> v.ContextView:
    async with context.session(request.session) as session:
        return await trio.to_thread.run_sync(
            measure, context.service, session.state, context.resolve(session.state)
        )


@handles(q.Wait)
async def wait(context: RequestContext, request: q.Wait) -> v.TurnView:
    async with context.session(request.session) as session:

        def waits_or_is_over() -> bool:
            now = session.state
            waiting = (subagents.waits_for_person(session, turn) for turn in now.open_turns)
            return bool(session.fault or session.damage) or not now.open_workflow or any(waiting)

        if request.turn is None:
            await session.changed.until(waits_or_is_over)
        state = session.state
        fallback = next(iter(state.open_turns), None) or next(reversed(state.turns.values()), None)
        name = _find_turn(session, request.turn, state.current_turn or fallback).id

        def is_at_rest() -> bool:
            turn = session.state.turns[name]
            if session.state.open_commit and session.state.open_commit[0] is turn:
                return False
            return not turn.is_open or subagents.waits_for_person(session, turn)

        await session.changed.until(lambda: session.fault or session.damage or is_at_rest())
        if not is_at_rest():
            raise session.fault or Refusal(Code.READ_ONLY, session.damage or "")
        session.mark_as_read()
        return context.view(session, name)


@handles(q.Follow)
async def follow(context: RequestContext, request: q.Follow) -> NoReturn:
    """Streams a session's changes. State is immutable, so an identical object is unchanged."""
    async with context.session(request.session) as session, session.attached(context.terminal):
        skipped = max(0, len(session.state.turns) - max(request.last_turns, 1))
        skipped = min(skipped, max(request.from_turn - 1, 0)) if request.from_turn else skipped
        seen: dict[str, object] = {}
        sent: dict[str, object] = {}
        latest: list[Turn | None] = []

        def is_new(known: dict[str, object], name: str, value: object) -> bool:
            before = known.get(name)
            known[name] = value
            return before is not value and before != value

        while True:
            wake_ups = (session.changed.next.wait, context.service.sessions.changed.next.wait)
            followed = list(session.state.turns.values())[skipped:]
            moved = is_new(seen, "lineage", session.state.lineage)
            if context.client != "browser":  # A page may be hidden, and says itself when it is seen.
                session.mark_as_read()
            # Other turns can change how the latest and the open ones look; /new or a path, any of them.
            were_latest = latest
            latest = [session.state.latest_turn, *session.state.started_turns[-1:]]
            watched = {turn.id for turn in (*were_latest, *latest) if turn}
            turns = [
                turn
                for turn in followed
                if is_new(seen, turn.id, turn) or moved or turn.is_open or turn.id in watched
            ]
            steps = []
            for turn in turns:
                for part in parts_in_order(turn):
                    is_open = not isinstance(part, Interjection) and part.is_open
                    if is_new(seen, str(part.number), part) or is_open:
                        steps.append(step_view(turn, part, session.live))
            turn_views = {turn.id: context.view(session, turn.id) for turn in turns}
            update = v.Update(
                session=session_view(session),
                turns=[view for name, view in turn_views.items() if is_new(sent, name, view)],
                steps=[step for step in steps if step and is_new(sent, step.id, step)],
                earlier_turns=skipped,
            )
            if is_new(sent, "", update.session) or update.turns or update.steps:
                await _send_and_pause(context, session, update)
            await first_of(*wake_ups)


async def _send_and_pause(context: RequestContext, session: LiveSession, update: v.Update) -> None:
    """The pause gathers streamed pieces into one update. A turn's end does not wait for it."""
    open_turns = session.state.open_turn_ids
    await context.reply(update)
    with trio.move_on_after(UPDATE_PAUSE_SECONDS):
        await session.changed.until(lambda: session.state.open_turn_ids != open_turns)


@handles(q.GetDiff)
async def diff(context: RequestContext, request: q.GetDiff) -> v.DiffView:
    found = await _diff(context, request)
    if not context.is_remote:
        return found
    async with context.service.sessions.use(request.session) as session:
        await session.learn_secrets()
        redacted: v.DiffView = session.redactor.data(found)
        return redacted


async def _diff(context: RequestContext, request: q.GetDiff) -> v.DiffView:
    async with context.session(request.session) as session:
        workspace = Workspace(context.service, session)
        if request.whole and session.state.has_worktree:
            _require_source(session)
            return await changes.unmerged(workspace, DIFF_BYTES)
        ended = [turn for turn in session.state.started_turns if not turn.is_open or turn.changes.total]
        turn = _find_turn(session, request.turn, ended[-1]) if ended else None
        if turn is None or not (turn.commit or turn.changes.total):
            return v.DiffView(diff="")
        _require_source(session)
        if turn.commit:
            old = await changes.own_base(workspace, turn.commit.since or f"{turn.commit.id}^", turn.commit.id)
            git = workspace.worktree.repository
            text = await diff_naming_every_file(git, old, turn.commit.id, DIFF_BYTES)
            return v.DiffView(diff=text, sides=(old, turn.commit.id))
        if turn.expired:
            raise Refusal(Code.NOTHING_PENDING, "The turn made no commit, and its checkpoints have expired.")
        files = await workspace.changes_of(turn)
        text = await workspace.read(lambda store: compare.as_diff(store, files, DIFF_BYTES))
        return v.DiffView(diff=with_remaining_names(text, list(files)))


def _require_source(session: LiveSession) -> None:
    if session.trouble and session.trouble.code == Code.READ_ONLY:
        raise session.trouble


@handles(q.PreviewMerge)
async def preview_merge(context: RequestContext, request: q.PreviewMerge) -> v.MergePreview:
    async with context.session(request.session) as session:
        operations.require_worktree(session.state)
        _require_source(session)
        return await changes.preview(Workspace(context.service, session))


@handles(q.ReviewHooks)
async def review(context: RequestContext, request: q.ReviewHooks) -> v.HookReview:
    async with context.session(request.session) as session:
        return await review_hooks(Workspace(context.service, session), session.state)


@handles(q.Verify)
async def verify_session(context: RequestContext, request: q.Verify) -> v.Verification:
    async with context.session(request.session) as session:
        return await verify(context.service, session)
