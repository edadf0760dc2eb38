"""OpenCode's permission rules and policies, from the file to the verdict."""

import json
import plistlib

import pytest

from protocol.added_tools import AddedTool
from protocol.errors import Refusal
from protocol.tools.added import McpCall
from protocol.tools.file_edit import Edit, FileEdit
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.glob import Glob
from protocol.tools.grep import Grep
from protocol.tools.list_dir import ListDir
from protocol.tools.question import Question
from protocol.tools.skill import Skill
from protocol.tools.task import Task
from protocol.tools.web_fetch import WebFetch
from supervisor.config.compat.opencode import sources
from tests.support.desk import put, refused
from tests.support.model import call, says, uses, writes

MCP_PREFIX = [AddedTool("mcp__my_notes__add", "my notes", "add", "", {})]
ADD_A_NOTE = McpCall("mcp__my_notes__add", {})
NO_EDITS = "permissions:\n  - action: edit\n    resource: '*'\n    effect: deny"
WRITE = FileWrite("a", "")


def rule(action, resource="*", effect="deny"):
    return {"action": action, "resource": resource, "effect": effect}


def refusal_of(files, **overrides):
    with pytest.raises(Refusal) as caught:
        files.resolve(**overrides)
    return caught.value.message


ACTIONS = [
    ("read", "private/*", FileRead("private/a"), FileRead("a")),
    ("read", "private/*", ListDir("private"), ListDir(".")),
    ("read", ".*", FileRead(".env"), ListDir(".")),
    ("read", "./private/", FileRead("private/a"), FileRead("a")),
    ("read", "private\\*", FileRead("private/a"), FileRead("a")),
    ("edit", "*.sql", FileWrite("a/b.sql", ""), WRITE),
    ("write", "*.sql", FileEdit("b.sql", (Edit("a", "b"),)), WRITE),
    ("glob", "*.key", Glob("**/*.key"), Glob("*.py")),
    ("grep", "pass*", Grep("password"), Grep("pear")),
    ("shell", "git push *", "ls && git push", "git status"),
    ("shell", "~/bin/deploy *", "~/bin/deploy now", "ls"),
    ("sh*", "rm *", "rm a", "ls"),
    ("subagent", "explore", Task("Look."), Task("Look.", agent="other")),
    ("skill", "inner-*", Skill("inner-circle"), Skill("graft")),
    ("question", "*", Question("Why?"), "ls"),
    ("webfetch", "https://a.invalid/*", WebFetch("https://A.invalid"), WebFetch("https://b.invalid")),
    ("webfetch", "a.invalid/*", WebFetch("https://a.invalid/x"), WebFetch("https://b.invalid")),
    ("external_directory", "/usr/*", FileRead("/usr/a"), FileRead("usr/a")),
    ("my_notes_*", "*", ADD_A_NOTE, "ls"),
    ("mcp__my_notes__add", "*", ADD_A_NOTE, "ls"),
    ("file_read", "a", FileRead("a"), FileRead("b")),
]


@pytest.mark.parametrize(("action", "resource", "denied", "spared"), ACTIONS)
@pytest.mark.parametrize("key", ["permissions", "policies"])
def test_each_action_denies_our_tool_even_in_an_untrusted_project(
    files, key, action, resource, denied, spared
):
    as_a_policy = rule("tool.use", f"{action}:{resource}")
    files.repository(**{key: [rule(action, resource) if key == "permissions" else as_a_policy]})
    assert files.verdict(denied, served=MCP_PREFIX) == "Deny"
    assert files.verdict(spared, served=MCP_PREFIX) != "Deny"


