"""What each wire sends. No process or server is needed to see it."""

import itertools
import json
import re

import pytest
from msgspec.structs import replace

from protocol.added_tools import AddedTool
from protocol.conversation import Image, Prompt, Reasoning, Reply, Text, ToolCall, ToolResult
from protocol.models import ModelInfo
from protocol.settings import ModelSettings
from protocol.tools import TOOLS
from supervisor.mcp.tool_schemas import repaired
from tests.support.streams import (
    BACKEND_OF,
    SPEAKERS,
    assemble,
    body_of,
    candidate,
    claude,
    claude_text,
    item,
    order,
    output_text,
    request_of,
    responds,
)

PICTURE = Image("image/png", "cGVhcg==")


def step(*ids, image=None):
    calls = [ToolCall(name, "grep", {"pattern": "a"}) for name in ids]
    return [Reply.of(calls=calls), *(ToolResult(name, "found", image) for name in ids)]


@pytest.mark.parametrize(
    ("backend", "model", "url", "expected"),
    [
        ("openai", "gpt-4o-mini", "http://h/v1", "http://h/v1/chat/completions"),
        ("openai", "o3-mini", "http://h/v1", "http://h/v1/chat/completions"),
        ("openai", "gpt-5", "http://h/v1", "http://h/v1/responses"),
        ("openai", "gpt-6.1-sol", "http://h/v1", "http://h/v1/responses"),
        ("azure", "gpt-35-turbo", "http://h/v1", "http://h/v1/chat/completions"),
        ("compatible", "gpt-5.5", "https://api.openai.com/v1", "https://api.openai.com/v1/responses"),
        ("opencode", "claude-sonnet-5", "http://h/v1", "http://h/v1/messages"),
        ("anthropic", "m", "http://h", "http://h/v1/messages"),
        ("anthropic", "m", "http://h/v1", "http://h/v1/messages"),
        ("gemini", "models/m", "http://h", "http://h/v1beta/models/m:streamGenerateContent?alt=sse"),
        (
            "gemini",
            "a?b/c",
            "http://h/v1beta",
            "http://h/v1beta/models/a%3Fb%2Fc:streamGenerateContent?alt=sse",
        ),
        ("ollama", "m", "http://h:1", "http://h:1/api/chat"),
        ("ollama", "m", "http://h:1/v1", "http://h:1/api/chat"),
    ],
)
def test_each_model_is_asked_on_its_own_api(backend, model, url, expected):
    assert request_of(order(backend, model, url=url))[0] == expected


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini"])
def test_a_signature_goes_back_on_its_own_wire_and_on_no_other(api):
    reply = assemble(SPEAKERS[api]("Looking.", [("grep", {})], "sealed-1"), api=api)[1]
    history = [Prompt("Go."), reply, ToolResult(reply.calls[0].id, "found")]
    carriers = {
        other for other in SPEAKERS if "sealed-1" in json.dumps(body_of(order(api=other, messages=history)))
    }
    # Google's chat endpoint takes the same signatures as its own API.
    assert carriers == ({"gemini", "chat"} if api == "gemini" else {api})


@pytest.mark.parametrize("api", SPEAKERS)
def test_a_longer_history_leaves_the_start_as_it_was(api):
    def sent(history):
        body = body_of(order("mistral", api=api, messages=history))
        listed = json.dumps(body.get("messages") or body.get("input") or body["contents"])
        return listed.replace(', "cache_control": {"type": "ephemeral"}', "")

    history = [Prompt("Go."), *step("own", "functions.grep:0")]
    assert sent([*history, *step("own")]).startswith(sent(history).removesuffix("]"))


