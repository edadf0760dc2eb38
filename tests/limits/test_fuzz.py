"""Each parser of ours gives a result or its own error, whatever it is given.

Texts are made of the pieces that mean something to the parser, since random characters rarely get far.
"""

import contextlib
import json
from pathlib import Path

import httpx
import msgspec
from hypothesis import example
from hypothesis import strategies as st

from protocol.conversation import Reply, ToolCall, Usage
from protocol.errors import Refusal
from protocol.frames import FrameBuffer, encode
from protocol.paths import resolve
from protocol.sandbox import Finished
from protocol.settings import PermissionRule, Rules, Settings
from protocol.text import decode, with_lf
from protocol.tools import TOOLS, parse_call
from protocol.tools.batch_edit import Change, Line, NearLine
from protocol.tools.file_read import FileRead
from protocol.tools.glob import Glob
from protocol.tools.outcome import ToolError
from supervisor.agent.hooks import hook_outcomes
from supervisor.agent.tools import subagent_rules, test_frameworks
from supervisor.commands.flags import Flags
from supervisor.config import hooks
from supervisor.config.compat import templates
from supervisor.config.compat.opencode.sources import front_matter
from supervisor.config.files import parse_json
from supervisor.policy import judge as policy
from supervisor.policy import verdicts
from supervisor.recall import terms
from supervisor.workflows import documents, plans
from tests.limits.fuzzing import anything, fuzz, texts
from tests.support.streams import assembler, body_of, order
from ui.editor.hunks import hunks
from ui.web import diffs, paired_lines
from ui.web.markdown import markdown
from worker.provider import errors
from worker.repomap import parsing
from worker.tools import diffing, editing, patching, reading, searching, web
from worker.tools.attributes import Attributes


def usually(strategy):
    return st.integers(0, 7).flatmap(lambda n: anything if n == 7 else strategy)


def shaped(**fields):
    """An object of which any field may be missing, or of another type."""
    optional = {
        name: usually(st.sampled_from(values) if isinstance(values, list) else values)
        for name, values in fields.items()
    }
    return st.fixed_dictionaries({}, optional=optional)


def some(strategy):
    return st.lists(usually(strategy), min_size=1, max_size=3)


json_like = texts('{ } [ ] " : , \\ \\ud800 "name" "grep" "arguments" {"name":"grep" ```json ``` <tool_call>')
failures = shaped(code=[429, "٤٢٩", "999"], message=["prompt is too long", "tokens > ٣٣٣٣"], error=[{}])
functions = {"name": ["grep"], "arguments": json_like}
chat_events = shaped(
    choices=some(
        shaped(
            finish_reason=["stop", "length"],
            delta=shaped(
                content=json_like,
                reasoning_details=some(
                    shaped(type=["reasoning.text"], text=["a"], signature=["s"], index=[0])
                ),
                tool_calls=some(shaped(index=[0, 1], id=["a", "call_1"], function=shaped(**functions))),
            ),
        )
    ),
    usage=shaped(prompt_tokens=[1, 9], cost=[0.5], prompt_tokens_details=shaped(cached_tokens=[5, 99])),
)
responses_events = shaped(
    type=["response.output_text.delta", "response.output_item.done", "response.completed", "error"],
    delta=json_like,
    item=shaped(type=["function_call", "reasoning"], call_id=["a"], encrypted_content=["e"], **functions),
    response=shaped(usage=shaped(input_tokens=[1], input_tokens_details=shaped(cached_tokens=[99]))),
)
messages_events = shaped(
    type=[
        "message_start",
        "content_block_start",
        "content_block_delta",
        "content_block_stop",
        "message_delta",
    ],
    index=[0, 1],
    content_block=shaped(type=["text", "thinking", "redacted_thinking", "tool_use"], id=["a"], input=[{}]),
    delta=shaped(
        type=["text_delta", "signature_delta", "input_json_delta"],
        text=json_like,
        partial_json=json_like,
        signature=["s"],
        stop_reason=["end_turn"],
    ),
    usage=shaped(input_tokens=[1], iterations=some(shaped(input_tokens=[2**39]))),
)
gemini_parts = shaped(
    text=json_like, thought=[True], thoughtSignature=["s"], functionCall=shaped(name=["grep"])
)
gemini_events = shaped(
    candidates=some(shaped(content=shaped(parts=some(gemini_parts)), finishReason=["STOP"])),
    usageMetadata=shaped(promptTokenCount=[1], cachedContentTokenCount=[99]),
)
ollama_events = shaped(
    message=shaped(content=json_like, tool_calls=some(shaped(function=shaped(**functions)))), done=[True]
)
EVENTS = {
    "chat": chat_events,
    "responses": responses_events,
    "messages": messages_events,
    "gemini": gemini_events,
    "ollama": ollama_events,
}


