"""Calls that a model writes as text, in each family's syntax."""

import json

import pytest

from tests.support.model import delta
from tests.support.streams import assemble
from worker.provider.errors import ProviderError

ARGUMENTS = '{"pattern": "a b"}'
CALL = f'{{"name": "grep", "arguments": {ARGUMENTS}}}'
QWEN = "<function=grep>\n<parameter=pattern>\na b\n</parameter>\n</function>"
SYNTAXES = {
    "bare": CALL,
    "fenced": f" ```json\n{CALL}\n```",
    "parameters": CALL.replace("arguments", "parameters"),
    "as OpenAI's": json.dumps({"tool_calls": [{"function": {"name": "grep", "arguments": ARGUMENTS}}]}),
    "Hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "Qwen Coder": f"<tool_call>\n{QWEN}\n</tool_call>",
    "Qwen Coder, unwrapped": QWEN,
    "GLM": "<tool_call>grep\n<arg_key>pattern</arg_key>\n<arg_value>a b</arg_value>\n</tool_call>",
    "Llama": f"<|python_tag|>{CALL}",
    "Llama, named": f"<function=grep>{ARGUMENTS}</function>",
    "Llama, Python": '[grep(pattern="a b")]',
    "Gemma": '```tool_code\nprint(default_api.grep(pattern="a b"))\n```',
    "Mistral": f"[TOOL_CALLS] [{CALL}]",
    "Mistral, named": f"[TOOL_CALLS]grep[ARGS]{ARGUMENTS}",
    "DeepSeek V3": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>grep\n"
    f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": f"<｜tool▁call▁begin｜>grep<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
    "DeepSeek V3.2": '<｜DSML｜function_calls><｜DSML｜invoke name="grep">'
    '<｜DSML｜parameter name="pattern" string="true">a b</｜DSML｜parameter></｜DSML｜invoke>',
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.grep:0<|tool_call_argument_begin|>"
    f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "MiniMax": '<minimax:tool_call>\n<invoke name="grep">\n'
    '<parameter name="pattern">a b</parameter>\n</invoke>',
    "gpt-oss": f"<|channel|>commentary to=functions.grep <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    "Gemma 4": '<|tool_call>call:grep{pattern:<|"|>a b<|"|>}<tool_call|>',
    "FunctionGemma": "<start_function_call>call:grep{pattern:<escape>a b<escape>}<end_function_call>",
    "Cohere": f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "grep", "parameters": {ARGUMENTS}}}]'
    "<|END_ACTION|>",
    "LongCat": "<longcat_tool_call>grep\n<longcat_arg_key>pattern</longcat_arg_key>\n"
    "<longcat_arg_value>a b</longcat_arg_value>\n</longcat_tool_call>",
    "MiniCPM": '<function name="grep"><param name="pattern">a b</param></function>',
    "MiniCPM, escaped": '<function name="grep"><param name="pattern"><![CDATA[a b]]></param></function>',
    "Phi": f"functools[{CALL}]",
}


def read(text, tools=("grep", "file_edit")):
    return assemble([*(delta(content=letter) for letter in text), delta("stop")], tools=tools)[:2]


@pytest.mark.parametrize("family", SYNTAXES)
def test_a_call_written_as_text_is_a_call(family):
    reply = read(SYNTAXES[family])[1]
    assert (reply.text, [(call.name, call.arguments) for call in reply.calls]) == (
        "",
        [("grep", {"pattern": "a b"})],
    )


@pytest.mark.parametrize("family", ["bare", "fenced", "Hermes", "Mistral", "MiniMax"])
def test_it_is_never_shown(family):
    assert read(SYNTAXES[family])[0] == ""


def test_several_may_follow_a_sentence():
    reply = read(f"Let me look.\n{SYNTAXES['Hermes']}\n{SYNTAXES['Qwen Coder']}")[1]
    assert (reply.text, len({call.id for call in reply.calls})) == ("Let me look.", 2)


def test_a_value_between_tags_has_the_type_that_the_tool_wants():
    edits = [{"old_text": "1", "new_text": "2"}]
    arguments = f"<parameter=path>12</parameter><parameter=edits>{json.dumps(edits)}</parameter>"
    text = f"<function=file_edit>{arguments}</function>"
    assert read(text)[1].calls[0].arguments == {"path": "12", "edits": edits}


