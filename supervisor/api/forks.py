"""The requests that go on from an earlier turn: in a new session, or in this one."""

from msgspec.structs import replace

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.session import Session, Turn
from supervisor.api.request import RequestContext, handles
from supervisor.base.wording import one_line
from supervisor.sessions import titles
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.views import session_view
from supervisor.worktrees import forking, rewinding
from supervisor.worktrees.checkout import live
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace


def _turn_named(state: Session, name: str) -> Turn:
    """A turn is named by its id, or by the number that ends its id."""
    name = name.strip().lower()
    numbered = (turn for turn in reversed(state.turns.values()) if turn.id.endswith(f"-{name}"))
    if turn := state.turns.get(name) or next(numbered, None):
        return turn
    raise Refusal(Code.NOTHING_PENDING, f"There is no turn {name[:40]!r} in this session.")


def _turn_to_rewind(state: Session, name: str | None) -> Turn:
    if name:
        return _turn_named(state, name)
    prompts = [turn for turn in state.started_turns if turn.kind == "prompt"]
    if not prompts:
        raise Refusal(Code.NOTHING_PENDING, "There is no prompt to go back to.")
    return prompts[-1]


@handles(q.Fork)
async def fork(context: RequestContext, request: q.Fork) -> v.SessionView:
    async with context.session(request.session) as parent:
        turn = _turn_named(parent.state, request.turn) if request.turn else None
        title = one_line(titles.title(parent.state).removesuffix(" (fork)"), titles.TITLE_CHARACTERS - 7)
        name = await forking.fork(Workspace(context.service, parent), turn, r.TitleSet(f"{title} (fork)"))
    async with context.service.sessions.use(name) as session, session.effects:
        await make_ready(Workspace(context.service, session))
        return session_view(session)


@handles(q.Rewind)
async def rewind(context: RequestContext, request: q.Rewind) -> v.SessionView:
    if request.undo and request.turn:
        raise Refusal(Code.BAD_REQUEST, "Name a turn, or take the latest rewind back, but not both.")
    async with context.between_turns(request) as workspace:
        session = workspace.session
        await make_ready(workspace, despite=("undo", "redo"))
        if request.undo:
            notes = await rewinding.take_back(workspace, skip_conflicts=request.skip_conflicts)
        else:
            turn = _turn_to_rewind(session.state, request.turn)
            notes = await rewinding.to_before(workspace, turn, skip_conflicts=request.skip_conflicts)
        notes += await live.apply(workspace) if session.state.apply_is_due else []
        return replace(session_view(session), notes=notes)


@handles(q.Retry)
async def retry(context: RequestContext, request: q.Retry) -> v.TurnView:
    async with context.between_turns(request) as workspace:
        session = workspace.session
        turn = _turn_to_rewind(session.state, request.turn)
        if turn.kind != "prompt":
            raise Refusal(Code.BAD_REQUEST, f"Turn {turn.id} is no prompt. Rewind to before it instead.")
        settings = context.resolve(session.state).settings
        if settings.agent != turn.settings.agent:  # A prompt for `plan` must not come to edit.
            settings = context.resolve(session.state, {"agent": turn.settings.agent}).settings
        context.service.keys.endpoint_for(settings)  # What would refuse the prompt must do so first.
        await make_ready(workspace, despite=("undo", "redo"))
        await rewinding.to_before(workspace, turn, skip_conflicts=request.skip_conflicts)
        own_calls = [
            op.call for (attempt, _), op in turn.operations_by_call().items() if op.call and not attempt
        ]
        options = r.TurnOptions(generated=turn.options.generated, from_a_server=turn.options.from_a_server)
        again = NewTurn(turn.prompt, calls=own_calls, images=turn.images, options=options, settings=settings)
        recorded = await context.change(session, request, lambda state: context.accept(state, again))
        accepted = next(record for record in recorded if isinstance(record, r.TurnAccepted))
        return context.view(session, accepted.turn)