@fuzz(
    st.one_of(st.tuples(st.just(api), some(events)) for api, events in EVENTS.items()), st.binary(max_size=9)
)
def test_a_stream(stream, noise):
    api, events = stream
    ask = order("openai", "gpt-4o-mini", api, tools=("grep",))
    reader = assembler(ask)
    with contextlib.suppress(errors.ProviderError):
        for event in events:
            reader.feed(f"data: {json.dumps(event)}\n\n".encode())
        reader.feed(b"data: [DONE]\n" + noise)
        whole = reader.finish(), reader.usage()
        assert msgspec.json.decode(msgspec.json.encode(whole), type=tuple[Reply, Usage]) == whole
        for other in EVENTS:
            assert body_of(order("openai", api=other, messages=[whole[0]]))


@fuzz(json_like, st.integers(1, 9))
def test_text_that_may_be_a_call(text, size):
    reader = assembler(order(tools=("grep",)))
    for at in range(0, min(len(text), 99), size):
        event = {"choices": [{"delta": {"content": text[at : at + size]}, "finish_reason": "stop"}]}
        reader.feed(f"data: {json.dumps(event)}\n".encode())
    with contextlib.suppress(errors.ProviderError):
        reply = reader.finish()
        assert reply.calls or text.startswith(reply.text)


@fuzz(usually(failures), texts(". - +9999 GMT 00:00:00", "Mon, 1 Jan ", "1 Jan 99999999999 00:00 GMT"))
def test_a_servers_refusal(body, retry_after):
    failure = errors.refused(order().endpoint, 429, body, {"retry-after": retry_after}).failure
    assert (failure.retry_after or 0) >= 0
    assert errors.refused_in_stream(order(), body).failure.reason


@fuzz(some(anything), st.binary(max_size=9), st.integers(1, 9))
def test_frames(sent, noise, size):
    data, buffer, received = b"".join(map(encode, sent)) + noise, FrameBuffer(99), []
    with contextlib.suppress(Refusal):
        for at in range(0, len(data), size):
            buffer.feed(data[at : at + size])
            received += iter(buffer.pop, None)
    assert list(map(json.loads, received[: len(sent)])) == sent


@fuzz(
    st.sampled_from(list(TOOLS)),
    shaped(
        path=["a"], offset=["1", "1e999"], command=["a"], steps=some(shaped(step=["a"])), edits=some(anything)
    ),
)
def test_a_calls_arguments(name, arguments):
    with contextlib.suppress(ToolError):
        assert parse_call(ToolCall("c", name, arguments), (name,)).name == name


code = texts("b if", "  ", "    ", "\t\t", "a\n", "  a\n", "\tb\n")


@fuzz(code, code, code, st.integers(1, 9))
def test_edits_and_pages(content, old, new, line):
    for quoted in (old, content.replace("\t", "  "), content.replace(" ", "\t")):
        with contextlib.suppress(ToolError):
            editing.replace(content, quoted, new)
    with contextlib.suppress(ToolError):
        near = NearLine(after_line=Line(line))
        editing.apply_change(content, Change("insert", position=near, content=new))
        page = reading.file_read(FileRead("a", line, 2), content.encode(), Attributes())["content"]
        assert page.split("\n") == decode(content.encode()).text.split("\n")[line - 1 : line + 1]


