"""What an MCP server sends. As in the service, the SDK checks each message before our code reads it."""

import pydantic
import trio
from hypothesis import example, reject
from hypothesis import strategies as st
from mcp import types

from protocol.added_tools import ServerPrompt
from supervisor.mcp import connection, forms, prompts, results, server_tools
from tests.limits.fuzzing import as_text, assert_can_be_stored, fuzz, near, texts

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PARTS = [
    {"type": "text", "text": "[1]"},
    {"type": "image", "data": PNG, "mimeType": "image/png"},
    {"type": "resource", "resource": {"uri": "a://b", "blob": "YQ==", "mimeType": "text/plain"}},
    {"type": "resource_link", "uri": "a://b", "name": "b", "description": "B."},
]
RESULTS = [{"content": [part], "structuredContent": {"result": [1]}, "isError": False} for part in PARTS]
SCHEMA = {
    "type": "object",
    "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"type": ["array"], "items": {"pattern": "^a$"}}},
    "required": ["a"],
    "anyOf": [
        {"properties": {"a": {"anyOf": [{}]}}, "required": ["a"]},
        {"properties": {"a": {"enum": [1]}}},
    ],
    "$defs": {"a": {"additionalProperties": {"$ref": "#/$defs/a"}}},
}
TOOL = {"name": "a", "description": "A.", "inputSchema": SCHEMA}
PROMPT = {"name": "a", "title": "A", "arguments": [{"name": "b", "required": True}, {"name": "c"}]}
FIELDS = [
    {"type": "string", "title": "A", "minLength": 1, "maxLength": 3, "default": "a"},
    {"type": "number", "minimum": 2, "maximum": 3},
    {"type": "boolean", "description": "A."},
    {"type": "string", "enum": ["a"], "enumNames": ["A"]},
    {"type": "array", "items": {"anyOf": [{"const": "a", "title": "A"}]}, "minItems": 1},
]


def form(field):
    return {
        "message": "A?",
        "requestedSchema": {"type": "object", "properties": {"a": field}, "required": ["a"]},
    }


def through_the_sdk(kind, message):
    try:
        return connection._plain(kind.model_validate_json(as_text(message)))
    except pydantic.ValidationError:
        reject()


@fuzz(near(*RESULTS))
def test_a_result(sent):
    def save(name, content):
        assert "/" not in name
        return name

    answer = through_the_sdk(types.CallToolResult, sent)
    outcome = results.as_an_outcome(answer, save)
    assert_can_be_stored(outcome.data)
    assert outcome.failed == answer["isError"]


@fuzz(near(TOOL))
def test_a_tool_gets_a_name_and_a_schema_that_providers_accept(sent):
    record = server_tools.as_a_record({"s": server_tools.Listing([through_the_sdk(types.Tool, sent)])})
    assert_can_be_stored(record)
    for tool in record.tools:
        assert tool.name.isascii()
        assert len(tool.name) <= server_tools.NAME_CHARACTERS
        assert tool.parameters["type"] == "object"
        assert set(tool.parameters.get("required", ())) <= tool.parameters["properties"].keys()


@fuzz(near(PROMPT))
def test_a_prompt_gets_a_command_of_one_word(sent):
    record = server_tools.as_a_record({"s": server_tools.Listing([], [through_the_sdk(types.Prompt, sent)])})
    assert_can_be_stored(record)
    assert len(prompts.command_name("s", record.prompts[0].own_name).split()) == 1


@fuzz(texts("' \" \\ #"), texts("' \" \\ #"))
def test_a_prompts_quoted_argument_arrives_whole_and_its_last_as_typed(first, second):
    prompt = ServerPrompt("s", "p", "", ("a", "b"), ())
    quotable = first.replace('"', "")
    last = f"<{second}>"
    assert prompts.arguments_in(f'"{quotable}" {last}', prompt) == {"a": quotable, "b": last}
    assert prompts.arguments_in(first, prompt).keys() <= {"a", "b"}


@example(form({"default": {}}), "Skip")
@example(form({"type": "array", "items": {"enum": [1]}}), "1")
@example(form({"type": "number", "minimum": 10**400}), "1")
@fuzz(
    near(*map(form, FIELDS)),
    st.sampled_from(["a", "1", "2.5", "Yes", "Skip", "a,a", "", "nan", "9" * 400, None]),
)
def test_a_form_gets_an_answer_that_can_be_sent(sent, typed):
    async def ask(text, options):
        assert_can_be_stored((text, options), tuple[str, list[str]])
        return typed

    answer = trio.run(forms.fill_in, "s", through_the_sdk(types.ElicitRequestFormParams, sent), ask)
    assert types.ElicitResult.model_validate(answer).model_dump_json()