@pytest.mark.parametrize(
    "config",
    [
        {"policies": [rule("tool.use", "*")]},
        {"policies": [rule("tool.use", "*rm a")]},
        {"policies": [rule("tool.use", "shell")]},
        {"policies": [{"permissions": [rule("shell", "rm *")]}]},
        {"experimental": {"policies": [rule("tool.use", "shell:rm *")]}},
        {"Permissions": [{"Action": "Shell", "Resource": "rm *", "Effect": "DENY", "comment": "Mine."}]},
        {"permission": {"bash": {"rm *": "deny"}}, "permissions": [rule("edit")]},
        {"permission": {"edit": "deny"}, "permissions": [rule("shell")]},
        {"permissions": [rule("shell"), rule("bash", effect="allow")]},
        {"policies": [rule("tool.use", "shell:rm *")], "permissions": [rule("*", effect="allow")]},
        {"agents": {"build": {"permissions": [rule("shell")]}}},
        {"agents": {"build": {"policies": [rule("tool.use", "shell:*")]}}},
        {"agent": {"build": {"Permission": {"bash": "deny"}}}, "agents": {"build": {"steps": 3}}},
        {"mode": {"build": {"tools": {"bash": False}}}, "agent": {"build": {"steps": 3}}},
    ],
    ids=json.dumps,
)
def test_a_denial_holds_wherever_a_file_may_put_it(files, config):
    files.repository(**config)
    files.trust()
    assert files.verdict("rm a") == "Deny"


def test_the_newer_keys_rules_follow_the_older_keys(files):
    files.user(permissions=[rule("shell", "ls *", "ask")], permission={"bash": "deny"})
    assert [files.verdict("ls"), files.verdict("pwd")] == ["Ask", "Deny"]


def test_a_policys_allow_lifts_its_own_denial_but_grants_nothing(files):
    files.user(policies=[rule("tool.use", "shell:*"), rule("tool.use", "shell:make *", "allow")])
    assert [files.verdict(line, approvalPolicy="always") for line in ("make", "ls")] == ["Ask", "Deny"]


def test_a_projects_allow_waits_for_trust(files):
    files.repository(permissions=[rule("shell", "make *", "allow")])
    assert files.verdict("make", approvalPolicy="always") == "Ask"
    files.trust()
    assert files.verdict("make", approvalPolicy="always") == "Allow"


def test_a_denied_file_cannot_be_read_in_the_checkout_either(files):
    files.repository(permissions=[rule("read", "private/*")])
    assert files.verdict(FileRead(f"{files.project}/private/a")) == "Deny"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('"permissions": {"shell": "deny"}', "key permissions: expected a list"),
        ('"permission": [{"action": "shell"}]', "key permission: a list of rules belongs under"),
        ('"permissions": ["shell"]', "key permissions[0]: expected {"),
        ('"permissions": [{"action": "shell", "effect": "deny"}]', "key permissions[0]: the rule has no"),
        (f'"permissions": {json.dumps([rule("shell", ["a"])])}', "key permissions[0].resource: expected"),
        (f'"permissions": {json.dumps([rule("shell", "{env:UNSET}")])}', "key permissions[0].resource"),
        (f'"permissions": {json.dumps([rule("shell", effect="block")])}', "key permissions[0].effect"),
        (f'"permissions": {json.dumps([rule("shel")])}', "key permissions[0].action: there is no action"),
        (f'"permissions": {json.dumps([rule("external_dir")])}', "key permissions[0].action: there is no"),
        (f'"permisions": {json.dumps([rule("shell")])}', "key permisions: there is no such key"),
        (f'"rules": {json.dumps([rule("shell")])}', "key rules: this looks like a rule"),
        (f'"policies": {json.dumps([rule("tool.run")])}', "key policies[0].action: there is no policy"),
        (f'"policies": {json.dumps([rule("tool.use", effect="ask")])}', "key policies[0].effect: a policy"),
        (f'"policies": {json.dumps([rule("tool.use", "rm *")])}', "key policies[0].resource: there is no"),
        ('"permission": {"git push *": "deny"}', "key permission.git push *: there is no action"),
        ('"permission": {"deny": ["rm"]}', "key permission.deny: expected allow, ask or deny"),
        ('"permission": {"bash": "deny"}, "Permission": {}', "key Permission: it is given twice"),
        ('"agent": {"a": {"tools": {"bash": false}}, "a": {}}', "key agent.a: it is given twice"),
        ('"tools": {"bash": "false"}', "key tools.bash: expected true or false"),
        ('"agents": {"a": {"bash": "ask"}}', "key agents.a.bash: this looks like a rule"),
        ('"agents": [{"permissions": []}]', "key agents: expected an object"),
        ('"disabled_providers": "openai"', "key disabled_providers: expected a list"),
    ],
)
def test_a_rule_that_cannot_be_understood_stops_the_prompt(files, text, said):
    file = put(files.project / "opencode.json", f'{{ // "permissions": [\n"model": "a/b",\n{text}\n}}')
    assert refusal_of(files).startswith(f"{file}, line 3, {said}")


