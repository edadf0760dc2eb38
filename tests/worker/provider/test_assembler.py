import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import delta
from tests.support.streams import assemble


@given(st.lists(st.text(), max_size=8), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
def test_text_is_the_same_however_the_bytes_are_cut(parts, cut, newline):
    parts = ["a", *parts, "\u2028\x85"]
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
    _, _, usage = assemble(
        [delta(content="a"), delta(content=None), {"choices": [{"finish_reason": "stop"}]}, reported]
    )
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
    for n, arguments in enumerate(wanted):
        text, index = json.dumps(arguments, ensure_ascii=False), {"index": n} if has_index else {}
        events.append(part(f"tool{n}", "", **index, **({"id": f"id{n}"} if has_id else {})))
        events += [part(None, text[at : at + piece], **index) for at in range(0, len(text), piece)]
    calls = assemble([*events, delta("stop")], cut)[1].calls
    assert [(call.name, call.arguments) for call in calls] == [
        (f"tool{n}", arguments) for n, arguments in enumerate(wanted)
    ]
    assert len({call.id for call in calls}) == len(calls)


def test_a_listed_model_is_priced_with_its_cached_tokens_cheaper():
    def cost(cached):
        counts = {
            "prompt_tokens": 1000,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        usage = assemble(
            [delta("stop", content="a"), {"usage": counts}], backend="openai", model="gpt-4o-mini"
        )[2]
        assert usage.cached_tokens == cached
        return usage.cost_usd

    assert 0 < cost(900) < cost(0) < 0.01


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (
            {
                "completion_tokens": 26,
                "total_tokens": 322,
                "completion_tokens_details": {"reasoning_tokens": 196},
            },
            (222, 196, 0),
        ),
        ({"completion_tokens": 26, "total_tokens": 322}, (222, 196, 0)),
        (
            {
                "completion_tokens": 26,
                "total_tokens": 126,
                "completion_tokens_details": {"reasoning_tokens": 6},
            },
            (26, 6, 0),
        ),
        ({"completion_tokens": "26", "total_tokens": None, "prompt_cache_hit_tokens": 64.0}, (26, 0, 64)),
        ({"completion_tokens": 26, "prompt_tokens_details": [], "cost": {"total": 1}}, (26, 0, 0)),
    ],
    ids=["xAI", "Gemini", "OpenAI", "numbers of other types", "fields of other shapes"],
)
def test_output_includes_reasoning_however_it_is_counted(counts, expected):
    usage = assemble([delta("stop", content="a"), {"usage": {"prompt_tokens": 100, **counts}}])[2]
    assert (usage.output_tokens, usage.reasoning_tokens, usage.cached_tokens) == expected


FINAL = "<|start|>assistant<|channel|>final<|message|>"


def test_content_may_be_a_list_with_reasoning_in_it():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Twelve twelves."}]}
    parts = [
        delta(content=[thought, {"type": "text", "text": "1"}, {"type": "reference"}]),
        delta("stop", content="44"),
    ]
    reply = assemble(parts)[1]
    assert (reply.reasoning, reply.text) == ("Twelve twelves.", "144")


@pytest.mark.parametrize(
    "odd",
    [
        {"reasoning": {"effort": "low"}},
        {"reasoning_details": "none"},
        {"tool_calls": {}},
        {"thinking": False},
        {"role": 1},
    ],
)
def test_a_field_of_an_odd_type_is_passed_over(odd):
    assert assemble([delta(content="Pears.", **odd), delta("stop")])[1].text == "Pears."


def test_a_server_that_ignores_stream_is_still_read():
    whole = {"choices": [{"message": {"content": "Pears."}, "finish_reason": "stop"}]}
    assert assemble([json.dumps(whole, indent=2).encode()])[1].text == "Pears."


@pytest.mark.parametrize("cut", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>Hm.</think>\n\nPears.", "Hm.", "Pears."),
        ("\n<thinking>Hm.</thinking>Pears.", "Hm.", "Pears."),
        ("[THINK]Hm.[/THINK]Pears.", "Hm.", "Pears."),
        ("<think>Hm.</think><think>Ah.</think>Pears.", "Hm.Ah.", "Pears."),
        ("<|channel>thought\nHm.<channel|>Pears.", "\nHm.", "Pears."),
        (f"<|channel|>analysis<|message|>Hm.<|end|>{FINAL}Pears.", "Hm.", "Pears."),
        ("<|channel|>final<|message|>Pears.", "", "Pears."),
        ("<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Pears.", "Hm.", "Pears."),
        ("Use <think>Hm.</think> tags.", "", "Use <think>Hm.</think> tags."),
        ("<b>Pears</b>", "", "<b>Pears</b>"),
        ("<", "", "<"),
    ],
)
def test_only_a_leading_think_block_is_reasoning(text, reasoning, answer, cut):
    parts = [delta(content=text[at : at + cut]) for at in range(0, len(text), cut)]
    shown, reply, _ = assemble([*parts, delta("stop")])
    assert (reply.reasoning, reply.text) == (reasoning, answer)
    assert answer.startswith(shown)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Hm.\n</think>\n\nPears.", "Pears."),
        ("A subject.</think>Pears.", "Pears."),
        ("A subject.\n</think>Pears.", "Pears."),
        ("A subject. </think> Pears.", "Pears."),
        ("Hm.<channel|>Pears.", "Pears."),
        (f"Hm.<|end|>{FINAL}Pears.<|return|>", "Pears."),
        ("End with </think> and go on.", "End with </think> and go on."),
        ('It splits at "</think>".', 'It splits at "</think>".'),
        ("```\n</think>\n```", "```\n</think>\n```"),
        ("End with `</think>`.", "End with `</think>`."),
    ],
)
def test_reasoning_that_the_template_opened_ends_at_its_closing_tag(text, answer):
    assert assemble([delta("stop", content=text)])[1].text == answer


@pytest.mark.parametrize(
    "wrapped",
    [lambda part: {"tool_calls": {"function": part}}, lambda part: {"function_call": part}],
    ids=["one object", "function_call"],
)
def test_a_call_that_comes_in_no_list_is_read(wrapped):
    parts = [{"name": "grep", "arguments": '{"pattern"'}, {"arguments": ': "a"}'}]
    reply = assemble([*(delta(**wrapped(part)) for part in parts), delta("function_call")])[1]
    assert [(made.name, made.arguments) for made in reply.calls] == [("grep", {"pattern": "a"})]