@fuzz(code, code)
def test_our_own_diff_is_read_back_by_each_client(before, after):
    lines = diffing.hunks(before, after)
    diff, numbered = "\n".join(["--- a/a", "+++ b/a", *lines]), list(diffing.new_side(lines))
    wanted = with_lf(after).split("\n")
    assert all(wanted[number - 1] == text for number, text in numbered)
    assert "".join(hunk.new for hunk in hunks(diff)) == "".join(f"{text}\n" for _, text in numbered)
    shown = [line.number for line in diffs.parse(diff)[0].lines if line.kind in ("same", "added")]
    assert shown == [number for number, _ in numbered]


PATCH_LINES = (
    *(
        f"--- {old}\n+++ {new}\n"
        for old in ("a/a", "/dev/null")
        for new in ("b/a", "b/a/b", "/dev/null", "b/../a")
    ),
    *("--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n", "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\n"),
    *("diff --git a/a b/a\n", 'diff --git a/a "b/\\377"\nrename from a\nrename to "\\377"\n', "--- ", "+++ "),
    *("new file mode 120000\n", "new file mode 160000\n", "old mode 100644\nnew mode 100755\n"),
    *("@@ -1 +1 @@\n", "@@ -0,0 +1 @@\n", "@@ -", " +1 @@\n", "-a\n", "+b\n", " a\n", "\\ No newline\n"),
)


@fuzz(texts("", *PATCH_LINES), share=2)
def test_a_patch(patch):
    for file in diffs.parse(patch):
        list(paired_lines.highlighted(file))
    with contextlib.suppress(ToolError):
        patching.patched(patch, {"a": patching.File("a\n", 0o644)}.get)


@fuzz(texts("* ** ? [ ] [! [: :] { } , .. / \\ - ! ( | )"))
def test_a_glob(pattern):
    with contextlib.suppress(ToolError):
        searching.glob(Glob(pattern), Path(__file__).parent, Path(__file__).parent)


@fuzz(
    texts(
        """rm cp sed dd of= -i cd ; && | & > >& << <<< $( ) ` ' " \\ $ ${ } $HOME ~ ~a / .. # = ( [[""", "rm "
    ),
    st.booleans(),
)
def test_a_shell_command(command, network):
    worktree, rules = Path("/work/tree"), Rules(allow=("shell:cp",), deny=("shell:git push",))
    chosen = Settings(
        rules=rules, permissions=((PermissionRule(tool="bash", pattern="sed *", action="deny"),),)
    )
    judge = policy.Judge(
        chosen, policy.Bounds("full", worktree, (), ()), (), lambda name: resolve(worktree, name)
    )
    with contextlib.suppress(ToolError):
        tool = parse_call(ToolCall("c", "shell", {"command": command, "network": network}), ("shell",))
        assert isinstance(judge.verdict(tool, None), verdicts.Verdict)


handlers = shaped(type=["command"], command=["true"], timeoutSec=[1], env=[{"A": "b"}], envVars=[["A"]])


@fuzz(
    shaped(
        PreToolUse=some(shaped(matcher=texts("( ) [ ] * + { } | \\ (?a) (?u) (?L)"), hooks=some(handlers)))
    )
)
def test_hook_settings(events):
    for hook in hooks.parse(events, "user", "user")[0]:
        assert hook.hash
        assert hook.status == "invalid" or hook.matches("PreToolUse", "shell") in (True, False)


@fuzz(
    json_like | shaped(decision=["deny", "allow"], reason=["No."], updatedInput=anything).map(json.dumps),
    st.sampled_from([0, 1, 2, 127]),
)
def test_a_hooks_answer(output, exit_code):
    said = hook_outcomes.interpret("PreToolUse", Finished(output, exit_code))
    assert msgspec.json.decode(msgspec.json.encode(said), type=hook_outcomes.HookAnswer) == said
    assert said.decision or exit_code < 2


