import json
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.commands.reference import PAGES
from supervisor.setup.capabilities import fit
from tests.support.desk import KEY, put, refused
from tests.support.model import says, uses

TYPED = "sk-typed-0123456789abcdefghij"


def rows(desk, line):
    return desk.do(q.RunCommand, line).table.rows


def ref(model, backend="open-ai", **more):
    return {"backend": backend, "model": model, **more}


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_pages_are_what_the_code_makes(name):
    assert (Path(__file__).parents[3] / "docs" / name).read_text() == PAGES[name](), "Run scripts/reference."


def test_config_says_where_each_value_came_from_and_why_a_native_key_has_no_effect(desk):
    desk.configure(
        maxSteps=7,
        sessionDir="x",
        checkpoints={"enabled": False},
        mcpServers={"s": {"command": "x", "env": {"A": "private"}, "enabled": False}},
    )
    desk.open(
        {
            "agent.config.json": json.dumps({"display": {"ascii": True}}),
            ".env": "AGENT_CONTEXT_MAX_MESSAGES=9",
        }
    )
    desk.command("/effort low")
    done = desk.do(q.RunCommand, "/config")
    assert {key: origin for key, _, origin in done.table.rows} == {
        "backend": "BACKEND",
        "baseUrl": "OPENAI_BASE_URL",
        "modelOverride": "AGENT_MODEL",
        "approvalPolicy": "APPROVAL_POLICY",
        "maxSteps": str(desk.home.config_file),
        "mcpServers": str(desk.home.config_file),
        "effort": "a slash command",
        "context.maxMessages": f"{desk.repo}/.env, AGENT_CONTEXT_MAX_MESSAGES",
        "display.ascii": f"{desk.repo}/agent.config.json",
    }
    assert "cannot be switched off" in done.heading
    assert "state folder" in done.heading
    assert "private" not in done.text
    assert ["fix.maxAttempts", "5", "default"] in rows(desk, "/config all")
    assert "--deadline" in desk.command("/help auto")


def test_tools_mode_and_memory_choose_the_tools_that_are_offered(desk):
    desk.open().command("/tools fixed grep, TASK")
    desk.turn()
    assert [tool["function"]["name"] for tool in desk.model.requests[-1]["tools"]] == ["grep", "task"]
    with refused("bad_request"):
        desk.command("/tools grep,nonesuch")
    assert "file_read" in desk.command("/mode explore")
    assert "repo_search" in desk.command("/tools auto")
    assert "off" in desk.command("/memory 0")
    assert "repo_search" not in desk.command("/tools")


def test_a_display_switch_is_set_by_itself(desk):
    desk.open()
    with refused("bad_request"):
        desk.command("/trace perhaps")
    assert [desk.command(f"/{name} on") for name in ("reasoning", "trace")] == [
        "Reasoning: on.",
        "Trace: on.",
    ]
    assert desk.ask(q.GetSettings(desk.id)).display.trace
    assert desk.command("/verbose status") == "Verbose: off."


def test_another_backend_offers_its_own_models_and_drops_the_effort(desk):
    desk.env["OLLAMA_BASE_URL"] = desk.model.url
    desk.open()
    with refused("bad_request"):
        desk.command("/backend nonesuch")
    with refused("bad_config"):
        desk.command("/backend openrouter")
    desk.command("/effort high")
    assert "first model on ollama" in desk.answering("/backend", "ollama")[0].text
    _, (asked,) = desk.answering("/model", "understudy")
    desk.turn()
    assert asked.query.options == ["scripted", "understudy"]
    assert desk.model.requests[-1]["model"] == "understudy"
    assert "reasoning_effort" not in desk.model.requests[-1]