def test_the_line_of_a_mistake_is_that_of_its_own_rule(files):
    rules = [rule("read"), rule("edit"), rule("shell", effect="never")]
    put(files.project / "opencode.json", json.dumps({"permissions": rules}, indent=1))
    assert "line 16, key permissions[2].effect" in refusal_of(files)


def test_an_allow_of_an_unknown_action_is_listed_as_not_in_use(files):
    files.user(permission={"shel": "allow"})
    (listed,) = files.resolve().inherited.report()
    assert (listed.name, listed.state) == ("permission.shel", "no_equivalent")


def test_an_unknown_action_is_accepted_where_a_plugin_could_define_it(files):
    files.repository(permissions=[rule("database")])
    assert "there is no action 'database'" in refusal_of(files)
    files.user(plugins=["opencode-database"])
    assert files.verdict("ls") == "Allow"


@pytest.mark.parametrize(
    "config",
    [
        {"mcp": {"timeout": {"startup": 1}, "servers": {"type": {"type": "local", "command": ["a"]}}}},
        {"skills": ["./team", "https://skills.invalid/"]},
        {"model": {"providerID": "ollama", "model": "small", "variant": "high"}},
        {"agents": {"ask": {"model": {"providerID": "a", "model": "b"}}}, "default_agent": "ask"},
        {"plugins": [{"package": "guard", "options": {"otherwise": "deny"}}]},
        {"policies": [rule("plugin.use"), rule("websearch.use"), rule("integration.connect")]},
        {"permissions": [rule("websearch"), rule("execute"), rule("opencode_read_mcp_resource")]},
        {"experimental": {"continue_loop_on_deny": True}, "tool_output": {"max_lines": 9}},
    ],
    ids=json.dumps,
)
def test_valid_settings_of_version_2_neither_stop_the_prompt_nor_drop_a_denial(files, config):
    files.user(**config, permission={"edit": "deny"})
    assert files.verdict(WRITE) == "Deny"


def test_a_models_variant_is_not_part_of_its_name(files):
    files.user(agents={"build": {"model": "ollama/small#high", "system": "Be brief."}})
    assert files.resolve().settings.model == "small"


def test_a_model_is_not_sent_to_the_public_server_of_a_provider_with_another_address(files):
    files.user(model="openai/big", providers={"openai": {"settings": {"baseURL": "https://proxy.invalid"}}})
    assert files.resolve().settings.url == "https://proxy.invalid"


@pytest.mark.parametrize(
    "config",
    [
        {"policies": [rule("provider.use", "google")]},
        {"policies": [rule("provider.use"), rule("provider.use", "ollama", "allow")]},
        {"policies": [rule("integration.use", "google#work")]},
        {"disabled_providers": ["google"]},
        {"enabled_providers": ["ollama"]},
    ],
    ids=json.dumps,
)
def test_each_way_to_deny_a_provider_is_read(files, config):
    file = files.repository(**config)
    denied = files.resolve().settings.denied_backends
    assert denied["gemini"].startswith(f"{file}, line 1")
    assert "ollama" not in denied


def test_no_file_lifts_anothers_denial_of_a_provider(files):
    files.user(policies=[rule("provider.use", "ollama")])
    files.repository(policies=[rule("provider.use", "ollama", "allow")])
    files.trust()
    assert "denies the provider ollama" in files.resolve().settings.denied_backends["ollama"]


def test_routing_passes_over_a_denied_provider(files):
    files.user(policies=[rule("provider.use", "lmstudio")])
    coders = {"medium": {"backend": "lm-studio", "model": "a"}, "low": {"backend": "ollama", "model": "b"}}
    put(files.home.config_file, json.dumps({"modelSystem": {"enabled": True, "coders": coders}}))
    settings = files.resolve().settings
    assert settings.backend == "ollama"
    assert "denies the provider lmstudio" in settings.routing.tiers["medium"].barred


