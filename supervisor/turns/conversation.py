"""The supervisor's side of a worker's turn. The worker asks; each answer follows a durable record.

Nothing that a worker sends is trusted: what is out of order ends it, like any other loss.
"""

import functools
from typing import NoReturn

import trio
from msgspec.structs import replace

from protocol import jobs as j
from protocol.backends import Endpoint
from protocol.history import history
from protocol.session import Attempt
from supervisor.concurrency import first_of
from supervisor.processes.workers import Worker, WorkerLost
from supervisor.rules import attempts
from supervisor.turns.calls import Calls
from supervisor.turns.commit import Committer
from supervisor.turns.context import TurnContext
from supervisor.turns.streaming import Stream


async def converse(context: TurnContext, endpoint: Endpoint, committer: Committer) -> None:
    """Returns once the model has no more to say. However it ends, the turn's processes are gone."""
    confinement = await context.workspace.confinement()
    service, settings = context.service, context.turn.settings
    async with Calls(context, confinement) as calls, service.workers.take() as worker:
        worktree = str(context.workspace.worktree.path)
        policy = confinement.policy(network=True)
        job = j.TurnJob(policy, worktree, endpoint, settings, history(context.session.state), calls.open())
        service.busy_workers[context.id] = worker
        try:
            await first_of(
                functools.partial(Conversation(context, worker, calls, committer).run, job),
                functools.partial(worker.listen, settings.worker_timeout_sec),
                context.until_stopped,
                calls.capture_ahead,
            )
        finally:
            del service.busy_workers[context.id]
            context.session.show(None)


def _out_of_order(message: object) -> NoReturn:
    raise WorkerLost(f"The worker sent {type(message).__name__} out of order and was ended.")


class Conversation:
    def __init__(self, context: TurnContext, worker: Worker, calls: Calls, committer: Committer) -> None:
        self._context = context
        self._worker = worker
        self._calls = calls
        self._committer = committer

    async def run(self, job: j.TurnJob) -> None:
        await self._worker.send(job)
        while self._context.turn.answer is None:
            match message := await self._worker.receive():
                case j.Propose() if self._calls.is_next(message.operation):
                    await self._worker.send(await self._calls.consider(message))
                case j.Report() if self._calls.is_under_way(message.operation):
                    await self._worker.send(await self._calls.conclude(message))
                case j.BeginAttempt(purpose="turn") if not self._calls.open():
                    await self._attempt(message)
                case _:
                    _out_of_order(message)
        await self._draft_commit_message()

    async def _draft_commit_message(self) -> None:
        if not isinstance(message := await self._worker.receive(), j.Finish):
            _out_of_order(message)
        await self._calls.end()
        if draft := await self._committer.request_for_draft():
            await self._worker.send(self._context.service.redactor.struct(draft))
            message = await self._worker.receive()
            if not (isinstance(message, j.BeginAttempt) and message.purpose == "commit_message"):
                _out_of_order(message)
            await self._attempt(message)

    async def _attempt(self, begin: j.BeginAttempt) -> None:
        context, redactor = self._context, self._context.service.redactor
        await context.advance(attempts.begin(context.turn, begin.purpose, begin.input_estimate))
        await self._worker.send(j.Proceed())
        match message := await Stream(context, self._latest_attempt().id).relay(self._worker):
            case j.CompleteAttempt(reply, usage) if len({call.id for call in reply.calls}) == len(
                reply.calls
            ):
                calls = tuple(
                    replace(call, arguments=redactor.data(call.arguments, by_name=True))
                    for call in reply.calls
                )
                reply = redactor.struct(replace(reply, calls=calls))
                await context.advance(*attempts.complete(context.turn, self._latest_attempt(), reply, usage))
                await self._worker.send(j.Recorded(reply, self._calls.open()))
            case j.FailAttempt():
                records, pause = attempts.fail(context.turn, self._latest_attempt(), message)
                await context.advance(*records)
                if pause is not None:
                    await trio.sleep(pause)
                    await self._worker.send(j.Proceed())
            case _:
                _out_of_order(message)

    def _latest_attempt(self) -> Attempt:
        return next(reversed(self._context.turn.attempts.values()))
