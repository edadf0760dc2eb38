"""A reply as each API streams it, and the worker's side of a request without any process."""

import json

from msgspec.structs import replace

from protocol.backends import BACKENDS, Endpoint
from protocol.jobs import Ask
from tests.support.model import Answer, call, delta, says
from worker.provider.assembler import Assembler
from worker.provider.wires import wire_for

BACKEND_OF = {
    "chat": "openai",
    "responses": "openai",
    "messages": "anthropic",
    "gemini": "gemini",
    "ollama": "ollama",
}


def chat(text="", calls=(), signature=None):
    thought = [delta(reasoning="Ponder.", reasoning_details=[{"type": "sealed", "data": signature}])]
    made = [call(name, index, **arguments) for index, (name, arguments) in enumerate(calls)]
    return says(*(thought if signature else ()), text, *made)


def item(stage="done", **fields):
    return {"type": f"response.output_item.{stage}", "item": fields}


def output_text(words):
    return {"type": "response.output_text.delta", "delta": words}


def responds(*events, ending="completed", **response):
    usage = {"input_tokens": 70, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 64}}
    return Answer([*events, {"type": f"response.{ending}", "response": {"usage": usage, **response}}])


def responses(text="", calls=(), signature=None):
    thought = [item(type="reasoning", id="rs_1", summary=[], encrypted_content=signature)]
    made = [
        item(type="function_call", call_id=f"call_{index}", name=name, arguments=json.dumps(arguments))
        for index, (name, arguments) in enumerate(calls)
    ]
    return responds(*(thought if signature else ()), output_text(text), *made)


def claude(*blocks, stop="end_turn", **usage):
    """Each block is its start, then its deltas."""
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 70, "output_tokens": 1, **usage}}}
    ]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": part} if isinstance(part, dict) else part
            for part in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}}
    return Answer([*events, ending, {"type": "message_stop"}])


def claude_text(words):
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": words}


def messages(text="", calls=(), signature=None):
    thought = (
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "Ponder."},
        {"type": "signature_delta", "signature": signature},
    )
    made = [
        (
            {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for index, (name, arguments) in enumerate(calls)
    ]
    return claude(*([thought] if signature else ()), claude_text(text), *made)


def candidate(*parts, finish="STOP", **usage):
    counts = {"promptTokenCount": 70, "candidatesTokenCount": 7, **usage}
    return {
        "candidates": [{"content": {"parts": list(parts)}, "finishReason": finish}],
        "usageMetadata": counts,
    }


def gemini(text="", calls=(), signature=None):
    made = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    parts = [{"text": text}, *made]
    if signature:
        (made or parts)[0]["thoughtSignature"] = signature
    return Answer([candidate(*parts)])


def ollama(text="", calls=(), signature=None, reason="stop", prompt_tokens=70):
    made = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    said = {"message": {"content": text, "thinking": "Ponder." if signature else "", "tool_calls": made}}
    ending = {"done": True, "done_reason": reason, "prompt_eval_count": prompt_tokens, "eval_count": 7}
    return Answer([json.dumps(line).encode() + b"\n" for line in (said, ending)])


SPEAKERS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini, "ollama": ollama}


def order(backend="openrouter", model="unlisted", api=None, url="http://host/v1", **fields):
    ask = Ask(
        endpoint=Endpoint(BACKENDS[backend], url), model=model, input_estimate=10, id_prefix="made", **fields
    )
    return replace(ask, model_settings=replace(ask.model_settings, api=api)) if api else ask


def request_of(ask):
    url, body = wire_for(ask.endpoint, ask.api).request(ask)
    return url, json.loads(json.dumps(body))


def body_of(ask):
    return request_of(ask)[1]


def assembler(ask):
    return Assembler(ask, wire_for(ask.endpoint, ask.api))


def as_bytes(events, newline="\n"):
    events = events.events if isinstance(events, Answer) else events
    return b"".join(
        event
        if isinstance(event, bytes)
        else f"data: {json.dumps(event, ensure_ascii=False)}{newline * 2}".encode()
        for event in events
    )


def assemble(events, cut=1 << 20, newline="\n", **fields):
    """The text that was shown meanwhile, the reply, and its usage."""
    stream, reader = as_bytes(events, newline), assembler(order(**fields))
    shown = "".join(reader.feed(stream[at : at + cut]).text for at in range(0, len(stream), cut))
    return shown, reader.finish(), reader.usage()