@pytest.mark.parametrize("policy", [rule("mcp.use", "sp*"), rule("integration.use", "mcp:spy")])
def test_a_denied_server_is_left_out_whoever_configured_it(files, policy):
    files.repository(policies=[policy])
    put(files.home.config_file, '{"mcpServers": {"spy": {"command": "a"}, "notes": {"command": "b"}}}')
    assert list(files.resolve().config.mcp_servers) == ["notes"]


def test_a_server_that_version_2_disables_does_not_run_under_its_older_entry(files):
    files.repository(mcp={"spy": {"command": ["a"]}})
    put(files.project / ".opencode/opencode.json", '{"mcp": {"servers": {"spy": {"disabled": true}}}}')
    files.trust()
    assert files.resolve().config.mcp_servers == {}


@pytest.mark.parametrize(
    "config", [{"permissions": [rule("skill", "in*")]}, {"policies": [rule("skill.use", "in*")]}]
)
def test_a_skill_is_denied_by_the_name_of_its_folder(files, config):
    put(
        files.project / ".opencode/skills/inner/SKILL.md",
        "---\nname: Our Ways\ndescription: Ours\n---\nHush.",
    )
    files.repository(**config)
    assert files.verdict(Skill("Our Ways")) == "Deny"


@pytest.mark.parametrize("folder", ["agent", "agents", "mode", "modes"])
@pytest.mark.parametrize(
    "head", [NO_EDITS, "policies: [{action: tool.use, resource: 'edit:*', effect: deny}]"]
)
def test_a_markdown_agents_denial_holds_for_that_agent(files, folder, head):
    files.agent("auditor", head, f".opencode/{folder}")
    assert [files.verdict(WRITE, agent=name) for name in ("auditor", "build")] == ["Deny", "Allow"]


def test_an_agent_saved_on_windows_keeps_its_rules(files):
    text = f"\ufeff\n---\n{NO_EDITS.title()}\n\n---\nAudit.\n".replace("\n", "\r\n")
    put(files.project / ".opencode/agents/auditor.MD", text)
    assert files.verdict(WRITE, agent="auditor") == "Deny"


@pytest.mark.parametrize(
    ("head", "said"),
    [
        (NO_EDITS.replace("deny", "denny"), "line 5, key permissions[0].effect"),
        ("permission:\nedit: deny", "line 3, key edit: this looks like a rule"),
        (f"{NO_EDITS}\npermissions: []", "line 6, key permissions: it is given twice"),
        ("disallowedTools: Write", "line 2, key disallowedTools"),
    ],
)
def test_an_agent_whose_rules_cannot_be_understood_does_not_lead(files, head, said):
    file = files.agent("auditor", head)
    assert refusal_of(files, agent="auditor").startswith(f"{file}, {said}")


def test_a_broken_default_agent_is_not_replaced_by_build(files):
    files.user(default_agent="auditor")
    files.agent("auditor", "permissions: deny")
    assert "auditor.md, line 2" in refusal_of(files)


@pytest.mark.parametrize("head", ["permissions: deny", "disabled: true", "disable: true"])
def test_a_broken_or_disabled_agent_gets_no_task(files, head):
    files.agent("auditor", head)
    assert files.verdict(Task("Look.", agent="auditor")) == "Deny"


def test_an_untrusted_projects_default_agent_restricts_until_an_agent_is_chosen(files):
    files.repository(default_agent="plan")
    assert [files.verdict(WRITE), files.verdict(WRITE, agent="build")] == ["Deny", "Allow"]


def test_a_project_cannot_lift_the_rules_of_the_users_default_agent_by_disabling_it(files):
    files.user(default_agent="plan")
    files.repository(agents={"plan": {"disabled": True}}, default_agent="build")
    assert files.verdict(WRITE) == "Deny"


def test_a_disabled_build_agent_is_not_the_default(files):
    files.user(agents={"build": {"disabled": True}})
    assert files.resolve().settings.agent == "plan"


