"""Trying several models on one prompt, each in a fork, and keeping one."""

import functools

from msgspec.structs import replace

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.conversation import known_cost, total_usage
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.session import Session
from supervisor.api.request import RequestContext, handles
from supervisor.api.turns import check_prompt
from supervisor.base.concurrency import all_of
from supervisor.base.wording import one_line
from supervisor.checkpoints import compare
from supervisor.config.keys import require_allowed
from supervisor.sessions import operations, titles, user_actions
from supervisor.sessions.accepting import marked_if_managed
from supervisor.sessions.live import LiveSession
from supervisor.sessions.spending import usages
from supervisor.sessions.views import session_view
from supervisor.worktrees import forking, removal
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

MOST_VARIANTS = 8
_DIFF_BYTES = MIB


@handles(q.TrySeveral)
async def try_several(context: RequestContext, request: q.TrySeveral) -> v.Comparison:
    check_prompt(request.prompt)
    if not 2 <= len(request.models) <= MOST_VARIANTS:
        raise Refusal(Code.BAD_REQUEST, f"Name from 2 to {MOST_VARIANTS} models.")
    async with context.session(request.session) as session:
        operations.require_idle(session.state)
        choices = [_choice_of(context, session.state, model) for model in request.models]
        await context.change(session, request, context.new_variables)
        await session.learn_secrets()
        prompt = session.redactor.text(request.prompt)
        options = marked_if_managed(session, r.TurnOptions(workflow="w0"))
        images = list(map(r.ImagesQueued, session.state.images))
        names = []
        for model, choice in zip(request.models, choices, strict=True):
            title = r.TitleSet(one_line(f"{model}: {prompt}", titles.TITLE_CHARACTERS))
            started = r.WorkflowStarted(
                "variant", f"/try {model}", context.client, {"prompt": prompt}, options
            )
            names.append(
                await forking.fork(Workspace(context.service, session), None, choice, title, *images, started)
            )
        await session.record(r.Compared(prompt, tuple(names)), r.ImagesQueued(None))
        return await _comparison(context, session)


def _choice_of(context: RequestContext, state: Session, model: str) -> r.Record:
    """Refuses a model that cannot be used, before any fork is made."""
    settings = context.resolve(state, context.resolve(state, whole=False).model_named(model)).settings
    require_allowed(settings, settings.backend)
    context.service.keys.endpoint_for(settings)
    return r.SettingsChanged(
        {"backend": settings.backend, "baseUrl": settings.base_url, "modelOverride": settings.model}
    )


@handles(q.Compare)
async def show_comparison(context: RequestContext, request: q.Compare) -> v.Comparison:
    async with context.session(request.session) as session:
        return await _comparison(context, session)


def _compared(state: Session) -> r.Compared:
    if state.comparison is None:
        raise Refusal(Code.NOTHING_PENDING, "No models have been tried here. Use /try MODEL MODEL -- PROMPT.")
    return state.comparison


async def _comparison(context: RequestContext, session: LiveSession) -> v.Comparison:
    compared = _compared(session.state)
    variants = []
    for name in context.service.sessions.existing(compared.sessions):
        async with context.service.sessions.use(name) as fork:
            variants.append(await _variant(Workspace(context.service, fork)))
    found = v.Comparison(prompt=compared.prompt, variants=variants, kept=compared.kept)
    if not context.is_remote:
        return found
    await session.learn_secrets()
    redacted: v.Comparison = session.redactor.data(found)
    return redacted


async def _variant(workspace: Workspace) -> v.Variant:
    session = workspace.session
    state = session.state
    workflow = state.workflow
    ending = workflow.ending if workflow else None
    turn = state.turns[workflow.turns[0]] if workflow and workflow.turns else None
    has_files = turn and not (turn.is_open or turn.expired)
    files = await workspace.changes_of(turn) if turn and has_files else {}
    diff = await workspace.read(lambda store: compare.as_diff(store, files, _DIFF_BYTES))
    added, removed = await workspace.read(lambda store: compare.line_counts(store, files))
    used = usages(state.own_turns)
    is_waiting = session_view(session).waits_for_person
    return v.Variant(
        session=state.id,
        model=str(state.overrides.get("modelOverride", "")),
        state="waiting for you" if is_waiting else turn.state if turn and ending else "working",
        is_done=ending is not None,
        answer=(turn.answer or turn.reason or "") if turn else "",
        files=len(files),
        added=added,
        removed=removed,
        diff=diff,
        tests=str(ending.result or "not run") if ending else "",
        usage=total_usage(used),
        known_usd=known_cost(used),
        seconds=turn.changed_at - turn.accepted_at - turn.waited if turn and not turn.is_open else None,
    )


@handles(q.KeepVariant)
async def keep(context: RequestContext, request: q.KeepVariant) -> v.SessionView:
    """The others are abandoned, so their work stays on their branches and in checkpoints."""
    sessions = context.service.sessions
    async with context.session(request.session) as session:
        compared = _compared(session.state)
        names = sessions.existing(compared.sessions)
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        kept = by_number.get(request.variant, request.variant)
        if kept not in names:
            raise Refusal(Code.BAD_REQUEST, f"Name a variant by its number, from 1 to {len(names)}.")
        if compared.kept not in (None, kept):
            raise Refusal(
                Code.BAD_REQUEST, f"Another was kept. To take this one up too, open {kept} and adopt it."
            )
        await all_of(*(functools.partial(_give_up, context, name) for name in names if name != kept))
        await context.change(session, request, lambda _: [replace(compared, kept=kept)])
    async with sessions.use(kept) as fork:
        return session_view(fork)


async def _give_up(context: RequestContext, name: str) -> None:
    async with context.service.sessions.use(name) as fork:
        await fork.decide(lambda state: user_actions.cancel(state, None) if state.open_workflow else [])
        await fork.changed.until(lambda: not fork.state.open_workflow or fork.fault or fork.damage)
        if fork.state.has_open_turn_or_workflow or fork.state.cleaned:  # The user has taken it over.
            return
        async with fork.effects, fork.processes.paused():
            workspace = Workspace(context.service, fork)
            await make_ready(workspace, despite=("abandon",))
            await removal.abandon(workspace)
            await removal.cleanup(workspace, force=False)
