"""Requests to a model outside any turn."""

import secrets
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from protocol.backends import Endpoint
from protocol.conversation import Prompt, Usage, total_usage
from protocol.errors import Code, Refusal
from protocol.jobs import Ask, Describe, Described, TrialJob, Tried
from protocol.models import ModelInfo
from protocol.settings import Settings
from supervisor.agent.model import prompts
from supervisor.agent.model.model_request import Request
from supervisor.agent.model.retries import MOST_CHANGES
from supervisor.agent.model.worker_orders import ask_order, describe_order
from supervisor.base.wording import one_line
from supervisor.config.hidden_paths import probe_policy
from supervisor.service import Service

IDLE_SECONDS = 30
ROOM_TO_THINK = 4096
"""A reply limit that a model which reasons first does not use up before it answers."""

Answer = TypeVar("Answer")
Recorder = Callable[[str, Usage], Awaitable[None]]


class Trial:
    """A series of requests to one model, with their total usage. Make one with `begin`."""

    def __init__(
        self, service: Service, endpoint: Endpoint, settings: Settings, record: Recorder | None
    ) -> None:
        self._service = service
        self._endpoint = endpoint
        self._record = record
        self.conversation = secrets.token_hex(16)
        self.settings = settings
        self.known = service.known_model(settings)
        self.used = Usage(cost_usd=0)

    @classmethod
    async def begin(
        cls,
        service: Service,
        settings: Settings,
        record: Recorder | None = None,
        endpoint: Endpoint | None = None,
    ) -> "Trial":
        """Finds out what the model can do and, if the settings name none, which model it is."""
        endpoint = await service.keys.renewed(endpoint or service.keys.endpoint_for(settings))
        described = await _ask_a_worker(service, describe_order(endpoint, settings), Described)
        if not described.info.name:
            raise Refusal(Code.PROVIDER_FAILED, described.problem or "The server has no model.")
        settings = replace(settings, model_override=described.info.name)
        service.known_model(settings).describe(describe_order(endpoint, settings), described.info)
        return cls(service, endpoint, settings, record)

    @property
    def info(self) -> ModelInfo:
        return self.known.info

    async def ask(self, request: Request, max_tokens: int = ROOM_TO_THINK) -> Tried:
        for _ in range(MOST_CHANGES):
            order = ask_order(self.known, self._endpoint, self.settings, request, self.conversation)
            limit = min(max_tokens, order.max_tokens or max_tokens)
            order = replace(order, model_settings=replace(order.model_settings, max_tokens=limit))
            order = replace(order, idle_seconds=min(order.idle_seconds, IDLE_SECONDS))
            tried = await _ask_a_worker(self._service, order, Tried)
            self.used = total_usage((self.used, tried.usage))
            if self._record and tried.usage.input_tokens:
                await self._record(self.settings.model, tried.usage)
            if not (tried.failure and self.known.learn(tried.failure, order)):
                break
        return tried

    async def require_a_tool_call(self) -> None:
        """A model that only talks would pass a simpler trial, and then fail at its first task."""
        request = Request("probe", prompts.TRIAL, [Prompt("Read notes.txt")], ("file_read",))
        for _ in range(2):
            tried = await self.ask(request)
            if tried.failure and tried.failure.fault != "bad_reply":
                raise Refusal(Code.PROVIDER_FAILED, tried.failure.reason)
            if any(call.name == "file_read" and call.arguments.get("path") for call in tried.reply.calls):
                return
        said = tried.problem or f"It said: {one_line(tried.reply.text, 200) or 'nothing'}"
        raise Refusal(
            Code.PROVIDER_FAILED,
            f"{self.settings.model} made no tool call in two tries, so it could not work on code. "
            f"Choose a model that has tools. A local server may need a chat template with them. {said}",
        )


async def _ask_a_worker(service: Service, order: Ask | Describe, kind: type[Answer]) -> Answer:
    policy = probe_policy(service.home, (await service.sandbox()).level)
    answer = await service.workers.run_job(TrialJob(policy, order))
    if not isinstance(answer, kind):
        raise Refusal(Code.PROVIDER_FAILED, "The worker gave no usable answer. Try again.")
    return service.redactor.struct(answer)