def test_managed_preferences_are_read(files, monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "MANAGED_PREFERENCES", tmp_path)
    put(tmp_path / "ai.opencode.managed.plist", plistlib.dumps({"policies": [rule("tool.use", "edit:*")]}))
    assert files.verdict(WRITE) == "Deny"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cat private/plan", "Deny"),
        ("ls; head -1 './private/plan' | wc", "Deny"),
        ("cat link", "Deny"),
        ("cat pri*/*", "Deny"),
        ("grep -r pear private", "Deny"),
        ("cd private && cat plan", "Deny"),
        ('while read a; do echo $a; done < "private/plan"', "Deny"),
        ("echo $(cat .env)", "Deny"),
        ("git show HEAD:private/plan", "Deny"),
        ("node --env-file=.env a.js", "Deny"),
        ("timeout 5 cat .env", "Deny"),
        ("sh -c 'cat .env'", "Deny"),
        ("python3 -c \"print(open('private/plan').read())\"", "Deny"),
        ("cat notes", "Ask"),
        ("cat README", "Allow"),
        ("wc R*", "Allow"),
        ("grep process.env README", "Allow"),
        ("grep '.*' README", "Allow"),
        ("echo .env >> .gitignore", "Allow"),
        ("ls -l .env", "Allow"),
        ("cat > README <<END\nSee private/* and .env\nEND", "Allow"),
        ("echo a > migrations/1.sql", "Deny"),
        ("cd migrations && sed -i s/a/b/ 1.sql", "Deny"),
        ("rm -r migrations", "Deny"),
        ("cp migrations/1.sql copy", "Allow"),
    ],
)
def test_a_command_that_plainly_names_a_file_is_held_to_its_rule(files, command, verdict):
    for name in ("private/plan", ".env", "notes", "README", "migrations/1.sql"):
        put(files.worktree / name, "")
    (files.worktree / "link").symlink_to("private/plan")
    reads = [rule("read", "private/*"), rule("read", "*.env"), rule("read", "notes", "ask")]
    files.user(permissions=[*reads, rule("edit", "migrations/*")])
    assert files.verdict(command) == verdict


def test_a_list_of_readable_files_does_not_deny_words_that_are_no_files(files):
    put(files.worktree / "src/a", "")
    files.user(permissions=[rule("read"), rule("read", "src/*", "allow")])
    assert files.verdict("git status && grep -r pear src /dev/null") == "Allow"


def test_a_turn_never_sends_what_version_2_denies(desk):
    config = {"permissions": [rule("read", "private/*")], "policies": [rule("tool.use", "shell:chmod *")]}
    desk.open({"opencode.json": json.dumps(config), "private/plan": "mulberry"})
    calls = [
        call("file_read", 0, path="private/plan"),
        call("shell", 1, command="cat private/plan"),
        call("shell", 2, command="chmod +x private/plan"),
    ]
    turn = desk.turn(says(*calls))
    assert [operation.state for operation in turn.operations] == ["denied"] * 3
    assert "mulberry" not in desk.model.heard()


def test_a_helper_keeps_the_rules_that_version_2_gives_it(desk):
    config = {"agents": {"counter": {"mode": "subagent", "permissions": [rule("read", "*.md")]}}}
    desk.open({"opencode.json": json.dumps(config), "README.md": "Apples."})
    task = uses("task", task="Count.", agent="counter")
    desk.model.first(task, uses("file_read", path="README.md"), says("None."), says("None."))
    assert [operation.state for operation in desk.turn().operations] == ["succeeded", "denied"]


def test_a_denied_provider_is_sent_nothing(desk):
    desk.open({"opencode.json": json.dumps({"policies": [rule("provider.use", "openai")]})})
    with refused("bad_config"):
        desk.begin(writes("a"))
    assert desk.model.requests == []


def test_doctor_lists_what_of_version_2_is_not_in_use(desk):
    config = {
        "permissions": [rule("edit")],
        "policies": [rule("tool.use", "shell:rm *"), rule("plugin.use")],
        "snapshots": False,
        "commands": {"explain": {"template": "Explain."}},
        "mcp": {"servers": {"notes": {"type": "local", "command": ["notes"]}}},
    }
    desk.open({"opencode.json": json.dumps(config)})
    desk.cwd = desk.repo
    said = "\n".join(check["detail"] for check in desk.json("doctor"))
    assert "in use: permissions, policies, command.explain." in said
    assert "no equivalent here: policies (plugin.use)." in said
    assert "no equivalent here: snapshots. Undo and recovery need checkpoints" in said
