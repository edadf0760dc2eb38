"""The turn loop. It reads the state and takes the next step, so a recovered turn is no different."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from pathlib import Path

from protocol import jobs as j
from protocol import records as r
from protocol.conversation import Prompt
from supervisor.agent.commit.committer import Committer
from supervisor.agent.loop import formatter_offer, loop_detection
from supervisor.agent.model import environment_facts, instructions, prompts
from supervisor.agent.model.client import Model
from supervisor.agent.model.compactor import Compactor
from supervisor.agent.model.model_request import Request
from supervisor.agent.model.router import Router
from supervisor.agent.tools import steering, subagent_rules
from supervisor.agent.tools.pipeline import Pipeline
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import Extensions
from supervisor.base.concurrency import all_of, both, first_of
from supervisor.worktrees.checkout import moved_on


async def converse(context: TurnContext, committer: Committer, chosen: Extensions) -> None:
    """Returns once the model has no more to say, or calls a tool while the worktree is deferred.

    However it ends, the turn's processes are gone.
    """
    confinement = await context.workspace.confinement()
    service = context.service
    settings = context.turn.settings
    async with service.workers.take() as worker, contextlib.AsyncExitStack() as stack:
        model = Model(context, worker)
        pipeline = await stack.enter_async_context(Pipeline(context, confinement, worker, model, chosen))
        is_deferred = context.session.state.worktree_is_deferred
        job = confinement.job(settings, _skill_folders(context), writing=not is_deferred)
        conversation = Conversation(pipeline, committer, job)
        service.busy_workers[context.session.state.id] = worker
        try:
            await first_of(
                conversation.run,
                functools.partial(worker.listen, settings.worker_timeout_sec),
                context.until_stopped,
                pipeline.toolbox.spans.capture_ahead,
            )
        finally:
            del service.busy_workers[context.session.state.id]
            context.session.show(None)


def _skill_folders(context: TurnContext) -> list[Path]:
    skills = context.resolved.inherited.skills.by_name if "skill" in context.turn.settings.tools else {}
    return [skill.folder for skill in skills.values()]


class Conversation:
    def __init__(self, pipeline: Pipeline, committer: Committer, job: j.WorktreeJob) -> None:
        self._context = pipeline.toolbox.context
        self._worker = pipeline.toolbox.worker
        self._model = pipeline.toolbox.model
        self._pipeline = pipeline
        self._events = pipeline.events
        self._committer = committer
        self._job = job
        self._compactor = Compactor(self._context, self._model, self._events)
        self._router = Router(self._context, self._model)

    async def run(self) -> None:
        turn = self._context.turn
        await self._worker.send(self._job)
        if turn.needs_a_model and not turn.is_finished:
            await self._model.pick_if_unnamed()
        by_kind = {
            "prompt": self._answer_the_prompt,
            "command": self._work_until_finished,
            "compact": self._compactor.on_request,
            "query": self._answer_the_side_query,
        }
        await by_kind[turn.kind]()

    async def _answer_the_prompt(self) -> None:
        context = self._context
        toolbox = self._pipeline.toolbox
        if context.turn.is_finished:  # It was cut off after its answer, and only its hooks are left.
            return await self._work_until_finished()
        is_beginning = all(attempt.purpose == "route" for attempt in context.turn.attempts.values())
        # In a large checkout, Git looks for news while the model thinks.
        is_news_late = is_beginning and moved_on.is_slow_to_find(context.workspace)
        if is_beginning:
            if context.turn.options.from_a_server and context.turn.rewritten is None:
                await toolbox.mcp_servers.fetch_the_prompt()
            await self._events.begin()
            await self._router.begin()
            if is_news_late:
                await self._describe_the_project()
            else:
                await self._with_news(self._describe_the_project)
        await toolbox.own_tools.begin()
        await toolbox.mcp_servers.begin()
        if context.session.state.worktree_is_deferred:
            return await self._ask_until_a_tool_is_called()
        if is_news_late:
            await self._with_news(self._advance)
        await self._work_until_finished()
        await formatter_offer.make(context)
        await toolbox.spans.keep_ahead()
        await self._draft_the_commit_message()

    async def _describe_the_project(self) -> None:
        context = self._context
        window = await self._model.window()
        is_guarded = self._pipeline.toolbox.judge().guards_reading
        await all_of(
            functools.partial(instructions.load, context, self._worker, self._job, window, is_guarded),
            functools.partial(environment_facts.tell, context),
        )

    async def _with_news(self, work: Callable[[], Awaitable[None]]) -> None:
        """Looks for changes in the user's checkout during `work`, and then tells the model of them."""
        context = self._context
        _, news = await both(work, lambda: moved_on.news(context.workspace, context.turn))
        if news:
            if news.text:
                await context.advance(r.Interjected(context.id, "rules", news.text))
            context.session.checkout_seen = news.fingerprint

    async def _answer_the_side_query(self) -> None:
        query = self._context.turn.side_query
        assert query
        request = Request("query", query.system, [Prompt(query.text)], query.tools, reply_schema=query.schema)
        await self._model.ask(lambda _: request)

    async def _ask_until_a_tool_is_called(self) -> None:
        while not (self._context.turn.is_finished or self._context.turn.operations):
            await self._step()

    async def _work_until_finished(self) -> None:
        while not self._context.turn.is_finished:
            await self._advance()
        await self._pipeline.report_ended_processes()
        await self._events.finish()
        await self._pipeline.report_left_running()
        await self._pipeline.end()

    async def _advance(self) -> None:
        """Does the next thing: a hook, a tool call or a request."""
        context = self._context
        await self._pipeline.report_ended_processes()
        await context.advance(*steering.held_calls(context.turn))
        if await self._events.around_calls():
            return
        if operation := subagent_rules.next_call(context.turn):
            await self._pipeline.advance(operation)
        else:
            await self._step()

    async def _draft_the_commit_message(self) -> None:
        context = self._context
        if context.session.state.origin.task:
            return
        if context.turn.can_commit and (change := await self._committer.change_to_describe()):
            text = context.session.redactor.text(prompts.commit_request(context.turn.task, *change))
            request = Request("commit_message", prompts.COMMIT_MESSAGE, [Prompt(text)])
            await self._model.small().ask(lambda _: request)

    async def _step(self) -> None:
        context = self._context
        session = self._context.session
        await self._events.halt_if_asked()
        await context.advance(*loop_detection.loop(session.state, context.turn))
        if check := loop_detection.drift_check(session.state, context.turn):
            await self._model.ask(
                lambda _: check,
                lambda reply: loop_detection.after_drift_check(session.state, context.turn, reply),
            )
        await self._router.before_step()
        await self._compactor.if_needed()
        await self._events.after_compaction()
        await self._events.halt_if_asked()
        outcome = await self._model.ask(self._compactor.next_step)
        if isinstance(outcome, j.FailAttempt) and outcome.fault != "overflow":
            return await self._router.after_a_failure(outcome)
        await self._compactor.after_step(outcome)
