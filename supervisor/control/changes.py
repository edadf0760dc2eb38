"""The requests that change a session."""

import base64
import contextlib
import secrets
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
from supervisor.commands import REGISTRY, custom
from supervisor.commands.invocation import Invocation, only_here
from supervisor.config import project_approvals
from supervisor.config.smallharness import SmallHarness
from supervisor.control.call import Call, handles
from supervisor.git.source import find_source
from supervisor.importing import importer
from supervisor.rules import requests
from supervisor.sessions import creation
from supervisor.sessions.views import session_view
from supervisor.turns.commit import Committer
from supervisor.turns.context import TurnContext
from supervisor.worktrees.hook_review import review_hooks
from supervisor.worktrees.whereabouts import make_ready

KEY_CHARACTERS, COMMAND_CHARACTERS = 200, 100_000
_IMAGES_ALLOWED = f"A prompt may have {IMAGES_IN_A_PROMPT} images of {IMAGE_LIMIT // MIB} MiB each."


@handles(q.NewSession)
async def new_session(call: Call, request: q.NewSession) -> v.SessionView:
    try:
        return await creation.create(call.service, request.repository, call.variables)
    except Refusal as refusal:
        if request.or_in_place and refusal.code in (Code.DIRTY_SOURCE, Code.NOT_A_REPOSITORY):
            return await creation.create_in_place(call.service, request.repository)
        raise


@handles(q.Import)
async def import_conversations(call: Call, request: q.Import) -> v.Imported:
    source = await find_source(call.service.children, request.repository)
    usual = None if request.path else SmallHarness({}, source.root).sessions
    return await importer.bring_in(call.service, source, Path(usual or request.path))


@handles(q.Send)
async def send(call: Call, request: q.Send) -> v.TurnView:
    _check_length("A prompt", request.prompt)
    if len(request.key) > KEY_CHARACTERS:
        raise Refusal(Code.TOO_LARGE, f"A key may have {KEY_CHARACTERS} characters.")
    if not (request.prompt.strip() or request.command):
        raise Refusal(Code.BAD_REQUEST, "The prompt is empty. Say what you want done.")
    _check_images(request)
    key = call.service.redactor.text(request.key)

    def rule(state: Session) -> list[r.Record]:
        # A hook that checks prompts must see this one too, so it waits for a turn of its own.
        may_steer = request.steer and not call.integrations(session).has("UserPromptSubmit")
        steered = requests.steer(state, key, prompt) if may_steer else None
        manner = r.Manner(
            "one-shot" if request.one_shot else "interactive",
            request.allow_tools,
            request.one_shot,
            generated=bool(request.command),
        )
        if steered is not None:
            return steered
        settings = call.resolve(state, prepared.overrides | _chosen(call, state, request)).settings
        images = (*state.images, *request.images)
        if len(images) > IMAGES_IN_A_PROMPT:
            raise Refusal(Code.TOO_LARGE, f"{_IMAGES_ALLOWED} `/image clear` drops those that are queued.")
        return call.accept(
            state, key, prompt, prepared.calls, images=images, manner=manner, settings=settings
        )

    async with call.session(request.session) as session:
        prepared = (
            custom.prepare(
                call.resolve(session.state, whole=False), session.state, request.command, request.prompt
            )
            if request.command
            else custom.Prepared(request.prompt, [], {})
        )
        # Reading the settings teaches the keys in them, and a repeated prompt must be redacted alike.
        with contextlib.suppress(Refusal):
            call.resolve(session.state, whole=False)
        await session.learn_secrets()
        prompt = session.redactor.text(prepared.prompt)
        # First, so that repeating a request needs neither control nor working settings.
        if not requests.turn_with_key(session.state, key, prompt):
            await call.change(session, request, rule)
        turn = requests.turn_with_key(session.state, key, prompt)
        assert turn
        return call.view(session, turn.id)


def _chosen(call: Call, state: Session, request: q.Send) -> dict[str, Any]:
    model = (
        call.resolve(state, {"agent": "build"}, whole=False).model_named(request.model)
        if request.model
        else {}
    )
    return model | {
        key: value for key, value in (("agent", request.agent), ("effort", request.effort)) if value
    }


def _check_length(what: str, text: str) -> None:
    if len(text.encode()) > q.PROMPT_LIMIT:
        limit = f"{what} may have {q.PROMPT_LIMIT // MIB} MiB"
        raise Refusal(Code.TOO_LARGE, f"{limit}. Put long text in a file, and name that.")


def _check_images(request: q.Send) -> None:
    if request.images and request.steer:
        raise Refusal(Code.BAD_REQUEST, "A steering message cannot have an image. Send it as a prompt.")
    if len(request.images) > IMAGES_IN_A_PROMPT or any(
        len(each.data) // 4 * 3 > IMAGE_LIMIT + 2 for each in request.images
    ):
        raise Refusal(Code.TOO_LARGE, _IMAGES_ALLOWED)
    for image in request.images:
        with contextlib.suppress(ValueError):
            if as_image(base64.b64decode(image.data, validate=True)) == image:
                continue
        raise Refusal(Code.BAD_REQUEST, f"An image is not {image.mime_type} in base64.")