def test_a_key_typed_into_auth_or_setup_is_used_and_is_nowhere_but_in_auth_json(desk):
    del desk.env["OPENAI_API_KEY"]
    desk.open().model.wanted_key = TYPED
    with refused("bad_request"):
        desk.command("/auth set openai")
    done, (asked,) = desk.answering("/auth set openai", f" {TYPED}\n")
    assert asked.query.secret
    assert done.table.rows == [[desk.model.url, "sk-…ghij", "stored"]]
    assert desk.turn()
    assert "Forgot" in desk.command("/auth clear openai")
    assert rows(desk, "/auth") == []
    desk.ask(q.InputHistory(desk.id, line := f"/auth set openai {TYPED}x"))
    desk.command(line)
    desk.command("/auth clear openai")
    desk.configure(hooks={"Stop": []})
    assert (
        "understudy made a tool call"
        in desk.answering("/setup", "openai", TYPED, "understudy", "dangerous-only")[0].text
    )
    assert desk.turn().route.model == "understudy"
    assert json.loads(desk.home.config_file.read_text())["hooks"] == {"Stop": []}
    desk.stop()
    assert desk.files_holding(TYPED) == ["auth.json"]


def test_compare_and_fusion_go_to_openrouter(desk):
    desk.env["OPENROUTER_BASE_URL"] = desk.model.url
    desk.env["OPENROUTER_API_KEY"] = KEY
    desk.open().turn(says("Bramleys."), prompt="Which apples?")
    desk.model.queries = [says("Coxes.")]
    desk.command("/compare a/b")
    assert desk.wait("completed").answer == "Coxes."
    assert desk.model.side_requests[-1]["model"] == "a/b"
    assert [message["content"] for message in desk.model.side_requests[-1]["messages"][1:]] == [
        "Which apples?"
    ]

    def sent(line):
        desk.command(line)
        desk.turn()
        return desk.model.requests[-1]["model"], desk.model.requests[-1].get("plugins")

    plugin = {"id": "fusion", "analysis_models": ["a", "b"], "model": "j", "max_tool_calls": 3}
    assert sent("/fusion tool x/y panel=a,b --judge=j max-tools=3") == ("x/y", [plugin])
    assert "Coxes." not in desk.model.latest()
    assert "a plugin" in desk.command("/fusion")
    assert sent("/fusion on") == ("openrouter/fusion", None)
    assert sent("/fusion off") == ("scripted", None)
    with refused("bad_request"):
        desk.command("/fusion tool max-tools=17")


def test_route_applies_a_role_or_lets_the_selector_choose(desk):
    assert json.loads(desk.open().command("/route template").strip("`json"))["modelSystem"]["enabled"]
    with refused("bad_config"):
        desk.command("/route select Prune")
    coders = {
        "low": ref("small"),
        "medium": ref("middling", effort="extra high"),
        "high": ref("far", "openrouter"),
    }
    desk.configure(
        modelSystem={
            "enabled": True,
            "selector": ref("judge"),
            "coders": coders,
            "reviewers": {"play": ref("kind")},
        }
    )
    assert ["coders.low", "open-ai:small"] in [row[:2] for row in rows(desk, "/route")]

    def present():
        settings = desk.ask(q.GetSettings(desk.id))
        return settings.model, settings.effort

    desk.command("/route apply coding med")
    with refused("bad_config"):
        desk.command("/route apply coder high")
    assert present() == ("middling", "xhigh")
    assert "kind" in desk.command("/route apply review mvp")
    choice = says('Well. {"complexity": "LOW", "coder_effort": "minimal", "reason": "One line."} So.')
    desk.model.queries = [choice, says("No idea."), choice]
    assert "It would use open-ai:small" in desk.flow("/route select --dry-run Fix a typo")
    assert "could not be read" in desk.flow("/route Fix a typo", "failed")
    assert present() == (
        "kind",
        "default",
    )
    assert "One line." in desk.flow("/route pick Fix a typo")
    assert present() == ("small", "minimal")
    assert desk.model.side_requests[-1]["model"] == "judge"
    assert desk.model.requests == []


