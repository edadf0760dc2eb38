"""A turn as the lines of `opencode run --format json`, for the scripts that read those."""

import time
from typing import Any

from protocol.states import ATTEMPT_MOVES, OPERATION_MOVES, TurnState
from protocol.views import Action, AttemptView, OperationView, Remark, Speech, TurnView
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
            self._line(
                "error", error={"name": turn.state, "message": turn.reason, "data": {"message": turn.reason}}
            )
        return turn

    def _step(self, step: Speech | Action | Remark) -> None:
        if isinstance(step, Speech) and step.state not in ATTEMPT_MOVES:
            self._done.add(step.id)
            self._finish_step()
            self._unfinished = step
            self._has_called = False
            self._part("step_start", f"{step.id}-start", type="step-start")
            times = self._times_of(step.id)
            if step.reasoning and self._shows_reasoning:
                self._part(
                    "reasoning", f"{step.id}-reasoning", type="reasoning", text=step.reasoning, time=times
                )
            if step.text and step.state == "complete":
                self._part("text", step.id, type="text", text=step.text, time=times)
        elif isinstance(step, Action) and step.state not in OPERATION_MOVES and not step.within:
            self._done.add(step.id)
            self._has_called = True
            error = step.error
            output = step.result.get("output") or step.result.get("content") or ""
            outcome = (
                {"status": "error", "error": error} if error else {"status": "completed", "output": output}
            )
            # Version 1 has the exit code in the metadata, and version 2 one level further in.
            ending = {"exit": step.result["exitCode"]} if "exitCode" in step.result else {}
            metadata = step.result | ending | {"metadata": ending}
            state = outcome | {
                "input": step.input,
                "title": step.summary,
                "metadata": metadata,
                "time": self._times_of(step.id),
            }
            self._part(
                "tool_use", step.id, type="tool", tool=step.tool, callID=step.id, partID=step.id, state=state
            )

    def _times_of(self, name: str) -> dict[str, int]:
        parts: list[AttemptView | OperationView] = [*self.latest.attempts, *self.latest.operations]
        found = next((part for part in parts if part.id == name), None)
        start, end = (found.at, found.ended_at or found.at) if found else (time.time(),) * 2
        return {"start": round(start * 1000), "end": round(end * 1000)}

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
