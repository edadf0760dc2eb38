"""The twelve events: when each is due, what its hooks are told, and what comes of their answer.

An event is due by the turn's state, and stays due until its results are applied. So a crash skips none.
"""

import functools
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.history import history
from protocol.session import Operation, Turn
from protocol.states import OperationState, TurnState
from protocol.tools.outcome import error_result
from protocol.tools.task import Task
from supervisor.agent.hooks import hook_outcomes
from supervisor.agent.hooks.hook_outcomes import Outcome
from supervisor.agent.hooks.runner import Hooks
from supervisor.base import tool_calls, wording
from supervisor.sessions import titles
from supervisor.sessions.spending import timing, usages

_RAN = (OperationState.SUCCEEDED, OperationState.FAILED)


class Events:
    def __init__(self, hooks: Hooks) -> None:
        self.hooks = hooks
        self._context = hooks.context

    @property
    def _turn(self) -> Turn:
        return self._context.turn

    @property
    def _is_a_subagent(self) -> bool:
        """The events of a session and of a prompt are the parent's. A subagent has those of its calls."""
        return bool(self._context.session.state.origin.task)

    def _as_notices(self, outcome: Outcome) -> list[r.Record]:
        reasons = filter(None, (outcome.blocked, outcome.stopped))
        return [r.Interjected(self._turn.id, "notice", f"A hook said: {reason}") for reason in reasons]

    # The turn

    async def begin(self) -> None:
        name = self._turn.id
        if self._is_a_subagent:
            return

        def rejected(reason: str | None) -> list[r.Record]:
            failed = r.StopOrdered(name, TurnState.FAILED, f"A hook rejected the prompt: {reason}")
            return [r.PromptRewritten(name, ""), failed] if reason else []

        def started(outcome: Outcome) -> list[r.Record]:
            return rejected(outcome.blocked or outcome.stopped) or [r.HooksBegan(outcome.context)]

        def submitted(outcome: Outcome) -> list[r.Record]:
            given = outcome.updated_input
            prompt = given.get("prompt") if isinstance(given, dict) else given
            if not isinstance(prompt, str):
                return rejected(outcome.blocked or outcome.stopped)
            notice = r.Interjected(
                name, "notice", f"A hook rewrote the prompt: {wording.one_line(prompt, 400)}"
            )
            return (
                [r.PromptRewritten(name, prompt), notice] if prompt.strip() else rejected("It left it empty.")
            )

        if self._context.session.state.hook_context is None:
            await self.hooks.fire("SessionStart", "", dict, started)
        await self.hooks.fire("UserPromptSubmit", "", lambda: {"prompt": self._turn.task}, submitted)

    async def halt_if_asked(self) -> None:
        """Stops the turn if a hook asked for that. It runs before each request to the model."""
        turn = self._turn
        if turn.halt:
            await self._context.advance(
                r.StopOrdered(turn.id, TurnState.INTERRUPTED, f"Stopped by a hook: {turn.halt}")
            )
        if len(turn.replies()) >= turn.settings.max_steps:
            await self.finish()

    async def finish(self) -> None:
        turn = self._turn
        if self._is_a_subagent:
            return

        def fields() -> dict[str, Any]:
            took = timing(turn, self._context.session.state.last_activity)
            at_limit = not turn.is_finished
            seconds = {
                "ttftMs": took.first_token,
                "modelMs": took.model,
                "toolMs": took.tools,
                "approvalMs": took.approval,
                "totalMs": took.total,
            }
            metrics = {name: round(value * 1000) for name, value in seconds.items() if value is not None}
            used = usages([turn])
            return {
                "metrics": {"steps": took.steps, **metrics, "hitStepLimit": at_limit},
                "input_tokens": sum(usage.input_tokens for usage in used),
                "output_tokens": sum(usage.output_tokens for usage in used),
                "hit_step_limit": at_limit,
            }

        if turn.kind == "prompt":
            await self.hooks.fire("Stop", "", fields, self._as_notices)
        if turn.options.source == "one-shot" or turn.options.last:
            await self.hooks.fire(
                "SessionEnd", "", dict, lambda outcome: [*self._as_notices(outcome), r.HooksBegan(None)]
            )

    # Calls

    async def around_calls(self) -> bool:
        """Fires the hooks that are due for calls, and returns whether any ran.

        All of a reply's calls go to the hooks before the first of them runs.
        """
        if not self.hooks.chosen.hooks:
            return False
        calls = [
            operation
            for operation in self._turn.operations_by_call().values()
            if operation.kind == "tool" and operation.attempt
        ]
        for operation in calls:
            if operation.intended and operation.state in _RAN and await self._after(operation):
                return True
            if operation.state is OperationState.PROPOSED and await self._before(operation):
                return True
        return False

    def _call_fields(self, operation: Operation) -> dict[str, Any]:
        assert operation.call
        return {
            "tool_name": operation.call.name,
            "tool_use_id": operation.call.id,
            "tool_input": operation.call.arguments,
            "depth": int(self._turn.parent_of(operation) is not None) + self._is_a_subagent,
        }

    def _is_rewritten(self, operation: Operation) -> bool:
        """Tells whether a hook rewrote this call, or the call that it retries."""
        rewritten = (other for other in self._turn.operations.values() if other.rewritten)
        return any((other.attempt, other.call) == (operation.attempt, operation.call) for other in rewritten)

    def _refused(self, operation: Operation, outcome: Outcome) -> list[r.Record]:
        name = self._turn.id
        reason = outcome.stopped or outcome.blocked
        if reason is None:
            return []
        denied = r.OperationEnded(name, operation.id, OperationState.DENIED, error_result(reason))
        stop = r.StopOrdered(name, TurnState.INTERRUPTED, f"Stopped by a hook: {reason}")
        return [denied, stop] if outcome.stopped else [denied]

    async def _before(self, operation: Operation) -> bool:
        call = operation.call
        turn = self._turn
        assert call

        def judged(outcome: Outcome) -> list[r.Record]:
            given = outcome.updated_input
            arguments = given.get("tool_input", given) if isinstance(given, dict) else None
            if not isinstance(arguments, dict) or arguments == call.arguments:
                return self._refused(operation, outcome)
            # A new operation, so policy and approval see it afresh.
            again = replace(call, arguments=arguments, problem=None)
            now = self._turn
            told = f"Your {call.name} call's input was rewritten to {msgspec.json.encode(arguments).decode()}"
            return [
                tool_calls.proposed(
                    now.id,
                    now.next_operation_id(),
                    "tool",
                    operation.attempt,
                    again,
                    operation.id,
                    rewritten=True,
                ),
                r.OperationEnded(
                    now.id, operation.id, OperationState.CANCELLED, error_result("A hook rewrote it.")
                ),
                *hook_outcomes.tell_the_model(now, wording.one_line(told, hook_outcomes.TEXT_CHARACTERS)),
            ]

        async def fire(event: str, then: Any) -> bool:
            return await self.hooks.fire(
                event, operation.id, lambda: self._call_fields(operation), then, call.name
            )

        if (
            f"PreToolUse {operation.id}" not in turn.applied_hooks
            and not self._is_rewritten(operation)
            and await fire("PreToolUse", judged)
        ):
            return True
        return call.name == Task.name and await fire(
            "SubagentStart", lambda outcome: self._refused(operation, outcome)
        )

    async def permission(self, operation: Operation, diff: str, risk: str | None) -> bool:
        assert operation.call
        preview = None
        if diff or risk:
            preview = {"summary": titles.summary(operation), "diff": diff or None, "risk": risk}
        return await self.hooks.fire(
            "PermissionRequest",
            operation.id,
            lambda: self._call_fields(operation) | {"preview": preview},
            lambda outcome: self._refused(operation, outcome),
            operation.call.name,
        )

    def has_allowed(self, operation: Operation) -> bool:
        return hook_outcomes.outcome(self._turn, f"PermissionRequest {operation.id}").allowed

    async def _after(self, operation: Operation) -> bool:
        call = operation.call
        turn = self._turn
        assert call

        def fields() -> dict[str, Any]:
            is_rewritten = self._is_rewritten(operation)
            reply = turn.attempts[operation.attempt or ""].reply
            originals = reply.calls if reply and is_rewritten else ()
            first = [original.arguments for original in originals if original.id == call.id]
            result = {"tool_response": operation.result, "input_rewritten": is_rewritten}
            return (
                self._call_fields(operation) | result | ({"original_tool_input": first[0]} if first else {})
            )

        def withheld(outcome: Outcome) -> Sequence[r.Record]:
            if not outcome.blocked:
                return []
            return [r.ResultWithheld(turn.id, operation.id, error_result(outcome.blocked))]

        is_plan = call.name == "update_plan" and operation.state is OperationState.SUCCEEDED
        if is_plan and await self.hooks.fire(
            "PlanUpdated", operation.id, lambda: _plan_fields(call.id, operation), self._as_notices
        ):
            return True
        event = "SubagentStop" if call.name == Task.name else "PostToolUse"
        return await self.hooks.fire(event, operation.id, fields, withheld, call.name)

    # Compaction

    def _compaction_fields(self) -> dict[str, Any]:
        count = {"message_count": len(history(self._context.session.state))}
        return count | ({"phase": "agent", "depth": 0} if self._turn.replies() else {"phase": "turn"})

    async def may_compact(self) -> bool:
        steps = len(self._turn.replies())
        await self.hooks.fire("PreCompact", str(steps), self._compaction_fields, self._as_notices)
        outcome = hook_outcomes.outcome(self._turn, f"PreCompact {steps}")
        return not (outcome.blocked or (outcome.stopped and not steps))

    async def after_compaction(self) -> None:
        notices = [notice for notice in self._turn.interjections if notice.key == "compacted"]
        for notice in notices:
            told = {
                "notice": notice.text,
                "conversation_summary": self._context.session.state.compaction.summary,
            }
            fields = functools.partial(lambda told: self._compaction_fields() | told, told)
            await self.hooks.fire("PostCompact", str(notice.number), fields, self._as_notices)


def _plan_fields(call: str, operation: Operation) -> dict[str, Any]:
    steps = msgspec.json.decode(operation.result).get("steps", [])
    progress = {"done": sum(step["status"] == "done" for step in steps), "total": len(steps)}
    active = [step["step"] for step in steps if step["status"] == "in_progress"]
    fields = {"tool_use_id": call, "progress": progress, "plan": steps}
    if active:
        fields["active_step"] = active[0]
    return fields
