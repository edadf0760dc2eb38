"""Where each API takes the JSON Schema of a reply."""

import functools

import pytest

from protocol.backends import BACKENDS, Endpoint
from protocol.jobs import Ask
from supervisor.base.reply_schemas import TEXT, object_of
from worker.provider.wires import wire_for

SCHEMA = object_of(verdict=TEXT)


def body(backend, model):
    ask = Ask(endpoint=Endpoint(BACKENDS[backend], "http://unused.invalid"), model=model, reply_schema=SCHEMA)
    return wire_for(ask.endpoint, ask.api).request(ask).body


@pytest.mark.parametrize(
    ("backend", "model", "place"),
    [
        ("openai", "gpt-4o", "response_format.json_schema.schema"),
        ("openai", "gpt-5", "text.format.schema"),
        ("anthropic", "claude-sonnet-4-5", "output_config.format.schema"),
        ("gemini", "gemini-2.5-pro", "generationConfig.responseJsonSchema"),
        ("ollama", "qwen3", "format"),
    ],
)
def test_an_api_that_takes_a_schema_gets_it(backend, model, place):
    assert functools.reduce(dict.get, place.split("."), body(backend, model)) == SCHEMA


@pytest.mark.parametrize(
    ("backend", "model"), [("deepseek", "deepseek-chat"), ("anthropic", "claude-sonnet-4-20250514")]
)
def test_one_that_is_not_known_to_take_it_does_not(backend, model):
    assert "verdict" not in str(body(backend, model))
