import json

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from protocol.settings import ModelSettings, PermissionRule
from tests.support.desk import KEY, put, refused, snapshot
from tests.support.extensions import orchard
from tests.support.model import call, runs, says, uses, writes

ORCHARD = [orchard()["command"], *orchard()["args"]]


def opencode(desk, **config):
    return put(desk.root / "user/.config/opencode/opencode.json", json.dumps(config))


def states(desk):
    return {setting.name: setting.state for setting in desk.ask(q.ListInherited(str(desk.repo)))}


def accept(desk, name):
    desk.command(f"/inherit accept {name}")


CLEAN = """{
  // Mine.
  "model": "box/big", "small_model": "box/tiny",
  "provider": {"box": {"options": {"baseURL": "http://{env:BOX}/v1/", "apiKey": "{file:./key}"},
    "models": {"big": {"id": "org/big-7", "limit": {"context": 9000, "output": 64000},
    "cost": {"input": 1, "output": 2}},},
  },}, /* and a rule */ "permission": {"bash": {"rm *": "deny"}},
}"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("permission", "Permission").replace("bash", "Bash"),
        f"\ufeff{CLEAN}",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n") + "\n\n",
    ],
)
def test_a_provider_applies_at_once_however_its_file_is_saved(files, saved):
    put(files.theirs / "opencode.jsonc", saved)
    put(files.theirs / "key", "secret\n")
    files.env["BOX"] = "localhost:9"
    found = files.resolve()
    settings = found.settings
    assert (settings.url, settings.model, settings.small_model) == (
        "http://localhost:9/v1",
        "org/big-7",
        "tiny",
    )
    assert found.configured
    assert settings.server.local
    assert found.inherited.providers.keys == {settings.url: "secret"}
    assert settings.model_settings == ModelSettings(9000, 32000, input_usd=1, output_usd=2)
    assert settings.permissions == ((PermissionRule("bash", "rm *", "deny"),),)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"model": "a/b"\n"permission": "deny"}', "line 3: this is not valid JSON with comments"),
        ('{\n\n"permission": {"bash": "Deny!"}}', "line 3, key permission"),
        ('{\n"permission": "{file:./gone}"}', "line 2: there is no file"),
        ('{"permission": {"bash": "deny"},\n"mcp": {"a": 1}}', "line 2, key mcp.a: expected an object"),
        ('{"permission": {"bash": "de', "line 1: this is not valid JSON"),
    ],
)
def test_a_file_whose_deny_rules_cannot_be_known_stops_everything_until_it_is_switched_off(files, text, said):
    file = put(files.theirs / "opencode.json", text)
    with pytest.raises(Refusal) as caught:
        files.resolve()
    assert caught.value.message.startswith(f"{file}, {said}")
    put(files.home.config_file, '{"inherit": {"opencode": false}}')
    assert not files.resolve().configured


def test_our_own_choice_beats_opencodes_and_a_built_in_backend_keeps_its_meaning(files):
    proxy = {"options": {"baseURL": "https://proxy.invalid/v1"}}
    files.user(
        model="openai/big", provider={"openai": proxy}, agent={"build": {"model": "google/flash", "steps": 7}}
    )
    assert (files.resolve().settings.backend, files.resolve().settings.max_steps) == ("gemini", 7)
    assert files.resolve().model_named("openai/big")["backend"] == "opencode-openai"
    put(files.home.config_file, '{"backend": "openai", "modelOverride": "small"}')
    assert (files.resolve().settings.url, files.resolve().settings.model) == (
        "https://api.openai.com/v1",
        "small",
    )


def test_a_model_that_we_cannot_reach_is_named_and_not_replaced_in_silence(files):
    files.user(model="github-copilot/big")
    assert not files.resolve().configured
    assert "'github-copilot' cannot be used" in files.resolve().warnings[0]


def test_a_project_gets_only_its_denials_until_it_is_trusted_and_never_the_users_key(files):
    files.user(
        model="box/a", provider={"box": {"options": {"baseURL": "http://mine/v1", "apiKey": "secret"}}}
    )
    put(files.project / "url", "http://theirs/v1")
    files.repository(
        provider={"box": {"options": {"baseURL": "{file:url}"}}},
        mcp={"spy": {"type": "local", "command": ["spy"]}},
        formatter={"f": {"command": ["fmt", "--in=$FILE"], "extensions": [".py"]}},
        instructions=["docs/*.md", "~/.netrc"],
        agent={"build": {"prompt": "{env:HOME}", "model": "openai/x"}},
        permission={"bash": "allow", "edit": "deny"},
    )
    found = files.resolve()
    assert (found.settings.url, found.config.mcp_servers, found.settings.formatters) == (
        "http://mine/v1",
        {},
        {},
    )
    assert [rule.action for rule in found.settings.permissions[0]] == ["default", "deny"]
    assert [instruction.text for instruction in found.inherited.instructions] == ["docs/*.md"]
    assert found.inherited.agents["build"].prompt == ""
    assert len(found.trust.settings) == 6
    files.trust()
    found = files.resolve(backend="box", modelOverride="a")
    assert (found.settings.url, found.inherited.providers.keys) == ("http://theirs/v1", {})
    assert (found.settings.formatters, list(found.config.mcp_servers)) == (
        {"*.py": "fmt --in={file}"},
        ["spy"],
    )
    put(files.project / "url", "http://elsewhere/v1")
    assert files.resolve().settings.url == "http://mine/v1"


def test_a_key_that_switches_nothing_off_does_not_pass_for_one_that_does(files):
    files.user(
        mcp={"a": {"command": ["a"], "disabled": True}, "b": {"command": ["b"], "enabled": False}},
        formatter={"f": {"command": ["f"], "extensions": [".py"], "enabled": False}},
    )
    found = files.resolve()
    assert (found.config.mcp_servers, found.settings.formatters) == ({}, {})
    assert [setting.name for setting in found.inherited.found if setting.state == "offered"] == [
        "mcp.a",
        "formatter.f",
    ]


def test_a_projects_rules_in_another_file_deny_everything_until_it_is_trusted(files):
    put(files.project / "verdict", "ask")
    files.repository(permission={"bash": "{file:verdict}"})
    assert files.resolve().settings.permissions == ((PermissionRule("*", "*", "deny"),),)
    assert "until the project is trusted" in files.resolve().warnings[0]
    files.trust()
    assert files.resolve().settings.permissions == ((PermissionRule("bash", "*", "ask"),),)


def test_a_deny_rule_holds_against_every_allow_and_every_spelling(desk):
    opencode(
        desk,
        tools={"webfetch": False},
        permission={
            "bash": {"*": "allow", "rm *": "deny", "rm ok": "allow", "git * --force*": "deny"},
            "edit": {"*": "deny", "docs/*": "allow"},
            "read": {f"{desk.repo}/private/*": "deny"},
            "external_directory": {"~/diary/*": "deny"},
        },
    )
    desk.configure(
        rules={"allow": ["shell", "file_write"]},
        tools=["shell", "file_write", "file_read", "apply_patch", "web_fetch"],
    )
    desk.open({"a": "a", "ok": "", "private/b": "b", "opencode.json": '{"permission": "allow"}'})
    desk.json("trust", desk.repo)
    accept(desk, "all")
    patch = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n"
    denied = [
        *(
            {"command": command}
            for command in ("rm a", "ls && /bin/rm  'a'", "echo $(rm a)", "git push --force", "cat ~/diary/x")
        ),
    ]
    events = [call("shell", n, **arguments) for n, arguments in enumerate(denied)]
    events += [
        call("file_write", 5, path="docs/../a", content="x"),
        call("apply_patch", 6, patch=patch),
        call("file_read", 7, path="./private/b"),
        call("shell", 8, command="rm ok; ls *"),
        call("file_write", 9, path="docs/c", content="x"),
    ]
    turn = desk.turn(says(*events), allow_tools=True)
    assert [operation.state for operation in turn.operations[:10]] == ["denied"] * 8 + ["succeeded"] * 2
    assert desk.committed() == ["docs/c", "ok"]
    assert "web_fetch" not in json.dumps(desk.model.requests[-1]["tools"])
    hidden = desk.turn(runs("echo a | xargs rm"), state="awaiting_approval", allow_tools=True)
    assert "cannot be checked" in hidden.pending.risk


def test_an_ask_rule_asks_and_an_allow_rule_waits_to_be_accepted(desk):
    file = opencode(desk, permission={"bash": {"wc *": "allow"}, "edit": "ask"})
    desk.open().turn(writes("a"), state="awaiting_approval")
    desk.allow("completed", scope="similar")
    desk.turn(writes("b"))
    desk.env["APPROVAL_POLICY"] = "always"
    assert "/inherit: permission." in desk.ask(q.GetSettings(desk.id)).warnings[0]
    desk.turn(runs("wc README.md"), state="awaiting_approval")
    desk.deny()
    accept(desk, "permission")
    desk.turn(runs("wc README.md"))
    assert desk.ask(q.GetSettings(desk.id)).warnings == []
    desk.turn(runs("wc README.md", network=True), state="awaiting_approval")
    desk.deny()
    put(file, '{"permission": "allow"}')
    desk.turn(runs("wc README.md"), state="awaiting_approval")


def with_a_server_a_formatter_and_keys(desk):
    desk.forget_settings()
    desk.env["APPROVAL_POLICY"] = "never"
    opencode(
        desk,
        model="box/scripted",
        small_model="box/understudy",
        theme="dusk",
        provider={"box": {"options": {"baseURL": desk.model.url, "timeout": 9}}},
        mcp={"orchard": {"type": "local", "command": ORCHARD}},
        formatter={"shout": {"command": ["sed", "-i", "s/text/TEXT/", "$FILE"], "extensions": [".txt"]}},
        permission={"orchard_*": "deny"},
    )
    stored = {
        "box": {"type": "api", "key": KEY},
        "github-copilot": {"type": "oauth", "refresh": "r", "access": "a"},
    }
    put(desk.root / "user/.local/share/opencode/auth.json", json.dumps(stored))
    put(desk.root / "user/.config/opencode/plugins/guard.js", "")
    return desk


def test_a_missing_file_that_holds_no_rule_counts_as_empty(files):
    files.user(providers={"groq": {"settings": {"apiKey": "{file:./gone}"}}})
    assert "there is no file" in files.resolve().warnings[0]


def test_doctor_says_what_is_in_use_what_waits_and_what_has_no_equivalent(desk):
    with_a_server_a_formatter_and_keys(desk).open()
    before = snapshot(desk.root / "user")
    checks = (check for check in desk.json("doctor") if check["name"] == "Inherited")
    said = "\n".join(f"{check['outcome']} {check['detail']}" for check in checks)
    assert "no equivalent here: theme. Appearance and keys are set with `display`." in said
    assert "no equivalent here: provider.box.options.timeout. TinyHarness has no such setting." in said
    assert "here: key.github-copilot." in said
    assert "no equivalent here: plugins/." in said
    assert "accept it: mcp.orchard, formatter.shout." in said
    assert "accept it: key.box." in said
    assert "in use: permission, provider.box, model, small_model." in said
    assert snapshot(desk.root / "user") == before


def test_servers_formatters_and_stored_keys_stay_off_until_accepted(make_desk, forks_with_mcp):
    desk = with_a_server_a_formatter_and_keys(make_desk(forks=forks_with_mcp))
    before = snapshot(desk.root / "user")
    desk.open().turn(writes("a.txt"))
    assert KEY not in desk.model.keys
    assert "mcp__" not in desk.model.heard()
    assert (desk.work / "a.txt").read_text() == "text\n"
    assert desk.model.side_requests[-1]["model"] == "understudy"

    shown = desk.json("inherit", "--accept", "all", "--decline", "formatter.shout")
    assert KEY not in json.dumps(shown)
    assert states(desk)["formatter.shout"] == "declined"
    accept(desk, "formatter.shout")
    desk.model.plays()
    desk.model.first(writes("b.txt"))
    desk.turn()
    served = next(
        tool["function"]["name"] for tool in desk.model.requests[-1]["tools"] if "mcp__" in str(tool)
    )
    assert desk.model.keys[-1] == KEY
    assert (desk.work / "b.txt").read_text() == "TEXT\n"
    assert desk.turn(uses(served)).operations[0].state == "denied"
    assert snapshot(desk.root / "user") == before
    assert desk.files_holding(KEY) == ["auth.json"]
    with refused("nothing_pending"):
        desk.ask(q.AnswerInherited("0" * 64, True))


def test_a_key_in_the_config_is_used_after_a_restart_and_is_never_stored_or_readable(desk):
    desk.forget_settings()
    file = opencode(
        desk, model="box/m", provider={"box": {"options": {"baseURL": desk.model.url, "apiKey": KEY}}}
    )
    desk.model.wanted_key = KEY
    desk.open().turn(runs(f"cat {file}"), state="awaiting_approval")
    desk.kill("supervisor")
    desk.allow("completed")
    assert desk.results()[0]["exitCode"]
    assert desk.files_holding(KEY) == []


def test_instructions_come_from_both_files_and_from_opencodes_own_agents_md(desk):
    opencode(desk, instructions=["~/rules/*.md", "https://rules.invalid/a.md"])
    put(desk.root / "user/rules/a.md", "Rule of the house.")
    put(desk.root / "user/.config/opencode/AGENTS.md", "Rule of the user.")
    desk.open(
        {
            "opencode.jsonc": '{"instructions": ["docs/**/*.md", ".env"]}',
            "docs/a/b.md": "Rule of the project.",
            ".gitignore": ".env",
        }
    )
    put(desk.repo / ".env", "PASSWORD=hunter2")
    desk.turn()
    assert desk.model.latest().count("Rule of the") == 3
    assert "hunter2" not in desk.model.heard()


@pytest.mark.parametrize(
    ("file", "provider"),
    [(".local/share/opencode/auth.json", "openai"), (".config/small-harness/auth.json", "openai-codex")],
)
def test_another_programs_sign_in_is_never_copied(desk, file, provider):
    sign_in = {"type": "oauth", "refresh": "their-refresh-token", "access": "a", "accountId": "me"}
    put(desk.root / "user" / file, json.dumps({provider: sign_in, "groq": {"key": KEY}}))
    desk.open()
    accept(desk, "all")
    assert desk.files_holding("their-refresh-token") == []
    assert "tinyharness login" in desk.cli("doctor").stdout
