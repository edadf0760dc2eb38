"""From the bytes of a stream to one reply, or to the reason why there is none. It does no I/O."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol.bounded_json import decode_shallow
from protocol.conversation import Block, Reasoning, Reply, Text, ToolCall, Usage, estimate_tokens
from protocol.frames import MIB
from protocol.jobs import Ask, Piece
from worker.provider import errors, events, fields, outcomes, prices, think_tags, written_calls
from worker.provider.errors import ProviderError
from worker.provider.fields import Json
from worker.provider.wire import Wire

REPLY_LIMIT = 8 * MIB
CALL_LIMIT = 200
_MOST_TOKENS = 2**39


@dataclasses.dataclass
class _Draft:
    """A block that is still being streamed."""

    kind: type[Block]
    parts: list[str] = dataclasses.field(default_factory=list)
    signature: Json = dataclasses.field(default_factory=dict)
    phase: str | None = None
    position: int | None = None
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return "".join(self.parts)


class Assembler:
    def __init__(self, ask: Ask, wire: Wire) -> None:
        self._ask = ask
        self._framing = wire.framing()
        self._decode = wire.decoder()
        self._splitter = think_tags.Splitter()
        self._drafts: list[_Draft] = []
        self._phase: str | None = None
        self._unshown_text: list[str] = []
        self._unshown_reasoning: list[str] = []
        self._sources: dict[str, str] = {}
        self._opening = ""
        self._may_be_a_call = None if ask.tools else False
        self._counted = Usage()
        self._finished: events.Finished | None = None
        self._is_wrong_api = False
        self.has_begun = False
        """The server has accepted the request, so it will probably charge for it."""
        self.is_working = ask.info.reasons is not False and ask.effort != "none"
        """The model may be busy with output that it does not send as it goes."""
        self.done = False
        self.size = 0
        """Bytes of real output. Keep-alives do not count."""

    def feed(self, data: bytes) -> Piece:
        """Returns what this data adds to the visible reply."""
        self._take_all(self._framing.feed(data))
        if self.size + self._framing.pending > REPLY_LIMIT:
            raise ProviderError(
                f"The reply is over the limit of {REPLY_LIMIT // MIB} MiB. Ask for less at once."
            )
        reasoning = "".join(self._unshown_reasoning)
        self._unshown_reasoning.clear()
        if self._may_be_a_call is not False:
            return Piece("", reasoning)
        text = "".join(self._unshown_text)
        self._unshown_text.clear()
        return Piece(text, reasoning)

    def finish(self) -> Reply:
        self._take_all(self._framing.close())
        self._add_split(*self._splitter.close())
        if self._sources:
            listed = (f"\n- {title} {url}" for url, title in self._sources.items())
            self._add_split("", "\n\nSources:" + "".join(listed))
        if self._is_wrong_api and not self.has_begun:
            raise errors.wrong_api(self._ask)
        return outcomes.checked(self._ask, self._blocks(), self._finished, self.done, self._counted)

    def usage(self) -> Usage:
        """The server's own figures. What it did not get to report is estimated."""
        if not self.has_begun:
            return Usage()
        usage = self._counted
        written = estimate_tokens(sum(len(draft.text.encode()) for draft in self._drafts))
        if not usage.input_tokens:
            usage = Usage(self._ask.input_estimate, max(written, usage.output_tokens), estimated=True)
        elif self._finished is None and written > usage.output_tokens:
            usage = replace(usage, output_tokens=written, estimated=True)
        return usage if usage.cost_usd is not None else replace(usage, cost_usd=prices.cost(self._ask, usage))

    def _take_all(self, payloads: Iterable[bytes]) -> None:
        for payload in payloads:
            if self.done:
                return
            for event in self._events_in(payload):
                self._take(event)

    def _events_in(self, payload: bytes) -> list[events.Event]:
        if payload == b"[DONE]":
            return [events.Done()]
        try:
            data = decode_shallow(payload, object)
        except msgspec.DecodeError as error:
            if self._finished:
                return []
            raise errors.malformed(self._ask, payload, error, has_begun=self.has_begun) from None
        chunk = fields.mapping(data[0] if isinstance(data, list) and data else data)
        if error_body := errors.in_base_resp(chunk):
            return [events.Failed(error_body)]
        if found := list(self._decode(chunk)):
            return found
        self._is_wrong_api |= bool(chunk.get("choices")) and self._ask.api != "chat"
        return [events.Failed(chunk)] if errors.is_bare_error(chunk) else []

    def _take(self, event: events.Event) -> None:
        match event:
            case events.Failed():
                raise errors.refused_in_stream(self._ask, event.error)
            case events.Done():
                self.done = True
                return
            case events.TextDelta():
                self._add_text(event)
            case events.ReasoningDelta():
                self._add_reasoning(self._count_bytes(event.text))
            case events.ReasoningSigned():
                self._sign_reasoning(event.signature)
            case events.CallDelta():
                self._add_to_call(event)
            case events.Cited() if event.url and self._ask.searches:
                self._sources[self._count_bytes(event.url)] = self._count_bytes(event.title)
            case events.Working():
                self.is_working = True
            case events.Progress():
                self.size += event.size
                self.is_working = False
            case events.Counted() if event.usage.input_tokens or event.usage.output_tokens:
                if max(event.usage.input_tokens, event.usage.output_tokens) < _MOST_TOKENS:
                    self._counted = event.usage
            case events.Finished():
                self._finished = event
        self.has_begun = True

    def _count_bytes(self, text: str) -> str:
        """Counts text towards the reply limit. All that is kept passes here, so memory is bounded too."""
        self.size += len(text.encode())
        return text

    def _add_text(self, delta: events.TextDelta) -> None:
        self._phase = delta.phase
        self._add_split(*self._splitter.feed(self._count_bytes(delta.text)))
        last = self._drafts[-1] if self._drafts else None
        if delta.signature and last and last.kind is Text:
            self._count_bytes(fields.as_json(delta.signature))
            last.signature = delta.signature

    def _add_split(self, reasoning: str, text: str) -> None:
        self._add_reasoning(reasoning)
        if not text:
            return
        last = self._drafts[-1] if self._drafts else None
        if not (last and last.kind is Text and last.phase == self._phase and not last.signature):
            if last and last.kind is Text and last.phase != self._phase:
                last.parts.append("\n\n")
                self._unshown_text.append("\n\n")
            last = _Draft(Text, phase=self._phase)
            self._drafts.append(last)
        last.parts.append(text)
        self._unshown_text.append(text)
        self.is_working = False
        if self._may_be_a_call is None:
            self._opening += "".join(text.split())
            self._may_be_a_call = written_calls.may_begin_a_call(self._opening)

    def _add_reasoning(self, text: str) -> None:
        if not text:
            return
        last = self._drafts[-1] if self._drafts else None
        if not (last and last.kind is Reasoning and not last.signature):
            last = _Draft(Reasoning)
            self._drafts.append(last)
        last.parts.append(text)
        self._unshown_reasoning.append(text)
        # What is shown may be only a summary, sent now and then.
        self.is_working = True

    def _sign_reasoning(self, signature: Json) -> None:
        """Hidden reasoning has no text, so its signature makes a block by itself."""
        self._count_bytes(fields.as_json(signature))
        unsigned = (
            draft for draft in reversed(self._drafts) if draft.kind is Reasoning and not draft.signature
        )
        if draft := next(unsigned, None):
            draft.signature = signature
        else:
            self._drafts.append(_Draft(Reasoning, signature=signature))

    def _add_to_call(self, delta: events.CallDelta) -> None:
        call = self._call_for(delta)
        call.id = call.id or self._count_bytes(delta.id)
        call.name = call.name or self._count_bytes(delta.name)
        call.parts.append(self._count_bytes(delta.arguments))
        if delta.signature:
            self._count_bytes(fields.as_json(delta.signature))
            call.signature |= delta.signature
        self.is_working = False

    def _call_for(self, delta: events.CallDelta) -> _Draft:
        """Finds or starts a delta's call. Servers omit the index, the id or both, or always send index 0."""
        calls = [draft for draft in self._drafts if draft.kind is ToolCall]
        last = next((call for call in reversed(calls) if call.position == delta.position), None)
        if last and delta.id and last.id:
            continues = delta.id == last.id or not delta.name
        else:
            continues = delta.position is not None or not delta.name
        if last and continues:
            return last
        if len(calls) == CALL_LIMIT:
            raise ProviderError(f"The reply is over the limit of {CALL_LIMIT} calls. Ask for less at once.")
        self.size += 1
        self._drafts.append(_Draft(ToolCall, position=delta.position))
        return self._drafts[-1]

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = []
        ids: set[str] = set()
        for draft in self._drafts:
            if draft.kind is Text:
                blocks.append(Text(draft.text, draft.phase, draft.signature))
            elif draft.kind is Reasoning:
                blocks.append(Reasoning(draft.text, draft.signature))
            else:
                made_up = (f"{self._ask.id_prefix}_{number}" for number in itertools.count(len(ids)))
                call_id = next(
                    name for name in itertools.chain([draft.id], made_up) if name and name not in ids
                )
                ids.add(call_id)
                blocks.append(_tool_call(call_id, draft))
        return blocks


def _tool_call(call_id: str, draft: _Draft) -> ToolCall:
    name = draft.name or "unnamed"
    try:
        arguments = decode_shallow(draft.text.strip() or "{}", dict[str, Any])
    except msgspec.DecodeError as error:
        problem = f"The arguments are not a whole JSON object ({error}). Nothing ran."
        return ToolCall(call_id, name, problem=problem, signature=draft.signature)
    return ToolCall(call_id, name, arguments, signature=draft.signature)
