"""From a server's words to a reason and a remedy."""

import json

import pytest

from protocol.added_tools import AddedTool
from protocol.models import ModelInfo
from protocol.settings import ModelSettings
from tests.support.model import Answer, call, delta, ending
from tests.support.streams import (
    assemble,
    candidate,
    claude,
    claude_text,
    item,
    ollama,
    order,
    output_text,
    responds,
)
from worker.provider import errors

MCP_PREFIX = tuple(AddedTool(f"mcp__shed__{name}", "shed", name, "", {}) for name in ("stock", "stock_all"))
DONE = b"data: [DONE]\n\n"


def refusal(message, status=400, **headers):
    ask = order(tools=("grep",), added_tools=MCP_PREFIX)
    body = message if isinstance(message, dict | list) else {"error": {"message": message}}
    return errors.refused(ask.endpoint, status, body, headers, ask).failure


def failure_of(events, **fields):
    with pytest.raises(errors.ProviderError) as caught:
        assemble(events, **fields)
    return caught.value.failure


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("This model's maximum context length is 8192 tokens.", 8192),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("Your input exceeds the context window of this model.", None),
        ("Input is too long for requested model.", None),
        ("The input token count (9) exceeds the maximum number of tokens allowed (1048576).", 1_048_576),
        ("This model's maximum prompt length is 131072 but the request contains more.", 131_072),
        ("Please reduce the length of the messages or completion.", None),
        ("The input (9 tokens) is longer than the model's context length (32768 tokens).", 32_768),
        ("the request exceeds the available context size", None),
        ("Context size has been exceeded.", None),
        ("the input length exceeds the context length", None),
        ("The number of tokens to keep is greater than the context length", None),
        ("the model is loaded with context length of only 4096 tokens", 4096),
        ("Your request exceeded model token limit: 262144", 262_144),
        ("invalid params, context window exceeds limit", None),
        ("Prompt contains 9 tokens, too large for model with 32768 maximum context length", None),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", None),
        ("Range of input length should be [1, 129024]", None),
        ("Prompt exceeds max length", None),
    ],
)
def test_too_long_is_known_in_every_servers_words(words, window):
    failure = refusal(words)
    assert (failure.fault, failure.limit) == ("overflow", window)


@pytest.mark.parametrize(
    ("status", "words", "fault"),
    [
        (429, "Too many tokens, please wait before trying again.", "rate_limit"),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", "overflow"),
        (529, "Overloaded", "rate_limit"),
        (429, "insufficient_quota", None),
        (400, "This model does not support image input.", "no_images"),
        (404, "No endpoints found that support image input", "no_images"),
        (400, "image_url is only supported by certain models.", "no_images"),
        (400, "Could not process image", "bad_image"),
        (400, "You uploaded an unsupported image.", "bad_image"),
        (400, "This model does not support image format gif", "bad_image"),
        (400, "Animated GIF images are not supported.", "bad_image"),
        (400, "This model does not support image/webp", "bad_image"),
        (503, "The vision service is unavailable", None),
        (400, "image exceeds 5 MB maximum", "bad_image"),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "signature"),
        (400, "The encrypted content could not be verified.", "signature"),
        (403, "The request signature we calculated does not match", None),
        (400, "Function tools are not supported here. Please use /v1/responses instead.", "needs_responses"),
        (400, "max_tokens: 32000 > 8192, which is the maximum allowed", "max_tokens"),
    ],
)
def test_each_refusal_gets_its_own_remedy(status, words, fault):
    assert refusal(words, status).fault == fault


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'mcp__shed__stock_all': bad keyword",
        "tools.2.custom.input_schema: JSON schema is invalid",
        "GenerateContentRequest.tools[0].function_declarations[2].parameters: missing field",
    ],
)
def test_a_refused_schema_is_traced_to_its_tool(words):
    assert refusal(words).tool == "mcp__shed__stock_all"


def test_the_name_of_a_model_is_not_taken_for_a_complaint_about_an_image():
    ask = order(model="llama-vision")
    assert errors.refused(ask.endpoint, 400, "llama-vision is not loaded", ask=ask).failure.fault is None


@pytest.mark.parametrize(
    ("body", "headers", "seconds"),
    [
        ("Please try again in 6.5s.", {}, 6.5),
        ("Please try again in 1m2.5s. Need more?", {}, 62.5),
        ("Please try again in 350ms.", {}, 0.35),
        ("Please retry after 20 seconds.", {}, 20),
        ([{"error": {"message": "Quota.", "details": [{"retryDelay": "34s"}]}}], {}, 34),
        ("Please try again in 6s.", {"retry-after": "9"}, 9),
        ("Slow down.", {"retry-after-ms": "1500"}, 1.5),
        ("Slow down.", {}, None),
    ],
)
def test_the_delay_is_read_from_the_headers_or_the_body(body, headers, seconds):
    assert refusal(body, 429, **headers).retry_after == pytest.approx(seconds)


def test_the_upstream_message_that_a_gateway_nests_is_shown_and_acted_on():
    raw = json.dumps({"type": "error", "error": {"message": "prompt is too long"}})
    failure = refusal({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}})
    assert (failure.reason, failure.fault) == ("http://host/v1 answered 400: prompt is too long.", "overflow")


