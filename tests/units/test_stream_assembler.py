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


arguments = st.dictionaries(st.text(max_size=4), st.text(max_size=9) | st.integers(-9, 9), max_size=3)


@given(
    st.lists(arguments, min_size=1, max_size=3),
    st.integers(1, 9),
    st.integers(9, 99),
    st.booleans(),
    st.booleans(),
)
def test_calls_are_the_same_however_a_server_splits_and_labels_them(wanted, piece, cut, has_index, has_id):
    events = []
    for n, each in enumerate(wanted):
        text, index = json.dumps(each, ensure_ascii=False), {"index": n} if has_index else {}
        events.append(part(f"tool{n}", "", **index, **({"id": f"id{n}"} if has_id else {})))
        events += [part(None, text[at : at + piece], **index) for at in range(0, len(text), piece)]
    calls = assemble([*events, delta("stop")], cut)[1].calls
    assert [(call.name, call.arguments) for call in calls] == [
        (f"tool{n}", each) for n, each in enumerate(wanted)
    ]
    assert len({call.id for call in calls}) == len(calls)


@pytest.mark.parametrize("wrapping", ["{}", " ```json\n{}\n```", "<tool_call>{}</tool_call>"])
@pytest.mark.parametrize("key", ["arguments", "parameters"])
def test_a_call_written_as_text_is_a_call_and_is_never_shown(wrapping, key):
    text = wrapping.format(json.dumps({"name": "grep", key: {"pattern": "a"}}, indent=1))
    shown, reply, _ = assemble(
        [*(delta(content=each) for each in text), delta("stop")], cut=9, tools=("grep",)
    )
    assert (shown, reply.text, reply.calls[0].name, reply.calls[0].arguments) == (
        "",
        "",
        "grep",
        {"pattern": "a"},
    )


@pytest.mark.parametrize(
    "text", ['{"name": "orchard"}', '{"name": "grep"} is how.', "```python\n", '{"na me": 1}']
)
def test_other_text_that_begins_alike_stays_text(text):
    reply = assemble([delta(content=text), delta("stop")], tools=("grep",))[1]
    assert (reply.text, reply.calls) == (text, ())


def test_a_listed_model_is_priced_with_its_cached_tokens_cheaper():
    def cost(cached):
        counts = {
            "prompt_tokens": 1000,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        usage = assemble([delta("stop"), {"usage": counts}], backend="openai", model="gpt-4o-mini")[2]
        assert usage.cached_tokens == cached
        return usage.cost_usd

    assert 0 < cost(900) < cost(0) < 0.01