async def _change_turn(
    call: Call, request: q.SessionChange[Any], rule: Callable[[Session], Sequence[r.Record]]
) -> v.TurnView:
    async with call.session(request.session) as session:
        last = (await call.change(session, request, rule))[-1]
        if isinstance(last, r.WorkflowStopped):
            await session.changed.until(
                lambda: not session.state.open_workflow or session.fault or session.damage
            )
            return call.view(session, next(reversed(session.state.turns)))
        assert isinstance(last, r.TurnFact | r.OperationFact) and last.turn
        return call.view(session, last.turn)


@handles(q.AnswerApproval)
async def answer_approval(call: Call, request: q.AnswerApproval) -> v.TurnView:
    _check_length("A note", request.note)
    if request.scope == "unasked" and call.is_remote:
        raise only_here("Asking can be switched off")

    def rule(state: Session) -> list[r.Record]:
        # Before the answer is recorded, since the next call is judged at once.
        if grant := requests.chosen_grant(state, request):
            project_approvals.add(call.service.home, state.origin.project, grant)
        return requests.answer_approval(state, request)

    return await _change_turn(call, request, rule)


@handles(q.AnswerQuestion)
async def answer_question(call: Call, request: q.AnswerQuestion) -> v.TurnView:
    if not request.text.strip():
        raise Refusal(Code.BAD_REQUEST, "The answer is empty. Say something, or stop the turn.")
    _check_length("An answer", request.text)
    return await _change_turn(
        call, request, lambda state: requests.answer_question(state, request.question, request.text)
    )


@handles(q.Cancel)
async def cancel(call: Call, request: q.Cancel) -> v.TurnView:
    return await _change_turn(call, request, lambda state: requests.cancel(state, request.turn))


@handles(q.Release)
async def release(call: Call, request: q.Release) -> v.TurnView:
    return await _change_turn(call, request, lambda state: requests.release(state, request.turn))


@handles(q.Recover)
async def recover(call: Call, request: q.Recover) -> v.TurnView:
    def rule(state: Session) -> list[r.Record]:
        ended = state.latest_turn
        if ended and not ended.is_open and request.choice in requests.choices(state, ended):
            return call.accept(state, secrets.token_hex(8), requests.CONTINUE_PROMPT, continues=ended.id)
        return requests.recover(state, request.choice)

    return await _change_turn(call, request, rule)


@handles(q.RerunWithNetwork)
async def rerun_with_network(call: Call, request: q.RerunWithNetwork) -> v.TurnView:
    def rule(state: Session) -> list[r.Record]:
        failed = requests.command_to_rerun(state, request.operation)
        records = call.accept(state, secrets.token_hex(8), requests.RERUN_PROMPT)
        assert isinstance(records[-1], r.TurnAccepted)
        return [*records, requests.rerun_with_network(records[-1], failed)]

    return await _change_turn(call, request, rule)


@handles(q.RetryCommit)
async def retry_commit(call: Call, request: q.RetryCommit) -> v.TurnView:
    async with call.between_turns(request) as workspace:
        session, turn = workspace.session, workspace.session.state.latest_turn
        if turn is None or not turn.awaits_commit:
            raise Refusal(Code.NOTHING_PENDING, "The latest turn has no commit to try again.")
        await make_ready(workspace)
        if request.unconfined and request.unconfined != (await review_hooks(workspace, session.state)).digest:
            raise Refusal(
                Code.NOTHING_PENDING, "The worktree changed after its hook files were shown. Look again."
            )
        # The user may have just allowed what the last try lacked.
        allowed = call.resolve(session.state).settings.commit
        context = TurnContext(call.service, session, workspace, turn.id)
        async with Committer(context, allowed, confined=not request.unconfined) as committer:
            await committer.commit()
        return call.view(session, turn.id)


@handles(q.TakeControl)
async def take_control(call: Call, request: q.TakeControl) -> v.SessionView:
    async with call.session(request.session) as session:
        await session.decide(lambda state: requests.control(state, call.client, take=True))
        return session_view(session)


@handles(q.RunCommand)
async def run_command(call: Call, request: q.RunCommand) -> v.CommandResult:
    if len(request.line) > COMMAND_CHARACTERS:
        raise Refusal(
            Code.TOO_LARGE,
            f"A command may have {COMMAND_CHARACTERS:,} characters. Put long text in a file, and name that.",
        )
    async with call.session(request.session) as session:
        await session.learn_secrets()
        is_fixed = REGISTRY.is_fixed(request.line)
        registry = REGISTRY if is_fixed else REGISTRY.with_own(call.resolve(session.state, whole=False))
        command, argument = registry.parse(request.line)
        return await Invocation(call, session, request, command, argument).run()
