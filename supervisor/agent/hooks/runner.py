"""Running the hooks of one occasion. Each run is an operation, so none is ever repeated unasked."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import trio

from protocol import records as r
from protocol.errors import Failure
from protocol.sandbox import Finished, Run
from protocol.session import Session
from protocol.states import OperationState
from supervisor.agent.hooks import hook_outcomes
from supervisor.agent.hooks.hook_outcomes import Outcome
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import Extensions, extensions_of
from supervisor.agent.turn.spans import Spans
from supervisor.base.concurrency import all_of
from supervisor.config.hooks import Hook
from supervisor.processes.runner import LONGEST_TIMEOUT_SECONDS, Runner, RunnerLost, Runners
from supervisor.sandbox.confinement import Confinement
from supervisor.sessions import user_actions

AT_A_TIME = 8
_USUAL_VARIABLES = ("PATH", "HOME", "TMPDIR", "GIT_CONFIG_GLOBAL", "PYTHONDONTWRITEBYTECODE")

Consequences = Callable[[Outcome], Sequence[r.Record]]


class Hooks(Runners):
    def __init__(
        self, context: TurnContext, confinement: Confinement, spans: Spans, chosen: Extensions
    ) -> None:
        super().__init__()
        self.context = context
        self._confinement = confinement
        self._spans = spans
        self._chosen = chosen
        self._revision = context.service.hook_changes
        self._limit = trio.CapacityLimiter(AT_A_TIME)

    @property
    def chosen(self) -> Extensions:
        """The hooks in force. `/hooks` takes effect at once, and an edited file from the next turn."""
        service = self.context.service
        if self._revision != service.hook_changes:
            self._revision = service.hook_changes
            with contextlib.suppress(Failure):
                session = self.context.session
                self._chosen = extensions_of(service, session, service.resolve(session.state, whole=False))
        return self._chosen

    async def fire(
        self,
        event: str,
        about: str,
        fields: Callable[[], dict[str, Any]],
        then: Consequences,
        subject: str = "",
    ) -> bool:
        """Runs the matching hooks. Returns False if none matches, or their results were already applied."""
        context = self.context
        occasion = f"{event} {about}"
        if occasion in context.turn.applied_hooks:
            return False
        matching = [hook for hook in self.chosen.hooks if hook.matches(event, subject or event)]
        if not matching:
            return False
        await self._spans.open_for_programs()
        earlier = hook_outcomes.runs(context.turn, occasion)
        due = [
            hook
            for hook in matching
            if hook.key not in earlier or earlier[hook.key].result == user_actions.RUN_AGAIN
        ]
        names = [context.turn.next_operation_id(count) for count in range(len(due))]
        payload = self._common(event) | fields()
        intents: list[r.Record] = []
        for name, hook in zip(names, due, strict=True):
            retry_of = earlier[hook.key].id if hook.key in earlier else None
            run = r.HookRun(occasion, hook.key, hook.handler.command)
            intents += [
                r.OperationProposed(context.id, name, "hook", None, None, retry_of, run),
                r.IntentCommitted(context.id, name),
            ]
        await context.advance(*intents)
        runs = [
            functools.partial(self._run, hook, name, payload) for name, hook in zip(names, due, strict=True)
        ]
        async with self._spans.while_programs_run():
            await all_of(*runs)

        def apply_results(_: Session) -> list[r.Record]:
            outcome = hook_outcomes.outcome(context.turn, occasion)
            consequences = then(outcome)
            return [
                *(r.Interjected(context.id, "notice", text) for text in outcome.notices),
                *hook_outcomes.tell_the_model(
                    context.turn, outcome.context if event != "SessionStart" else ""
                ),
                r.HookResultsApplied(context.id, occasion, outcome.stopped),
                *consequences,
            ]

        await context.decide(apply_results)
        return True

    def _common(self, event: str) -> dict[str, Any]:
        session = self.context.session
        turn = self.context.turn
        return {
            "hook_event_name": event,
            "session_id": session.state.id,
            "turn_id": int(turn.id.rpartition("-")[2]),
            "cwd": session.state.folder,
            "workspace_root": session.state.folder,
            "transcript_path": str(session.files.transcript),
            "events_path": str(session.files.trace),
            "backend": turn.settings.backend,
            "model": turn.settings.model,
            "approval_policy": turn.settings.approval_policy,
            "source": turn.options.source,
        }

    async def _run(self, hook: Hook, operation: str, payload: dict[str, Any]) -> None:
        context = self.context
        service = self.context.service
        parent = self._chosen.environment
        policy, usual = await self._confinement.for_integration(
            hook.handler.command, self._chosen.granted(hook.key), context.workspace.readable()
        )
        parent = {**service.keys.as_variables(), **parent} if hook.handler.env_vars else parent
        given = {name: parent[name] for name in hook.handler.env_vars if name in parent} | hook.handler.env
        service.redactor.learn_by_name(given)
        harness_variables = {
            f"SMALL_HARNESS_{name.upper().removesuffix('_NAME')}": str(payload[name])
            for name in ("hook_event_name", "session_id", "turn_id", "transcript_path", "events_path")
        }
        environment = (
            {name: usual[name] for name in _USUAL_VARIABLES if name in usual} | given | harness_variables
        )
        stdin = msgspec.json.encode(payload | {"operation_id": operation}) + b"\n"
        argv = ("/bin/sh", "-c", hook.handler.command)
        seconds = min(hook.handler.seconds, LONGEST_TIMEOUT_SECONDS)
        runner = self._runners.setdefault(hook.key, Runner(service.children, policy))
        try:
            async with self._limit:
                done = await runner.run(Run(argv, payload["cwd"], environment, seconds, stdin, separate=True))
        except RunnerLost as lost:
            done = Finished(str(lost), 127)
        answer = hook_outcomes.interpret(hook.event, done)
        state = OperationState.SUCCEEDED if done.exit_code in (0, 2) else OperationState.FAILED
        with trio.CancelScope(shield=True):
            await context.session.record(
                r.OperationEnded(
                    context.id,
                    operation,
                    state,
                    msgspec.json.encode(answer).decode(),
                    (),
                    runner.left_running,
                )
            )
