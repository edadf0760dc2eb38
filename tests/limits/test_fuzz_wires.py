"""Each wire's stream, starting from a reply that is whole and valid."""

import base64
import json
import struct
import zlib

import pytest
from hypothesis import example
from hypothesis import strategies as st

from protocol.conversation import Reply, Usage
from tests.limits.fuzzing import as_text, assert_can_be_stored, fuzz, near, texts
from tests.support.streams import BACKEND_OF, SPEAKERS, assembler, body_of, order
from worker.provider.errors import ProviderError

WIRES = {api: (backend, api) for api, backend in BACKEND_OF.items()} | {
    "chatgpt": ("openai-codex", "responses"),
    "vertex": ("vertex", "messages"),
    "bedrock": ("bedrock", "messages"),
}


def events_of(wire, text="Looking.", pattern="a"):
    answer = SPEAKERS[WIRES[wire][1]](text, [("grep", {"pattern": pattern})], "sealed")
    parts = (
        event.decode().removeprefix("data:") if isinstance(event, bytes) else event for event in answer.events
    )
    return [json.loads(part) if isinstance(part, str) else part for part in parts if "[DONE]" not in part]


def amazons_frame(payload, headers=b"\x0d:message-type\x07\x00\x05event"):
    start = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = start + struct.pack(">I", zlib.crc32(start)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def framed(wire, event):
    text = as_text(event)
    if wire == "bedrock":
        return amazons_frame(json.dumps({"bytes": base64.b64encode(text.encode()).decode()}).encode())
    return (f"{text}\n" if wire == "ollama" else f"data: {text}\r\n\r\n").encode()


def read(wire, stream, size):
    """The reply with its usage, or None after a clear error."""
    backend, api = WIRES[wire]
    reader = assembler(order(backend, api=api, tools=("grep",)))
    try:
        for at in range(0, len(stream), size):
            reader.feed(stream[at : at + size])
        whole = reader.finish(), reader.usage()
    except ProviderError as error:
        failure = error.failure
    else:
        assert_can_be_stored(whole, tuple[Reply, Usage])
        return whole
    assert failure.reason
    assert_can_be_stored(failure)
    return None


@pytest.mark.parametrize("wire", WIRES)
@fuzz(texts('data: \\ " }'), st.integers(1, 99), share=3)
def test_a_reply_is_the_same_wherever_its_stream_is_cut(wire, text, size):
    stream = b"".join(framed(wire, event) for event in events_of(wire, f"A{text}.", text))
    reply, _ = read(wire, stream, size)
    assert reply.text == f"A{text}."
    assert [call.arguments for call in reply.calls] == [{"pattern": text}]


@pytest.mark.parametrize("wire", WIRES)
@fuzz(st.data(), share=2)
def test_a_damaged_reply_fails_clearly_or_can_be_sent_back(wire, data):
    stream = b"".join(framed(wire, event) for event in data.draw(near(events_of(wire))))
    if whole := read(wire, stream[: data.draw(st.sampled_from([None, None, -9, 99]))], 64):
        for api in SPEAKERS:
            assert body_of(order("openai", api=api, messages=[whole[0]]))


HEADERS = [
    b"\x0d:message-type",
    b"\x0f:exception-type",
    b"\x07\x00\x05event",
    b"\x06\x00\x01\xff",
    b"\0",
    b"\x63",
]


@example(HEADERS[0], b"", b"")
@example(HEADERS[0] * 2, b"", b"")
@example(b"", b"[" * 5000, b"")
@fuzz(
    st.lists(st.sampled_from(HEADERS), max_size=4).map(b"".join),
    st.sampled_from([b"", b"[]", b"\xff", b'{"bytes": "a"}', b'{"message": "\xff"}', b"[" * 5000]),
    st.binary(max_size=20),
)
def test_amazons_frames_without_a_reply_fail_clearly(headers, payload, noise):
    assert read("bedrock", amazons_frame(payload, headers) + noise, 64) is None