@pytest.mark.parametrize(("backend", "model"), [("mistral", "m"), ("llamacpp", "Devstral-Small-2")])
def test_mistrals_template_gets_short_ids_and_a_reply_after_results(backend, model):
    history = [Prompt("Go."), *step("call_12345678901", "abcdefghi"), *step("abcdefghi"), Prompt("Stop.")]
    sent = body_of(order(backend, model, messages=history))["messages"]
    ids = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    assert len({name for name in ids if re.fullmatch("[A-Za-z0-9]{9}", name)}) == 3
    assert [message["tool_call_id"] for message in sent if message["role"] == "tool"] == ids
    assert ("tool", "user") not in itertools.pairwise(message["role"] for message in sent)


def test_deepseek_gets_reasoning_on_replies_that_other_models_wrote():
    sent = body_of(order("deepseek", messages=[Prompt("Go."), *step("a"), Reply.of("Done.")]))["messages"]
    assert [message["reasoning_content"] for message in sent if message["role"] == "assistant"] == ["", ""]


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("chat", ()),
        ("responses", ()),
        ("messages", ()),
        ("gemini", ("generationConfig",)),
        ("ollama", ("options",)),
    ],
)
def test_options_go_where_the_api_wants_them(api, path):
    settings = ModelSettings(options={"temperature": 0.25}, max_tokens=99)
    place = body_of(order(BACKEND_OF[api], api=api, model_settings=settings))
    for key in path:
        place = place[key]
    assert place["temperature"] == 0.25
    assert 99 in place.values()


def test_a_null_option_removes_a_field_that_a_server_refuses():
    assert "stream_options" not in body_of(
        order(model_settings=ModelSettings(options={"stream_options": None}))
    )


def test_each_phase_goes_back_as_a_message_of_its_own():
    events = [
        *(item("added", type="message", phase="commentary"), output_text("Looking.")),
        *(item("added", type="message", phase="final_answer"), output_text("Pears.")),
    ]
    shown, reply, _ = assemble(responds(*events), api="responses")
    assert shown == reply.text == "Looking.\n\nPears."
    sent = body_of(order(api="responses", messages=[reply]))["input"]
    assert [message["phase"] for message in sent] == ["commentary", "final_answer"]


def test_anthropic_gets_breakpoints_after_the_system_prompt_and_the_last_two_requests():
    history = [Prompt("Go."), *step("a"), *step("b", "c"), Prompt("Hurry."), *step("d")]
    body = body_of(order("anthropic", system="Be brief.", messages=history))
    marked = [
        block for message in body["messages"] for block in message["content"] if "cache_control" in block
    ]
    assert [block.get("text") or block["tool_use_id"] for block in marked] == ["Hurry.", "d"]
    assert "cache_control" in body["system"][0]
    assert [message["role"] for message in body["messages"]] == ["user", "assistant"] * 3 + ["user"]


def test_anthropic_gets_an_image_inside_its_result_and_no_blank_text():
    history = [
        Prompt("", (PICTURE,)),
        Reply((Text("\n"), ToolCall("a", "grep"))),
        ToolResult("a", "{}", PICTURE),
    ]
    sent = body_of(order("anthropic", messages=history))["messages"]
    assert [[block["type"] for block in message["content"]] for message in sent] == [
        ["image"],
        ["tool_use"],
        ["tool_result"],
    ]
    assert sent[2]["content"][0]["content"][1]["source"]["data"] == PICTURE.data


def test_thinking_and_redacted_thinking_go_back_in_their_order():
    hidden = {"type": "thinking", "thinking": ""}, {"type": "signature_delta", "signature": "s1"}
    answer = claude(hidden, ({"type": "redacted_thinking", "data": "s2"},), claude_text("Pears."))
    sent = body_of(order("anthropic", messages=[assemble(answer, api="messages")[1]]))["messages"]
    assert sent[0]["content"] == [
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "redacted_thinking", "data": "s2"},
        {"type": "text", "text": "Pears."},
    ]