def test_gemmas_notation_may_nest_and_its_strings_may_hold_anything():
    arguments = '{edits:[{old_text:"a:{",new_text:""}],dry_run:true,depth:-1.5}'.replace('"', '<|"|>')
    assert read(f"<|tool_call>call:file_edit{arguments}<tool_call|>")[1].calls[0].arguments == {
        "edits": [{"old_text": "a:{", "new_text": ""}],
        "dry_run": True,
        "depth": -1.5,
    }


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "orchard"}',
        '{"name": "grep"} is how.',
        "```python\n",
        '{"na me": 1}',
        f"Qwen writes this:\n```\n{SYNTAXES['Hermes']}\n```",
        "Put grep inside `<tool_call>` tags, as in `<tool_call>grep</tool_call>`.",
        "The parser looks for a <tool_call> tag.",
        "grep(1) is the manual page.",
        "The parser looks for a <tool_call> tag, and grep finds it in two files.",
        f"A call looks like this:\n```json\n{CALL}\n```",
        f"```json\n{CALL}\n```\nThat is the format of a call.",
        f"For example, {CALL} searches the files.",
        'Llama uses a Python syntax:\n[grep(pattern="a b")]',
        f"Ein Aufruf:\n> ```xml\n> <tool_call>{CALL}</tool_call>\n> ```",
        f"Ein Aufruf: `{CALL}`",
        f"I added the test:\n```python\ndef test():\n    assert read('{CALL}')\n```",
        'It is declared as {"name": "grep", "parameters": {"type": "object"}}.',
        'The log has {"name": "weather", "arguments": {"city": "Oslo"}}',
    ],
)
def test_text_that_only_speaks_of_calls_stays_text(text):
    reply = read(text)[1]
    assert (reply.text, reply.calls) == (text, ())


NOT_RUN = {
    "broken": '<tool_call>{"name": "grep", "arguments": {"pattern": </tool_call>',
    "bare and broken": CALL[:-1],
    "with a made-up result": f"{SYNTAXES['Hermes']}\nThat found three files.",
    "fenced, after a sentence": f"I will search now:\n```json\n{CALL}\n```",
    "fenced, before a sentence": f"```json\n{CALL}\n```\nThis finds it.",
    "fenced, between sentences": f"Ich suche.\n```json\n{CALL}\n```\nGleich mehr.",
    "fenced with its tags": f"I will search.\n```xml\n{SYNTAXES['Hermes']}\n```",
    "on the same line": f"Searching: {CALL}",
    "with a type": f'Here is the call:\n{{"type": "function", {CALL[1:]}',
    "with its name last": f'Searching: {{"arguments": {ARGUMENTS}, "name": "grep"}}',
    "Python": 'I will search.\n[grep(pattern="a b")]',
    "Python, fenced": 'Searching.\n```python\ngrep(pattern="a b")\n```',
    "Gemma without its tokens": "call:grep{pattern:a b}",
    "announced beside the word example": f"The example fails. Let me search: {CALL}",
}


@pytest.mark.parametrize("text", NOT_RUN.values(), ids=NOT_RUN)
def test_one_that_cannot_be_run_is_no_answer(text):
    with pytest.raises(ProviderError, match="wrote a tool call as text") as caught:
        read(text)
    assert "Make it as a real call" in caught.value.failure.feedback


@pytest.mark.parametrize(
    "thought", ["<|channel|>analysis<|message|>Hm.", "<|channel|>commentary<|message|>Hm."]
)
def test_a_call_may_follow_another_channel(thought):
    reply = read(f"{thought}<|end|><|start|>assistant{SYNTAXES['gpt-oss']}")[1]
    assert (reply.reasoning, reply.text, len(reply.calls)) == ("Hm.", "", 1)


def test_a_closing_tag_in_an_argument_ends_no_reasoning():
    text = SYNTAXES["Hermes"].replace("a b", "a</think>b")
    assert read(text)[1].calls[0].arguments == {"pattern": "a</think>b"}
