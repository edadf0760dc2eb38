"""OpenCode's configs, of both versions."""

import json

import pytest
from hypothesis import example
from hypothesis import strategies as st

from protocol.home import Home
from supervisor.config.resolve import resolve
from supervisor.config.trust import trust
from supervisor.policy.permissions import ruling
from tests.limits.fuzzing import (
    as_text,
    assert_can_be_stored,
    folder_with,
    fuzz,
    near,
    or_a_clear_error,
    texts,
)

URL = "http://localhost:1/v1"
MODEL = {"limit": {"context": 9, "output": 9}, "cost": {"input": 1, "output": 2}, "body": {"seed": 1}}
RULE = {"action": "shell", "resource": "git *", "effect": "ask"}
VERSION_1 = [
    {
        "model": "mine/m",
        "small_model": "mine/m",
        "provider": {
            "mine": {
                "npm": "@ai-sdk/openai-compatible",
                "env": ["A"],
                "options": {"baseURL": URL, "apiKey": "{env:A}", "headers": {"A": "b"}},
                "models": {"m": MODEL | {"variants": {"high": {"reasoningEffort": "high"}}}},
            }
        },
    },
    {
        "default_agent": "a",
        "agent": {"a": {"prompt": "{file:a}", "model": "openai/m", "steps": 3, "tools": {"write": False}}},
        "command": {"c": {"template": "!`ls` $1", "agent": "a"}},
    },
    {
        "mcp": {"a": {"type": "local", "command": ["a"], "timeout": 9}, "b": {"url": URL, "oauth": {}}},
        "formatter": {"f": {"command": ["f", "$FILE"], "extensions": [".py"], "environment": {"A": "b"}}},
    },
    {"instructions": ["*.md"], "skills": {"paths": ["~/s"]}, "plugin": ["p"], "disabled_providers": ["groq"]},
    {"permission": {"edit": "ask", "read": {"~/a/*": "deny"}, "external_directory": {"../*": "allow"}}},
]
VERSION_2 = [
    {
        "model": {"providerID": "mine", "model": "m", "variant": "v"},
        "providers": {
            "mine": {
                "package": "@opencode/ai/providers/openai-compatible",
                "settings": {"baseURL": URL},
                "headers": {"A": "b"},
                "models": {"m": {"modelID": "n", "cost": [{"input": 1}], "variants": [{"id": "v"}]}},
            }
        },
    },
    {
        "agents": {"build": {"system": "A.", "permissions": [RULE]}, "title": {"model": "openai/m"}},
        "commands": {"c": {"template": "A.", "subagent": True}},
    },
    {
        "mcp": {
            "timeout": {"startup": 9},
            "servers": {"a": {"url": URL, "oauth": {"callback_port": 1}, "timeout": {"execution": 9}}},
        },
        "skills": ["s"],
        "websearch": {"provider": "exa"},
    },
    {
        "permissions": [RULE],
        "experimental": {"policies": [{"action": "provider.use", "resource": "groq", "effect": "deny"}]},
    },
]
DENIALS = [
    {"permission": {"bash": {"rm *": "deny"}}},
    {"permissions": [{"action": "shell", "resource": "rm *", "effect": "deny"}]},
]
PLACES = [".config/opencode/opencode.json", "project/opencode.jsonc", "project/below/opencode.json"]


def resolutions(files):
    """The settings before the project is trusted, and after."""
    with folder_with({"project/a": "A.", **files}) as root:
        home = Home.at(root / "ours")
        home.create()
        for _ in range(2):
            resolved = resolve(home, root / "project", {}, None, {"HOME": str(root)}, whole=False)
            assert_can_be_stored(resolved.settings.for_journal())
            assert_can_be_stored([resolved.warnings, resolved.inherited.report(), resolved.trust], object)
            yield resolved
            trust(home, resolved.trust)


def denies_removing(lists):
    rule = ruling(lists, "shell", "rm a")
    return rule and rule.action == "deny"


@pytest.mark.parametrize("values", [*VERSION_1, *VERSION_2])
def test_the_configs_to_damage_are_valid(values):
    assert list(resolutions({PLACES[1]: json.dumps(values)}))[-1].trust.trusted


@fuzz(near(*VERSION_1) | near(*VERSION_2), st.sampled_from(PLACES), st.sampled_from(DENIALS))
def test_no_config_loses_another_files_denial(values, place, denial):
    with or_a_clear_error():
        for resolved in resolutions({place: as_text(values), ".opencode/opencode.json": json.dumps(denial)}):
            assert denies_removing(resolved.settings.permissions)


@example("//\u2028a: [\n]")
@fuzz(
    texts(
        """{ } [ ] , : ' " \\ // /* */ a: 'a': {a: 0x1 +1 .5 NaN "\\ud800" \\u0061""",
        "a:1,",
        "a:[\n]",
        "//\r",
        "//\u2028",
    )
)
def test_text_around_a_denial_is_refused_or_leaves_it(text):
    with or_a_clear_error("opencode.json"):
        for resolved in resolutions({PLACES[0]: f'{{permission: {{bash: "deny"}}, x: 1, {text}\n}}'}):
            assert denies_removing(resolved.settings.permissions)


YAML_VALUES = [
    *("1", "a", "null", "[]", "{}"),
    *("[a]", "{1: a}", "{a: {1: a}}", "2026-01-01", "{2026-01-01: a}", ".nan", "!!binary /w==", "!!set {a}"),
    *('"\\ud800"', '"\\0"', "{null: deny}", "!!int a", "!!bool a", "!!timestamp a", "!!float", "="),
]
YAML_KEYS = "description model mode steps tools permissions policies options disable variant 1 <<"


@example({"mode": '"\\ud800"'})
@example({"model": "{2026-01-01: a}"})
@example({"description": "!!float"})
@example({"description": "!!timestamp a"})
@example({"description": "!!bool a"})
@fuzz(st.dictionaries(st.sampled_from(YAML_KEYS.split()), st.sampled_from(YAML_VALUES), max_size=2))
def test_an_agents_front_matter_keeps_its_denial(fields):
    head = "".join(f"{key}: {value}\n" for key, value in fields.items())
    text = f"---\n{head}permission:\n  bash: deny\n---\nWork."
    for resolved in resolutions({"project/.opencode/agents/a.md": text}):
        assert denies_removing(resolved.inherited.restrictions("a"))