def test_anthropics_input_includes_its_cache_and_each_part_has_its_price():
    answer = claude(claude_text("a"), cache_read_input_tokens=10_000, cache_creation_input_tokens=1000)
    usage = assemble(answer, backend="anthropic", model="claude-sonnet-4-5")[2]
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (11_070, 10_000, 1000)
    assert usage.cost_usd == pytest.approx((70 * 3 + 10_000 * 0.3 + 1000 * 3.75 + 7 * 15) / 1e6)


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "info", "effort", "thinking", "level"),
    [
        ("claude-opus-5", ModelInfo(), "default", None, None),
        ("us.anthropic.claude-sonnet-4-6", ModelInfo(), "xhigh", ADAPTIVE, "high"),
        ("m", ModelInfo(thinking="adaptive", efforts=("low", "xhigh")), "xhigh", ADAPTIVE, "xhigh"),
        ("m", ModelInfo(thinking="adaptive", efforts=("low", "high")), "none", ADAPTIVE, "low"),
        ("m", ModelInfo(thinking="adaptive", efforts=("none", "low")), "none", {"type": "disabled"}, None),
        ("claude-haiku-4-5-20251001", ModelInfo(), "low", {"type": "enabled", "budget_tokens": 4096}, None),
        (
            "claude-sonnet-4-20250514",
            ModelInfo(max_tokens=8000),
            "max",
            {"type": "enabled", "budget_tokens": 6000},
            None,
        ),
    ],
)
def test_effort_is_put_as_each_claude_takes_it(model, info, effort, thinking, level):
    body = body_of(order("anthropic", model, info=info, effort=effort, messages=[Prompt("Go.")]))
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, level)


def test_a_thinking_budget_is_not_switched_on_in_the_middle_of_another_models_work():
    signed = Reply((Reasoning("Hm.", {"thinking": "s"}), ToolCall("a", "grep")))
    assert "thinking" not in body_of(order("anthropic", effort="low", messages=[Prompt("Go."), *step("a")]))
    own = [Prompt("Go."), signed, ToolResult("a", ""), *step("b")]
    assert "thinking" in body_of(order("anthropic", effort="low", messages=own))


@pytest.mark.parametrize(
    ("model", "signatures"),
    [("gemini-3-pro", ["skip_thought_signature_validator", None]), ("gemini-2.5-pro", [None, None])],
)
def test_gemini_is_told_not_to_look_for_the_signature_of_a_call_that_it_did_not_make(model, signatures):
    sent = body_of(order("gemini", model, messages=[Prompt("Go."), *step("a", "b")]))["contents"]
    assert [part.get("thoughtSignature") for part in sent[1]["parts"]] == signatures
    assert [part["functionResponse"]["name"] for part in sent[2]["parts"]] == ["grep", "grep"]


def test_geminis_thinking_is_shown_apart_and_counted():
    events = [candidate({"text": "Hm.", "thought": True}, {"text": "Pears."}, thoughtsTokenCount=200)]
    _, reply, usage = assemble(events, api="gemini")
    assert (reply.reasoning, reply.text, usage.output_tokens, usage.reasoning_tokens) == (
        "Hm.",
        "Pears.",
        207,
        200,
    )


def declared(*names, schema=None):
    served = [AddedTool("mcp__s__t", "s", "t", "", repaired(schema))] if schema else []
    return body_of(order("gemini", tools=names, added_tools=tuple(served)))["tools"][0][
        "functionDeclarations"
    ]


def test_all_our_tools_fit_geminis_subset():
    schemas = [tool["parameters"] for tool in declared(*TOOLS)]
    assert not re.search(r'"(default|additionalProperties|const|\$ref)":|"null"|\[\]', json.dumps(schemas))