@pytest.mark.parametrize(
    "body",
    [
        b'{"error": {"message": "No such model", "code": 404}}',
        b'{\n  "error": "No such model"\n}\n',
        b'{"object": "error", "message": "No such model"}',
        b'{"code": 500, "msg": "No such model", "success": false}',
        b"No such model",
    ],
)
def test_an_error_with_the_status_200_is_shown(body):
    assert "No such model" in failure_of([body]).reason


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("body", "words", "fault", "is_retried"),
    [
        (b'error: {"code": 400, "message": "Context size exceeded"}', "400: Context size", "overflow", False),
        (b'event: error\ndata: {"type": "invalid_request_error", "message": "No"}', "400: No", None, False),
        (b'event: error\ndata: {"error": {"type": "overloaded_error"}}', "529", "rate_limit", True),
        (b"event: error\ndata: Upstream closed", "Upstream closed", None, True),
        (b'data: {"type": "permission_error", "message": "Suspended"}', "403: Suspended", None, False),
        (
            b'{"choices": null, "base_resp": {"status_code": 1008, "status_msg": "Pay"}}',
            "402: Pay",
            None,
            False,
        ),
        (
            b'data: {"base_resp": {"status_code": 1002, "status_msg": "Wait"}}',
            "429: Wait",
            "rate_limit",
            True,
        ),
    ],
)
def test_an_error_in_a_stream_keeps_its_reason_and_its_kind(api, body, words, fault, is_retried):
    failure = failure_of([body + b"\n\n", DONE], api=api)
    assert words in failure.reason
    assert (failure.fault, failure.transient) == (fault, is_retried)


def test_minimaxs_code_for_success_is_no_error():
    assert assemble([delta("stop", content="a") | {"base_resp": {"status_code": 0}}])[1].text == "a"


@pytest.mark.parametrize(
    ("api", "events", "words", "is_retried"),
    [
        ("chat", [delta("content_filter", content="a")], "content filter", False),
        ("chat", [delta("error", content="a")], "reason 'error'", True),
        ("chat", [delta("insufficient_system_resource", content="a")], "insufficient_system_resource", True),
        ("chat", [delta(content="a"), DONE], "no finish reason", True),
        (
            "chat",
            [delta("function_call_filter: MALFORMED_FUNCTION_CALL")],
            "rejected the model's tool call",
            True,
        ),
        ("chat", [delta("tool_calls", content="I will look.")], "but sent none", True),
        ("messages", claude(claude_text("I will look."), stop="tool_use"), "but sent none", True),
        ("responses", responds(output_text("a"), item("added", type="function_call")), "but sent none", True),
        ("chat", [delta("stop", reasoning="Hm.")], "only reasoning", True),
        ("chat", [delta("stop", content="<think>Hm.")], "only reasoning", True),
        (
            "responses",
            responds(ending="incomplete", incomplete_details={"reason": "content_filter"}),
            "filter",
            False,
        ),
        ("responses", responds(output_text("a"), status="cancelled"), "is cancelled", True),
        ("responses", responds(), "empty reply", True),
        ("messages", claude(claude_text("a"), stop="refusal"), "content filter", False),
        ("messages", claude(claude_text("a"), stop="pause_turn"), "pause_turn", True),
        ("messages", claude(claude_text("a"), stop=None), "no finish reason", True),
        (
            "messages",
            [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}],
            "529: Busy",
            True,
        ),
        (
            "gemini",
            [candidate({"text": "a"}, finish="RECITATION")],
            "filter stopped the reply (RECITATION)",
            False,
        ),
        ("gemini", [{"promptFeedback": {"blockReason": "SAFETY"}}], "(SAFETY)", False),
        ("gemini", [candidate(finish="MALFORMED_FUNCTION_CALL")], "rejected the model's tool call", True),
        ("gemini", [candidate({"text": "a"}, finish=None)], "ended before the reply did", True),
        ("ollama", ollama(), "empty reply", True),
        (
            "ollama",
            [b'{"error": "error parsing tool call: raw=x"}\n'],
            "rejected the model's tool call",
            True,
        ),
        ("messages", [delta("stop", content="a"), DONE], '{"unlisted":{"api":"chat"}}', False),
    ],
)
def test_what_is_no_answer_fails_with_its_true_reason(api, events, words, is_retried):
    failure = failure_of(events, api=api, tools=("grep",))
    assert words in failure.reason
    assert (failure.transient or failure.fault == "bad_reply") == is_retried


def test_a_missing_finish_reason_is_accepted_after_calls_or_on_the_users_word():
    assert assemble([call("grep"), DONE])[1].calls
    settings = ModelSettings(sends_finish_reason=False)
    assert assemble([delta(content="a"), DONE], model_settings=settings)[1].text == "a"


def test_a_server_that_always_claims_a_call_is_believed_less_on_the_users_word():
    settings = ModelSettings(sends_finish_reason=False)
    assert (
        assemble([delta("tool_calls", content="a")], model_settings=settings, tools=("grep",))[1].text == "a"
    )


def test_a_reply_that_ran_into_the_window_leads_to_compaction_and_a_long_one_does_not():
    fields = {"api": "ollama", "info": ModelInfo(window=4096)}
    assert failure_of(ollama("And", reason="length", prompt_tokens=4089), **fields).fault == "overflow"
    assert assemble(Answer([delta(content="And"), *ending("length")]), info=fields["info"])[1].cut_off
