"""The turn loop.

The worker keeps nothing that matters: every message in its history came back from the supervisor,
as the journal holds it. So a recovered turn is just this loop, begun again with a longer history.
"""

from collections.abc import Sequence
from pathlib import Path

from protocol.conversation import Prompt, ToolResult, estimate_tokens
from protocol.jobs import (
    BeginAttempt,
    CompleteAttempt,
    Draft,
    FailAttempt,
    Finish,
    Proceed,
    Recorded,
    TurnJob,
)
from protocol.records import Purpose
from worker import prompts
from worker.link import Link
from worker.provider.assembler import Assembler
from worker.provider.client import Provider
from worker.provider.errors import ProviderError
from worker.provider.request import request_body
from worker.tools.calls import Tools


async def run_turn(job: TurnJob, link: Link, provider: Provider) -> None:
    """Limits, retries and cancelling are the supervisor's: where the turn must stop, it ends the worker."""
    settings, history, calls = job.settings, list(job.history), job.calls
    tools = Tools(link, Path(job.worktree), settings.tools)
    system = prompts.system_prompt(settings, job.worktree)

    async def ask_model(purpose: Purpose, body: bytes) -> Recorded:
        size = estimate_tokens(len(body))
        while True:
            await link.ask(BeginAttempt(purpose, size), Proceed)
            assembler = Assembler(job.endpoint)
            try:
                await provider.stream(body, assembler, settings.provider.idle_timeout_sec, link.tell)
                reply, usage = assembler.finish(size, id_prefix=f"call_{len(history)}")
            except ProviderError as error:
                failure = FailAttempt(error.reason, error.transient, assembler.size > 0, error.retry_after)
                await link.ask(failure, Proceed)
            else:
                recorded: Recorded = await link.ask(CompleteAttempt(reply, usage), Recorded)
                return recorded

    while True:
        for call in calls:
            history.append(ToolResult(call.call.id, await tools.answer(call)))
        recorded = await ask_model("turn", request_body(settings.model, system, history, settings.tools))
        history.append(recorded.reply)
        if not (calls := recorded.calls):
            break

    draft: Draft = await link.ask(Finish(), Draft)
    question = Prompt(prompts.commit_request(_latest_prompt(history), draft))
    await ask_model("commit_message", request_body(settings.model, prompts.COMMIT_MESSAGE, [question]))


def _latest_prompt(history: Sequence[object]) -> str:
    return next(message.text for message in reversed(history) if isinstance(message, Prompt))