def test_an_mcp_schema_is_put_in_geminis_subset_if_that_can_say_it():
    properties = {"kind": {"const": "pear"}, "size": {"type": ["integer", "null"], "enum": [1, 2]}}
    (tool,) = declared("grep", schema={"properties": properties, "required": ["kind", "gone"]})[1:]
    assert tool["parameters"] == {
        "type": "object",
        "properties": {
            "kind": {"type": "string", "enum": ["pear"]},
            "size": {"type": "integer", "description": "One of [1,2].", "nullable": True},
        },
        "required": ["kind"],
    }
    assert "parametersJsonSchema" in declared("grep", schema={"properties": {"any": {"type": "object"}}})[1]


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("given", "properties", "required"),
    [
        ({}, {}, None),
        ({"properties": {"a": {"type": "array"}}}, {"a": {"type": "array", "items": {}}}, None),
        (
            {"properties": {"a": {"type": "array", "items": [TEXT]}}},
            {"a": {"type": "array", "items": {}}},
            None,
        ),
        ({"properties": {"a": TEXT | {"required": True}, "b": True}}, {"a": TEXT, "b": {}}, None),
        ({"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": TEXT}}, {"a": TEXT}, None),
        ({"properties": {"a": {"$ref": "#/properties/a"}}}, {"a": {}}, None),
        ({"properties": {"$ref": TEXT, "items": TEXT}}, {"$ref": TEXT, "items": TEXT}, None),
        (
            {
                "anyOf": [
                    {"properties": {"a": {"const": 1}, "b": TEXT}, "required": ["a", "b"]},
                    {"properties": {"a": {"const": 2}}, "required": ["a"]},
                ]
            },
            {"a": {"anyOf": [{"const": 1}, {"const": 2}]}, "b": TEXT},
            ["a"],
        ),
        ({"allOf": [{"properties": {"a": TEXT}, "required": ["a"]}, {}]}, {"a": TEXT}, ["a"]),
    ],
)
def test_a_loose_schema_is_repaired(given, properties, required):
    schema = repaired(given)
    assert schema.pop("required", None) == required
    assert schema == {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("backend", "model", "is_sent"),
    [
        ("opencode", "deepseek-v4-pro", True),
        ("opencode-go", "kimi-k2.5", True),
        ("openrouter", "deepseek/deepseek-v4-flash", True),
        ("azure", "DeepSeek-V4-Pro", True),
        ("groq", "moonshotai/kimi-k2-instruct", False),
        ("opencode", "glm-5", False),
    ],
)
def test_a_model_that_needs_its_reasoning_back_gets_it_through_any_gateway(backend, model, is_sent):
    said = body_of(order(backend, model, messages=[Prompt("Hi."), Reply.of("Hello.", "Hm.")]))["messages"][2]
    assert said.get("reasoning_content") == ("Hm." if is_sent else None)


@pytest.mark.parametrize(
    ("model", "own", "expected"),
    [
        ("gemini-3-pro-preview", None, "skip_thought_signature_validator"),
        ("google/gemini-flash-latest", None, "skip_thought_signature_validator"),
        ("gemini-3-pro-preview", "sealed", "sealed"),
        ("gemini-2.5-pro", None, None),
    ],
)
def test_gemini_on_chat_gets_a_placeholder_for_a_call_that_it_did_not_sign(model, own, expected):
    def signature(value):
        return {"google": {"thought_signature": value}} if value else {}

    reply = Reply.of(calls=[ToolCall("a", "grep", signature=signature(own)), ToolCall("b", "grep")])
    calls = body_of(order("compatible", model, messages=[Prompt("Hi."), reply]))["messages"][2]["tool_calls"]
    assert [call.get("extra_content", {}) for call in calls] == [signature(expected), {}]


@pytest.mark.parametrize(
    ("api", "field"), [("chat", "max_tokens"), ("responses", "max_output_tokens"), ("messages", "max_tokens")]
)
@pytest.mark.parametrize(
    ("estimate", "limit"), [(10, 32_000), (2000, 28_512), (20_000, 8192), (30_000, 2768)]
)
def test_the_reply_limit_leaves_room_for_the_input(api, field, estimate, limit):
    ask = order("llamacpp", api=api, info=ModelInfo(window=32_768, max_tokens=32_000))
    assert body_of(replace(ask, input_estimate=estimate))[field] == limit
