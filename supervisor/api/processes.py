"""The requests about a session's background processes."""

from msgspec.structs import replace

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.session import Session
from supervisor.api.request import RequestContext, handles
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.live import LiveSession


@handles(q.ListProcesses)
async def list_processes(context: RequestContext, request: q.ListProcesses) -> list[v.ProcessView]:
    async with context.service.sessions.use(request.session) as session:
        return await _listing(session)


async def _listing(session: LiveSession) -> list[v.ProcessView]:
    await session.processes.look_for_ports()
    await session.learn_secrets()
    return session.processes.views(session.state, with_whole_logs=True)


@handles(q.StopProcess)
async def stop_process(context: RequestContext, request: q.StopProcess) -> list[v.ProcessView]:
    async with context.service.sessions.use(request.session) as session:
        name = session.processes.find(session.state, request.process)
        await context.change(session, request, lambda _: [])
        await session.processes.stop(name)
        return await _listing(session)


@handles(q.RestartProcess)
async def restart_process(context: RequestContext, request: q.RestartProcess) -> v.TurnView:
    async with context.session(request.session) as session:
        name = session.processes.find(session.state, request.process)
        if name in session.processes.running:
            raise Refusal(Code.BAD_REQUEST, f"{name} is still running. Stop it first.")
        call = replace(session.state.call_that_started(name), id="own", signature={})

        def start_again(state: Session) -> list[r.Record]:
            return context.accept(state, NewTurn(f"/processes start {name}", kind="command", calls=[call]))

        recorded = await context.change(session, request, start_again)
        accepted = next(record for record in recorded if isinstance(record, r.TurnAccepted))
        return context.view(session, accepted.turn)
