"""A turn as the lines of `opencode run --format json`, for the scripts that read those."""

import time
from typing import Any

from protocol.states import ATTEMPT_MOVES, OPERATION_MOVES, TurnState
from protocol.views import Action, Remark, Speech, TurnView
from ui.cli.common import print_json
from ui.cli.progress import Progress


class Events(Progress):
    _unfinished: Speech | None = None
    _has_called = False

    def wait(self) -> TurnView:
        turn = super().wait()
        self.latest = turn
        self._finish_step()
        if turn.state is not TurnState.COMPLETED:
            self._line("error", error={"name": turn.state, "data": {"message": turn.reason}})
        return turn

    def _step(self, step: Speech | Action | Remark) -> None:
        if isinstance(step, Speech) and step.state not in ATTEMPT_MOVES:
            self._done.add(step.id)
            self._finish_step()
            self._unfinished = step
            self._has_called = False
            self._part("step_start", f"{step.id}-start", type="step-start")
            if step.text and step.state == "complete":
                self._part("text", step.id, type="text", text=step.text)
        elif isinstance(step, Action) and step.state not in OPERATION_MOVES and not step.within:
            self._done.add(step.id)
            self._has_called = True
            error = step.error
            output = step.result.get("output") or step.result.get("content") or ""
            outcome = (
                {"status": "error", "error": error} if error else {"status": "completed", "output": output}
            )
            state = outcome | {"input": step.input, "title": step.summary, "metadata": step.result}
            self._part("tool_use", step.id, type="tool", tool=step.tool, callID=step.id, state=state)

    def _finish_step(self) -> None:
        if step := self._unfinished:
            used = next(attempt.usage for attempt in self.latest.attempts if attempt.id == step.id)
            tokens = {
                "total": used.input_tokens + used.output_tokens,
                "input": used.input_tokens - used.cached_tokens - used.cache_write_tokens,
                "output": used.output_tokens - used.reasoning_tokens,
                "reasoning": used.reasoning_tokens,
                "cache": {"write": used.cache_write_tokens, "read": used.cached_tokens},
            }
            reason = "stop" if step.state == "complete" else "error"
            if self._has_called:
                reason = "tool-calls"
            self._part(
                "step_finish",
                f"{step.id}-finish",
                type="step-finish",
                reason=reason,
                tokens=tokens,
                cost=used.cost_usd or 0,
            )
            self._unfinished = None

    def _part(self, event: str, name: str, **fields: Any) -> None:
        message = self._unfinished.id if self._unfinished else self._turn
        self._line(event, part={"id": name, "sessionID": self._session, "messageID": message, **fields})

    def _line(self, event: str, **fields: Any) -> None:
        print_json(
            {"type": event, "timestamp": round(time.time() * 1000), "sessionID": self._session, **fields}
        )
