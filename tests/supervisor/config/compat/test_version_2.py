"""OpenCode 2's providers, commands, servers and exports."""

import json

from protocol import requests as q
from tests.supervisor.config.compat.test_opencode_config import ORCHARD, accept, opencode, states
from tests.support.desk import put, refused


def lab(desk, **more):
    variants = [{"id": "deep", "settings": {"reasoningEffort": "high"}, "body": {"top_p": 0.5}}]
    return {
        "package": "@opencode/ai/providers/openai-compatible",
        "settings": {"baseURL": desk.model.url, "apiKey": "lab-0123456789abcdef"},
        "headers": {"X-Team": "pears"},
        "body": {"metadata": {"from": "provider"}},
        "models": {"coder": {"modelID": "coder-large", "body": {"seed": 7}, "variants": variants}},
        **more,
    }


def use_only_opencodes_model(desk):
    del desk.env["BACKEND"], desk.env["AGENT_MODEL"]


def test_a_provider_a_command_with_a_variant_and_a_server_work(desk):
    use_only_opencodes_model(desk)
    opencode(
        desk,
        model={"providerID": "lab", "model": "coder"},
        providers={"lab": lab(desk)},
        commands={"ponder": {"template": "Ponder $ARGUMENTS.", "model": "lab/coder#deep"}},
        mcp={"servers": {"trees": {"type": "local", "command": ORCHARD, "timeout": {"execution": 9000}}}},
    )
    accept(desk.open(), "mcp.trees")
    desk.turn()
    desk.command("/ponder pears")
    desk.wait("completed")
    plain, deep = desk.model.requests[0], desk.model.requests[-1]
    assert (plain["model"], plain["seed"], plain["metadata"]) == ("coder-large", 7, {"from": "provider"})
    assert plain.keys().isdisjoint({"top_p", "reasoning_effort"})
    assert (deep["reasoning_effort"], deep["top_p"], deep["seed"]) == ("high", 0.5, 7)
    assert desk.model.posts[0][1]["X-Team"] == "pears"
    assert "trees" in json.dumps(plain["tools"])
    with refused("bad_config"):
        desk.command("/models lab/coder#nonesuch")


def test_an_address_from_a_project_waits_for_trust_and_gets_nothing_of_the_users(desk):
    use_only_opencodes_model(desk)
    opencode(
        desk,
        model="lab/coder",
        providers={"lab": lab(desk, settings={"baseURL": desk.dead_url, "apiKey": "mine"})},
    )
    desk.open(
        {"opencode.json": json.dumps({"providers": {"lab": {"settings": {"baseURL": desk.model.url}}}})}
    )
    assert desk.ask(q.GetSettings(desk.id)).base_url == desk.dead_url
    desk.json("trust", desk.repo)
    desk.turn()
    assert desk.model.requests[0].keys().isdisjoint({"metadata", "seed"})
    assert "mine" not in desk.model.keys
    assert "X-Team" not in desk.model.posts[0][1]


def test_a_key_that_has_no_effect_is_listed(desk):
    opencode(desk, providers={"lab": lab(desk, compatibility={})}, skills=["https://skills.invalid/"])
    found = states(desk.open())
    assert (found["provider.lab.compatibility"], found["skills.urls"]) == ("no_equivalent", "no_equivalent")


def test_an_export_is_imported_with_its_calls_as_ours(desk):
    def message(number, kind, **fields):
        return {"id": f"msg_{number}", "type": kind, "time": {"created": 1e12 + number}, **fields}

    def used(name, path, **state):
        return {"type": "tool", "id": name, "name": name, "state": {"input": {"path": path}, **state}}

    calls = [
        used("read", "/old/a.txt", content=[{"type": "text", "text": "Quince."}]),
        used("write", "b.txt", error={"type": "permission.rejected", "message": "Not allowed"}),
    ]
    messages = [
        message(1, "user", text="Look."),
        message(2, "assistant", content=calls, model={"id": "coder", "providerID": "lab"}),
        message(3, "assistant", content=[{"type": "text", "text": "Seen."}]),
        message(4, "idle"),
    ]
    export = {
        "info": {"id": "ses_1", "title": "Old", "location": {"directory": "/old"}},
        "messages": messages,
    }
    desk.cwd = desk.open().repo
    (imported,) = desk.json("import", put(desk.root / "old.json", json.dumps(export)))
    desk.attend(desk.ask(q.Show(imported["id"]))).turn()
    sent = desk.model.requests[0]["messages"]
    assert sent[2]["tool_calls"][0]["function"] == {"name": "file_read", "arguments": '{"path":"a.txt"}'}
    assert "Quince." in sent[3]["content"]
    assert "Not allowed" in sent[4]["content"]
    assert sent[5]["content"] == "Seen."
