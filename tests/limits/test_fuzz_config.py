"""Our own config: reading it, resolving it, and saving a setting into it."""

import json
import re

import msgspec
from hypothesis import example
from hypothesis import strategies as st

from protocol.home import Home
from protocol.preferences import Config
from protocol.settings import SETTING_VARIABLES
from supervisor.config import comments
from supervisor.config.files import read_json, write_json
from supervisor.config.resolve import resolve
from tests.limits.fuzzing import (
    DEEP,
    as_text,
    assert_can_be_stored,
    folder_with,
    fuzz,
    near,
    or_a_clear_error,
    texts,
)

DEFAULTS = json.loads(msgspec.json.encode(Config()))
CHOSEN = {
    "backend": "mine",
    "baseUrl": "http://localhost:1/v1",
    "modelOverride": "m",
    "mode": "edit",
    "maxSteps": 9,
    "tools": ["shell", "grep"],
    "rules": {"allow": ["shell:ls", "read:~/data"], "deny": ["network"]},
    "permissions": [[["bash", "rm *", "deny"]]],
    "providers": {"mine": {"baseUrl": "http://localhost:1", "model": "m", "headers": {"A": "b"}}},
    "models": {"m": {"contextTokens": 9, "inputUsd": 1, "options": {"seed": 1}}},
    "mcpServers": {"a": {"command": "a", "args": ["b"]}, "b": {"url": "http://localhost:1"}},
    "webSearch": {"service": "searxng", "url": "http://localhost:1"},
    "formatters": {"*.py": "a {file}"},
}
configs = near(CHOSEN) | near(*({key: value} for key, value in DEFAULTS.items()))
GAPS = ["", "", " ", "\n", "/**/", "/* , ] */", '// "a": {\n', "/*/ // */", "// */\n", "/*\n*/"]
small = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0, "", "//", "/*", '",]', "\\", "é"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(st.sampled_from("abc"), small)


@st.composite
def commented(draw):
    values = draw(objects)
    gaps = st.sampled_from(GAPS)
    text, previous = "", "{"
    for token in re.findall(r'"(?:\\.|[^"\\])*"|[\w.]+|\S', json.dumps(values)):
        if token in "]}" and previous not in "[{" and draw(st.booleans()):
            text += draw(gaps) + ","
        text += draw(gaps) + token
        previous = token
    return text + draw(gaps), values


def spelled(values):
    """Python takes `1` for `True`, and a setting does not."""
    return json.dumps(values, sort_keys=True)


@example(('{"a": [1]} // A.', {"a": [1]}), {"a": [True]})
@fuzz(commented(), objects)
def test_saving_keeps_every_comment_and_writes_exactly_the_values(written, wanted):
    text, values = written
    with folder_with({"config.json": text}) as root:
        path = root / "config.json"
        assert spelled(read_json(path).values) == spelled(values)
        write_json(path, wanted)
        assert spelled(read_json(path).values) == spelled(wanted)
        assert sorted(comments.comments_in(path.read_text())) == sorted(comments.comments_in(text))


@example("/*/")
@example("\u2028// A.")
@fuzz(texts("""{ } [ ] , : " \\ // /* */ /*/ "a": "a":1 {"a": NaN "version": "\\ud800" """))
def test_a_setting_can_be_saved_over_any_text(text):
    with folder_with({"config.json": text}) as root:
        with or_a_clear_error("config.json"):
            read_json(root / "config.json")
        write_json(root / "config.json", {"a": [1]})
        assert read_json(root / "config.json").values == {"a": [1]}


@example({"workerTimeoutSec": float("inf")}, "ours")
@example({"modelOverride": "m", "models": {"m": {"options": {"a": DEEP}}}}, "ours")
@fuzz(configs, st.sampled_from(["ours", "project"]))
def test_a_config_is_refused_or_gives_settings_that_can_be_journaled(values, whose):
    with folder_with({"project/a": ""}) as root:
        home = Home.at(root / "ours")
        home.create()
        path = home.config_file if whose == "ours" else root / "project/agent.config.json"
        path.write_text(f"// Mine.\n{as_text(values)}")
        with or_a_clear_error():
            resolved = resolve(home, root / "project", {}, None, {"HOME": str(root)})
            assert_can_be_stored(resolved.settings.for_journal())
            assert_can_be_stored(resolved.warnings)
            if whose == "ours" and values.get("rules") == CHOSEN["rules"]:
                assert "network" in resolved.settings.rules.deny
            saved = read_json(path).values | {"effort": "low"}
            write_json(path, saved)
            assert spelled(read_json(path).values) == spelled(saved)


@fuzz(st.sampled_from(list(SETTING_VARIABLES)), texts("""1 .5 e9 - nan inf null true , shell edit " ' = #"""))
def test_a_variable_is_refused_by_name_and_a_dotenv_file_only_warns(name, value):
    with folder_with({"project/.env": f"{name}={value}\n"}) as root:
        home = Home.at(root / "ours")
        assert_can_be_stored(resolve(home, root / "project", {}, whole=False).settings)
        with or_a_clear_error(name):
            assert_can_be_stored(resolve(home, None, {name: value}, whole=False).settings)
