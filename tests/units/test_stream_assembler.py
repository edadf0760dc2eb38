import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.backends import BACKENDS, Endpoint
from protocol.jobs import Ask
from tests.support.model import delta
from worker.provider.assembler import Assembler


def assemble(events, cut=1 << 20, newline="\n", backend="openrouter", model="unlisted", tools=()):
    stream = "".join(
        f"data: {json.dumps(event, ensure_ascii=False)}{newline * 2}" for event in events
    ).encode()
    assembler = Assembler(
        Ask(Endpoint(BACKENDS[backend], "http://host"), model, "", [], tools, 10, id_prefix="made")
    )
    shown = "".join(assembler.feed(stream[at : at + cut]).text for at in range(0, len(stream), cut))
    return shown, *assembler.finish()


@given(st.lists(st.text(), max_size=8), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
def test_text_is_the_same_however_the_bytes_are_cut(parts, cut, newline):
    parts = [*parts, "\u2028\x85"]
    shown, reply, _ = assemble([*(delta(content=part) for part in parts), delta("stop")], cut, newline)
    assert shown == reply.text == "".join(parts)


def part(name=None, arguments=None, **identity):
    return delta(tool_calls=[{**identity, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    ("events", "ids"),
    [
        (
            [
                part("a", "{", index=0, id="x"),
                part("b", '{"n":2}', index=1, id="y"),
                part(None, '"n":1}', index=0),
            ],
            ["x", "y"],
        ),
        ([part("a", '{"n":'), part(None, "1}"), part("b", '{"n":2}')], ["made_0", "made_1"]),
        ([part("a", '{"n":1}', index=0, id="x"), part("b", {"n": 2}, index=0, id="y")], ["x", "y"]),
        ([part("a", '{"n":1}', index=0, id="x"), part("b", '{"n":2}', index=1, id="x")], ["x", "made_1"]),
        (
            [
                part("a", "{", index=0, id="x"),
                part("a", '"n":1}', index=0, id="x"),
                part("b", '{"n":2}', index=1),
            ],
            ["x", "made_1"],
        ),
    ],
    ids=["interleaved", "no id or index", "every index 0", "one id twice", "name repeated"],
)
def test_two_calls_are_told_apart(events, ids):
    _, reply, _ = assemble([*events, delta("stop")])
    assert [(call.id, call.name, call.arguments) for call in reply.calls] == [
        (ids[0], "a", {"n": 1}),
        (ids[1], "b", {"n": 2}),
    ]


def test_usage_and_cost_are_taken_from_a_chunk_with_no_choices():
    reported = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2, "cost": 0.25}}
    _, _, usage = assemble([delta(content=None), {"choices": [{"finish_reason": "stop"}]}, reported])
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd, usage.estimated) == (9, 2, 0.25, False)
