"""The requests that change a session."""

import base64
import contextlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.images import IMAGE_LIMIT, IMAGES_IN_A_PROMPT, as_image
from protocol.session import Session
from supervisor.agent.commit.committer import Committer
from supervisor.agent.turn.context import TurnContext
from supervisor.api import custom_commands
from supervisor.api.request import RequestContext, handles, local_only
from supervisor.config import project_approvals
from supervisor.git.source import find_source
from supervisor.importing import importer
from supervisor.sessions import subagents, user_actions
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.views import session_view
from supervisor.worktrees import create
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.hook_review import review_hooks

KEY_CHARACTERS = 200
_IMAGES_ALLOWED = f"A prompt may have {IMAGES_IN_A_PROMPT} images of {IMAGE_LIMIT // MIB} MiB each."


@handles(q.NewSession)
async def new_session(context: RequestContext, request: q.NewSession) -> v.SessionView:
    try:
        return await create.create(context.service, request, context.variables)
    except Refusal as refusal:
        if request.or_in_place and not request.live and refusal.code == Code.NOT_A_REPOSITORY:
            return await create.create_in_place(context.service, request.repository)
        raise


@handles(q.Import)
async def import_conversations(context: RequestContext, request: q.Import) -> v.Imported:
    source = await find_source(context.service.children, request.repository)
    if request.path:
        return await importer.from_a_path(context.service, source, Path(request.path))
    environment = context.service.environment_of(context.caller)
    return await importer.from_the_usual_places(context.service, source, environment)


@handles(q.OpenByTheirId)
async def open_by_their_id(context: RequestContext, request: q.OpenByTheirId) -> v.SessionView:
    service = context.service
    source = await find_source(service.children, request.repository)
    name = importer.session_id(source, "OpenCode", request.id)
    environment = service.environment_of(context.caller)
    await importer.by_its_id(service, source, environment, request.id)
    async with service.importing:
        if not service.sessions.existing([name]):
            await importer.refuse_if_held_elsewhere(source, environment, request.id)
            if request.must_exist:
                raise Refusal(
                    Code.BAD_REQUEST, f"There is no conversation {request.id[:60]!r}, here or in OpenCode."
                )
            return await create.create(service, q.NewSession(request.repository), context.variables, name)
    async with context.session(name) as session:
        return session_view(session)


@handles(q.Send)
async def send(context: RequestContext, request: q.Send) -> v.TurnView:
    check_prompt(request.prompt, may_be_empty=bool(request.command))
    if len(request.key) > KEY_CHARACTERS:
        raise Refusal(Code.TOO_LARGE, f"A key may have {KEY_CHARACTERS} characters.")
    _check_images(request)
    key = context.service.redactor.text(request.key)

    def rule(state: Session) -> list[r.Record]:
        is_only_text = not (prepared.calls or prepared.from_a_server)
        # A hook that checks prompts must see this one too, so it waits for a turn of its own.
        may_steer = request.steer and is_only_text and not context.extensions(session).has("UserPromptSubmit")
        steered = user_actions.steer(state, key, prompt) if may_steer else None
        if steered is not None:
            return steered
        turn_options = r.TurnOptions(
            "one-shot" if request.one_shot else "interactive",
            request.allow_tools,
            request.one_shot,
            generated=bool(request.command),
            from_a_server=prepared.from_a_server,
        )
        settings = context.resolve(
            state, prepared.overrides | _requested_overrides(context, state, request)
        ).settings
        images = (*state.images, *request.images)
        if len(images) > IMAGES_IN_A_PROMPT:
            raise Refusal(Code.TOO_LARGE, f"{_IMAGES_ALLOWED} `/image clear` drops those that are queued.")
        return context.accept(
            state,
            NewTurn(
                prompt, key=key, calls=prepared.calls, images=images, options=turn_options, settings=settings
            ),
        )

    async with context.session(request.session) as session:
        prepared = custom_commands.Prepared(request.prompt, [], {})
        if request.command:
            resolved = context.resolve(session.state, whole=False)
            servers = context.extensions(session, resolved).servers
            served = custom_commands.for_a_server(resolved, servers, request.command, request.prompt)
            prepared = served or custom_commands.prepare(
                resolved, session.state, request.command, request.prompt
            )
        elif request.prompt.lstrip().startswith("@"):
            resolved = context.resolve(session.state, whole=False)
            prepared = custom_commands.for_a_mention(resolved, session.state, request.prompt)
        # Resolving shows the redactor the settings' keys, so a repeated prompt is redacted the same way.
        with contextlib.suppress(Refusal):
            context.resolve(session.state, whole=False)
        await session.learn_secrets()
        prompt = session.redactor.text(prepared.prompt)
        # The key is looked up first, so that a repeated request needs neither control nor working settings.
        if not user_actions.turn_with_key(session.state, key, prompt):
            await context.change(session, request, rule)
        turn = user_actions.turn_with_key(session.state, key, prompt)
        assert turn
        return context.view(session, turn.id)