@fuzz(
    some(shaped(id=["a", "B", "b", "?"], dependsOn=[["a"], ["b"]], acceptance=["a", ["a"]], status=["done"]))
)
def test_a_plan(tasks):
    with contextlib.suppress(Refusal):
        plan = plans.checked({"tasks": tasks})
        assert plans.checked(json.loads(plan.as_json())) == plan
        assert plan.as_table()
        assert all(map(plan.prompt_for, plan.tasks))


@fuzz(
    texts("# ## : - 1. [x] { } ```", "# Done Criteria\n", "\n# a (weight: ", "1)", "\n# a (weight: 1)"),
    shaped(scores=some(shaped(name=["a"], score=[5, "inf"])), met=[[1]], unmet=[["1"]]).map(json.dumps),
)
def test_a_workflows_documents(text, answer):
    documents.done_criteria(documents.with_sections(text, {"Done Criteria": "- One"}))
    assert len(documents.criteria_met(answer + text, 2)) == 2
    if subagent_rules.criteria(text):
        assert 0 <= subagent_rules._scored(answer, text, 7)["weighted_total"] <= 10


template_like = texts("""$1 $2 $99 $0 $ARGUMENTS !` ` @ @" " ' \\ . --max --max= --goal --nope $""")


@fuzz(template_like, template_like)
def test_a_template_and_its_arguments(template, arguments):
    assert len(templates.expand(template, arguments).commands) == len(templates.commands_in(template))
    with contextlib.suppress(ValueError, Refusal):
        assert 1 <= (Flags(arguments, ["--max=", "--goal…"]).number("--max", 1, 9) or 1) <= 9


@fuzz(texts("""[ ] { } , : " ' | > & * ? # - 2026-13-45 0x""", "a: ", "- ", "\n---\n", "<<: "), json_like)
def test_front_matter_and_a_settings_file(head, text):
    with contextlib.suppress(Refusal):
        assert isinstance(front_matter(Path("a.md"), f"---\n{head}\n---\nPick.")[0], dict)
    with contextlib.suppress(Refusal):
        assert isinstance(parse_json(Path("config.json"), text).values, dict)


@fuzz(texts("""" ' * - _ : ^ NEAR aB 梨 ก क ं ﬁ ß"""))
def test_a_recall_query(query):
    query_terms = terms.query_terms(query)
    assert all(term and '"' not in term and "\0" not in term for term in query_terms)
    assert len(terms.snippet([query], query_terms)) <= terms.SNIPPET_CHARACTERS + 2


@fuzz(
    texts("1 = , FAILED Tests: ✖", " passed", " passing", " in 1s", "test result: ", "# pass ", "--- FAIL: ")
)
def test_a_test_runners_output(output):
    assert all(
        test_frameworks.outcome(framework, output, 1)["total"] >= 0
        for framework in test_frameworks.FRAMEWORKS
    )


@fuzz(texts("def class ( ) { } : ; ' #", "# ", "import "), st.sampled_from(["a.py", "a.md", "a.go"]))
def test_source_code(text, name):
    assert all(definition.line >= 1 for definition in parsing.facts_of(name, text.encode()).definitions)
    parsing.new_syntax_errors(name, b"", text.encode())


@fuzz(texts("[ ] ( ) ![ ]: * ` ``` > - | :-: <script> &# ; \\ http:// a@b.c xn-- % javascript:", "1. "))
def test_a_models_markdown(text):
    assert "<script" not in markdown(text)


@example("<table>", "text/plain", "idna")
@fuzz(
    texts("""<table> <tr> <td <ol <li> <h <a <pre> > " <![ <! &# ;""", ' colspan="', ' start="', '">'),
    st.sampled_from(["text/html", "text/plain"]),
    st.sampled_from(["utf-8", "utf-16", "utf-7", "rot13", "idna", "undefined", "unheard-of"]),
)
def test_a_web_page(page, kind, charset):
    response = httpx.Response(200, headers={"Content-Type": f"{kind}; charset={charset}"})
    assert len(web._result(response, page.encode(), 1024)["body"].encode()) <= 1024