def with_local_models(desk):
    desk.env["OLLAMA_BASE_URL"] = desk.model.url
    desk.model.listing = [{"id": "coder:3b"}, {"id": "giant:900b"}]
    return desk.open()


def probe_deeply(desk):
    """The cloud model makes real tool calls, and the local one writes them as text."""
    inline = says('{"name": "list_dir", "arguments": {"path": "src"}}')
    desk.model.first(uses("list_dir"), says("No."), inline, inline)
    return desk.do(q.RunCommand, "/doctor --deep all")


def test_doctor_probes_models_only_when_asked_and_saves_what_it_found(desk):
    assert ["ok", "Git"] in [row[:2] for row in rows(with_local_models(desk), "/doctor")]
    assert "Nothing has been probed" in desk.command("/doctor caps")
    assert desk.command("/bench") == "That is now /doctor bench."
    deep = probe_deeply(desk)
    assert [row[:6] for row in deep.table.rows] == [
        ["openai", "scripted", "yes", "yes", "yes", "no"],
        ["ollama", "coder:3b", "yes", "yes", "no", "yes"],
    ]
    assert [row[7] for row in deep.table.rows] == ["720", "650"]
    assert json.loads(Path(deep.heading.rpartition("Saved as ")[2][:-1]).read_text())[0]["toolCalls"]["ok"]


def test_doctor_chooses_among_the_probed_models_and_counts_what_that_used(desk):
    probe_deeply(with_local_models(desk))
    assert "coder:3b on ollama" in desk.command("/doctor autotune")
    assert "scripted" in desk.command("/doctor autotune cloud")
    assert "tokens/s" in desk.command("/doctor bench ollama:coder:3b")
    assert rows(desk, "/doctor models")[0][6]
    best = rows(desk, "/doctor recommend --apply")
    assert best[0] == ["ollama", "coder:3b", "fits", "yes"]
    assert "giant:900b" not in str(best)
    assert desk.ask(q.GetSettings(desk.id)).model == "coder:3b"
    assert sum(usage.requests for usage in desk.ask(q.GetUsage()) if usage.purpose == "probe") == 8


def test_a_models_name_tells_whether_it_fits():
    found = [fit(name, 16) for name in ("qwen2.5:7b", "x-14B-Q8_0", "x-16b-4bit", "mixtral:8x7b", "gpt-4o")]
    assert found == ["fits", "too large", "tight", "too large", "unknown"]


def test_only_a_local_model_is_warmed_up_and_only_once_for_one_prompt(desk):
    desk.env["OLLAMA_BASE_URL"] = desk.model.url
    desk.open().ask(q.WarmUp(desk.id))
    desk.env |= {"BACKEND": "ollama", "WARMUP": "false"}
    desk.ask(q.WarmUp(desk.id))
    assert desk.model.requests == []
    del desk.env["WARMUP"]
    for _ in range(2):
        desk.ask(q.WarmUp(desk.id))
    desk.turn()
    warm, real = desk.model.requests
    assert warm["max_tokens"] == 1
    assert (warm["tools"], warm["messages"][0]) == (
        real["tools"],
        real["messages"][0],
    )
    assert desk.show().usage.input_tokens == 140


def test_input_history_follows_its_settings(desk):
    desk.configure(history={"path": str(put(desk.root / "h.jsonl", '\ufeff{"value": "old"}\r\n\r\n{"val'))})
    desk.open().env["AGENT_HISTORY_MAX_ENTRIES"] = "2"
    assert [desk.ask(q.InputHistory(desk.id, text)) for text in ("a", "a", "b")] == [
        ["old", "a"],
        ["old", "a"],
        ["a", "b"],
    ]
    desk.env["AGENT_HISTORY"] = "0"
    assert desk.ask(q.InputHistory(desk.id, "c")) == []
    assert '"c"' not in (desk.root / "h.jsonl").read_text()