def _requested_overrides(context: RequestContext, state: Session, request: q.Send) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    if request.model:
        overrides |= context.resolve(state, {"agent": "build"}, whole=False).model_named(request.model)
    if request.agent:
        overrides["agent"] = request.agent
    if request.effort:
        overrides["effort"] = request.effort
    return overrides


def check_prompt(prompt: str, *, may_be_empty: bool = False) -> None:
    _check_length("A prompt", prompt)
    if not (prompt.strip() or may_be_empty):
        raise Refusal(Code.BAD_REQUEST, "The prompt is empty. Say what you want done.")


def _check_length(what: str, text: str) -> None:
    if len(text.encode()) > q.PROMPT_LIMIT:
        limit = f"{what} may have {q.PROMPT_LIMIT // MIB} MiB"
        raise Refusal(Code.TOO_LARGE, f"{limit}. Put long text in a file, and name that.")


def _check_images(request: q.Send) -> None:
    if request.images and request.steer:
        raise Refusal(Code.BAD_REQUEST, "A steering message cannot have an image. Send it as a prompt.")
    has_oversized = any(len(image.data) // 4 * 3 > IMAGE_LIMIT + 2 for image in request.images)
    if len(request.images) > IMAGES_IN_A_PROMPT or has_oversized:
        raise Refusal(Code.TOO_LARGE, _IMAGES_ALLOWED)
    for image in request.images:
        with contextlib.suppress(ValueError):
            if as_image(base64.b64decode(image.data, validate=True)) == image:
                continue
        raise Refusal(Code.BAD_REQUEST, f"An image is not {image.mime_type} in base64.")


async def _change_turn(
    context: RequestContext, request: q.SessionChange[Any], rule: Callable[[Session], Sequence[r.Record]]
) -> v.TurnView:
    async with context.session(request.session) as session:
        last = (await context.change(session, request, rule))[-1]
        if isinstance(last, r.WorkflowStopped):
            await session.changed.until(
                lambda: not session.state.open_workflow or session.fault or session.damage
            )
            return context.view(session, next(reversed(session.state.turns)))
        assert isinstance(last, r.TurnFact | r.OperationFact)
        assert last.turn
        return context.view(session, last.turn)


async def _answer(
    context: RequestContext, request: q.SessionChange[Any], rule: Callable[[Session], Sequence[r.Record]]
) -> v.TurnView:
    """Answers the session's turn, or the subagent that waits within it."""
    sessions = context.service.sessions
    async with context.session(request.session) as session, contextlib.AsyncExitStack() as in_memory:
        # Just after a restart, the subagents may not have been read yet.
        for name in sessions.existing(session.subagent_names):
            await in_memory.enter_async_context(sessions.use(name))
        named = request.approval if isinstance(request, q.AnswerApproval) else None
        asker = subagents.asking(session, named) or session
        parent = asker.parent
        if parent is None:
            return await _change_turn(context, request, rule)
        if parent is session and isinstance(request, q.Recover) and request.choice == "stop":
            return await _change_turn(context, request, lambda state: user_actions.cancel(state, None)[-1:])

        def is_lasting(record: r.Record) -> bool:
            return isinstance(record, r.GrantMade | r.SettingsChanged)

        # A lasting approval is the parent's, and comes first, since the next call is judged at once.
        await context.change(parent, request, lambda _: list(filter(is_lasting, rule(asker.state))))
        asker.environment = parent.environment
        await asker.decide(lambda state: list(itertools.filterfalse(is_lasting, rule(state))))
        turn = session.state.current_turn or session.state.latest_turn
        assert turn
        return context.view(session, turn.id)


@handles(q.AnswerApproval)
async def answer_approval(context: RequestContext, request: q.AnswerApproval) -> v.TurnView:
    _check_length("A note", request.note)
    if request.scope == "unasked" and context.is_remote:
        raise local_only("Asking can be switched off")

    def rule(state: Session) -> list[r.Record]:
        # Save the grant before the answer is recorded, since the next call is judged at once.
        if grant := user_actions.chosen_grant(state, request):
            project_approvals.add(context.service.home, state.origin.project, grant)
        return user_actions.answer_approval(state, request)

    return await _answer(context, request, rule)


@handles(q.AnswerQuestion)
async def answer_question(context: RequestContext, request: q.AnswerQuestion) -> v.TurnView:
    if not request.text.strip():
        raise Refusal(Code.BAD_REQUEST, "The answer is empty. Say something, or stop the turn.")
    _check_length("An answer", request.text)
    return await _change_turn(
        context, request, lambda state: user_actions.answer_question(state, request.question, request.text)
    )


@handles(q.Cancel)
async def cancel(context: RequestContext, request: q.Cancel) -> v.TurnView:
    return await _change_turn(context, request, lambda state: user_actions.cancel(state, request.turn))


@handles(q.Release)
async def release(context: RequestContext, request: q.Release) -> v.TurnView:
    return await _change_turn(context, request, lambda state: user_actions.release(state, request.turn))


@handles(q.Recover)
async def recover(context: RequestContext, request: q.Recover) -> v.TurnView:
    def rule(state: Session) -> list[r.Record]:
        ended = state.latest_turn
        if ended and not ended.is_open and request.choice in user_actions.choices(state, ended):
            return context.accept(state, NewTurn(user_actions.CONTINUE_PROMPT, continues=ended.id))
        return user_actions.recover(state, request.choice)

    return await _answer(context, request, rule)


@handles(q.RerunWithNetwork)
async def rerun_with_network(context: RequestContext, request: q.RerunWithNetwork) -> v.TurnView:
    def rule(state: Session) -> list[r.Record]:
        failed = user_actions.command_to_rerun(state, request.operation)
        records = context.accept(state, NewTurn(user_actions.RERUN_PROMPT))
        assert isinstance(records[-1], r.TurnAccepted)
        return [*records, user_actions.rerun_with_network(records[-1], failed)]

    return await _change_turn(context, request, rule)


@handles(q.RetryCommit)
async def retry_commit(context: RequestContext, request: q.RetryCommit) -> v.TurnView:
    async with context.between_turns(request) as workspace:
        session = workspace.session
        turn = workspace.session.state.latest_turn
        if turn is None or not turn.awaits_commit:
            raise Refusal(Code.NOTHING_PENDING, "The latest turn has no commit to try again.")
        await make_ready(workspace)
        if request.unconfined and request.unconfined != (await review_hooks(workspace, session.state)).digest:
            raise Refusal(
                Code.NOTHING_PENDING, "The worktree changed after its hook files were shown. Look again."
            )
        # The user may have just allowed what the last try lacked.
        allowed = context.resolve(session.state).settings.commit
        turn_context = TurnContext(context.service, session, workspace, turn.id)
        async with Committer(turn_context, allowed, confined=not request.unconfined) as committer:
            await committer.commit()
        return context.view(session, turn.id)


@handles(q.TakeControl)
async def take_control(context: RequestContext, request: q.TakeControl) -> v.SessionView:
    async with context.session(request.session) as session:
        await session.decide(lambda state: user_actions.control(state, context.client, take=True))
        session.last_terminal = context.terminal
        session.changed.fire()
        return session_view(session)
