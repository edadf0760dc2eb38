"""From the bytes of a chat-completions stream to one reply. It does no I/O."""

import dataclasses
from typing import Any

import msgspec

from protocol.backends import BACKENDS, Endpoint
from protocol.conversation import Reply, Tokens, ToolCall, Usage, estimated_usage
from protocol.frames import MIB
from protocol.jobs import Piece
from worker.provider.errors import ProviderError, refused

REPLY_LIMIT = 8 * MIB


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    thinking: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    cost: float | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: dict[str, Any] | str | None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


@dataclasses.dataclass
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = dataclasses.field(default_factory=list)


class Assembler:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._unfinished_line = b""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._echo_reasoning = False
        self._calls: list[_Call] = []
        self._usage: _Usage | None = None
        self._finish_reason: str | None = None
        self.done = False
        self.size = 0
        """Characters of real output. Keep-alive comments do not count as progress."""

    def feed(self, data: bytes) -> Piece:
        """What this data adds to the visible reply."""
        texts, thoughts = len(self._text), len(self._reasoning)
        # Only a newline ends a line: text may hold U+2028, which `splitlines` on a string would split at.
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._event(line[5:].strip())
        if self.size + len(self._unfinished_line) > REPLY_LIMIT:
            raise ProviderError(
                f"The reply is over the limit of {REPLY_LIMIT // MIB} MiB. Ask for less at once."
            )
        return Piece("".join(self._text[texts:]), "".join(self._reasoning[thoughts:]))

    def _event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = True
        if self.done or not data:
            return
        try:
            chunk = _decode_chunk(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ProviderError(f"The server sent a malformed event ({error}).", transient=True) from None
        if chunk.error:
            code = chunk.error.get("code") if isinstance(chunk.error, dict) else None
            raise refused(self._endpoint, code if isinstance(code, int) else 500, chunk.error)
        self._usage = chunk.usage or self._usage
        for choice in (chunk.choices or [])[:1]:
            self._finish_reason = choice.finish_reason or self._finish_reason
            self._delta(choice.delta or _Delta())

    def _delta(self, delta: _Delta) -> None:
        self._keep(self._text, delta.content)
        self._keep(self._reasoning, delta.reasoning_content or delta.reasoning or delta.thinking)
        self._echo_reasoning |= bool(delta.reasoning_content)
        for part in delta.tool_calls or []:
            function = part.function or _Function()
            call = self._call_for(part, function)
            call.id, call.name = call.id or part.id or "", call.name or function.name or ""
            whole = isinstance(function.arguments, dict)
            self._keep(
                call.arguments,
                msgspec.json.encode(function.arguments).decode() if whole else function.arguments,
            )

    def _keep(self, parts: list[str], part: object) -> None:
        if part and isinstance(part, str):
            parts.append(part)
            self.size += len(part)

    def _call_for(self, part: _CallDelta, function: _Function) -> _Call:
        """Servers leave out the index, the id or both, and some give every call the index 0."""
        last = next((call for call in reversed(self._calls) if call.index == part.index), None)
        if last and part.id and last.id:
            continues = part.id == last.id or not function.name
        else:
            continues = bool(last) and (part.index is not None or not function.name)
        if last is None or not continues:
            last = _Call(part.index)
            self._calls.append(last)
            self.size += 1
        return last

    def finish(self, input_estimate: int, id_prefix: str) -> tuple[Reply, Usage]:
        if not self._finish_reason and not (self.done and self.size):
            raise ProviderError("The stream ended before the reply did.", transient=True)
        calls: dict[str, ToolCall] = {}
        for position, call in enumerate(self._calls):
            call_id = call.id if call.id and call.id not in calls else f"{id_prefix}_{position}"
            calls[call_id] = _tool_call(call_id, call.name or "unnamed", "".join(call.arguments))
        reply = Reply(
            "".join(self._text),
            "".join(self._reasoning),
            tuple(calls.values()),
            cut_off=self._finish_reason in ("length", "content_filter", "error"),
            echo_reasoning=self._echo_reasoning,
        )
        return reply, self._usage_of(reply, input_estimate)

    def _usage_of(self, reply: Reply, input_estimate: int) -> Usage:
        if self._usage and self._usage.prompt_tokens:
            usage = Usage(self._usage.prompt_tokens, self._usage.completion_tokens or 0, self._usage.cost)
        else:
            arguments = "".join(part for call in self._calls for part in call.arguments)
            usage = estimated_usage(input_estimate, reply.text + reply.reasoning + arguments)
        free = usage.cost_usd is None and BACKENDS[self._endpoint.backend].local
        return msgspec.structs.replace(usage, cost_usd=0.0) if free else usage


def _tool_call(call_id: str, name: str, arguments: str) -> ToolCall:
    try:
        return ToolCall(call_id, name, msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any]))
    except (msgspec.DecodeError, RecursionError) as error:
        return ToolCall(
            call_id, name, problem=f"The arguments are not a whole JSON object ({error}). Nothing ran."
        )
