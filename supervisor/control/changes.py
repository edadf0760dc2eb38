"""The requests that change a session."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.session import Session
from protocol.states import TurnState
from supervisor.commands import REGISTRY
from supervisor.commands.registry import Invocation
from supervisor.config.resolve import resolve
from supervisor.control.call import Call, handles
from supervisor.rules import requests
from supervisor.sessions import creation
from supervisor.sessions.live import LiveSession
from supervisor.sessions.views import session_view
from supervisor.turns.commit import Committer
from supervisor.turns.context import TurnContext
from supervisor.turns.hook_review import review_hooks
from supervisor.turns.workspace import Workspace

KEY_CHARACTERS = 200


@handles(q.NewSession)
async def new_session(call: Call, request: q.NewSession) -> v.SessionView:
    return await creation.create(call.service, request.repository)


@handles(q.Send)
async def send(call: Call, request: q.Send) -> v.TurnView:
    if len(request.prompt.encode()) > q.PROMPT_LIMIT or len(request.key) > KEY_CHARACTERS:
        limits = f"A prompt may have {q.PROMPT_LIMIT // MIB} MiB and a key {KEY_CHARACTERS} characters"
        raise Refusal(Code.TOO_LARGE, f"{limits}. Put long text in a file, and name that.")
    if not request.prompt.strip():
        raise Refusal(Code.BAD_REQUEST, "The prompt is empty. Say what you want done.")
    key, prompt = map(call.service.redactor.text, (request.key, request.prompt))
    async with call.session(request.session) as session:
        # First, so that repeating a request needs neither control nor working settings.
        if not requests.turn_with_key(session.state, key, prompt):
            await call.change(session, request, lambda state: _accept(call, state, key, prompt))
        turn = requests.turn_with_key(session.state, key, prompt)
        assert turn
        return call.view(session, turn.id)


def _accept(
    call: Call, state: Session, key: str, prompt: str, continues: str | None = None
) -> list[r.Record]:
    settings = resolve(call.service.home, state, call.variables).settings
    keyed = call.service.keys.endpoint_for(settings).key is not None
    accepted = requests.accept(state, key, prompt, call.client, settings, keyed=keyed, continues=continues)
    return [*call.new_variables(state), *accepted]


async def _change_turn(
    call: Call, request: q.SessionChange[Any], rule: Callable[[Session], Sequence[r.Record]]
) -> v.TurnView:
    async with call.session(request.session) as session:
        last = (await call.change(session, request, rule))[-1]
        assert isinstance(last, r.TurnFact | r.OperationFact) and last.turn
        return call.view(session, last.turn)


@handles(q.AnswerApproval)
async def answer_approval(call: Call, request: q.AnswerApproval) -> v.TurnView:
    return await _change_turn(
        call,
        request,
        lambda state: requests.answer_approval(
            state, request.approval, request.allow, request.note, request.scope
        ),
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
            return _accept(call, state, secrets.token_hex(8), requests.CONTINUE_PROMPT, ended.id)
        return requests.recover(state, request.choice)

    return await _change_turn(call, request, rule)


@handles(q.RerunWithNetwork)
async def rerun_with_network(call: Call, request: q.RerunWithNetwork) -> v.TurnView:
    def rule(state: Session) -> list[r.Record]:
        failed = requests.command_to_rerun(state, request.operation)
        records = _accept(call, state, secrets.token_hex(8), requests.RERUN_PROMPT)
        assert isinstance(records[-1], r.TurnAccepted)
        return [*records, requests.rerun_with_network(records[-1], failed)]

    return await _change_turn(call, request, rule)


@handles(q.RetryCommit)
async def retry_commit(call: Call, request: q.RetryCommit) -> v.TurnView:
    async with call.session(request.session) as session:
        turn = session.state.latest_turn
        await call.change(session, request, lambda state: _require_idle(session) or call.new_variables(state))
        if turn is None or turn.state is not TurnState.COMPLETED_UNCOMMITTED:
            raise Refusal(Code.NOTHING_PENDING, "The latest turn has no commit to try again.")
        async with session.effects:
            if session.state.latest_turn is turn:
                context = TurnContext(call.service, session, Workspace(call.service, session), turn.id)
                if (
                    request.unconfined
                    and request.unconfined != (await review_hooks(context.workspace, session.state)).digest
                ):
                    raise Refusal(
                        Code.NOTHING_PENDING,
                        "The worktree changed after its hook files were shown. Look again.",
                    )
                # The user may have just allowed what the last try lacked.
                allowed = resolve(call.service.home, session.state, call.variables).settings.commit
                async with Committer(context, allowed, confined=not request.unconfined) as committer:
                    await committer.commit()
        return call.view(session, turn.id)


def _require_idle(session: LiveSession) -> list[r.Record]:
    if session.state.has_open_work:
        raise Refusal(Code.SESSION_BUSY, "The session has an open turn. Wait for it, or stop it.")
    return []


@handles(q.TakeControl)
async def take_control(call: Call, request: q.TakeControl) -> v.SessionView:
    async with call.session(request.session) as session:
        await session.decide(lambda state: requests.control(state, call.client, take=True))
        return session_view(session)


@handles(q.RunCommand)
async def run_command(call: Call, request: q.RunCommand) -> v.CommandResult:
    command, argument = REGISTRY.parse(request.line)
    async with call.session(request.session) as session:

        async def change(record: r.Record) -> None:
            await call.change(session, request, lambda state: [*call.new_variables(state), record])

        return await command.run(Invocation(call.service, session, argument, call.variables, change))
