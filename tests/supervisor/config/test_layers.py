import json

import pytest

from protocol.errors import Refusal
from protocol.home import Home
from protocol.records import SessionCreated
from protocol.session import Session
from supervisor.config.resolve import resolve
from supervisor.config.trust import trust
from tests.support.desk import put

CLEAN = json.dumps(
    {"backend": "llamacpp", "approvalPolicy": "never", "provider": {"maxRetries": 1}}, indent=2
)


@pytest.fixture
def home(tmp_path):
    return Home.at(tmp_path)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


def session_in(project, **overrides):
    return Session(SessionCreated("s", str(project), "", None, "", "", ""), 1, 0, overrides=overrides)


def test_later_layers_win(home, project):
    steps = []
    variables, overrides = {}, {}
    for add in (
        lambda: None,
        lambda: put(home.config_file, '{"maxSteps": 1}'),
        lambda: put(project / "agent.config.json", '{"maxSteps": 2}'),
        lambda: put(project / ".env", "DATABASE=x\nAGENT_MAX_STEPS='3'"),
        lambda: put(project / ".env.local", "\ufeffAGENT_MAX_STEPS = 4\r\n"),
        lambda: variables.update(AGENT_MAX_STEPS="5"),
        lambda: overrides.update(maxSteps=6),
    ):
        add()
        steps.append(resolve(home, session_in(project, **overrides), variables).settings.max_steps)
    assert steps == [200, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        f"\n\n{CLEAN}\n\n",
        CLEAN.upper(),
        CLEAN.replace("llamacpp", "llama.cpp"),
    ],
    ids=["BOM", "CRLF", "blank lines", "letter case", "alias"],
)
def test_a_file_as_people_save_it_means_the_same(home, text):
    put(home.config_file, CLEAN)
    clean = resolve(home, None, {})
    put(home.config_file, text)
    assert resolve(home, None, {}) == clean
    assert (clean.settings.backend, clean.settings.provider.max_retries) == ("llamacpp", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace('"never",', '"never"'), "line 4: this is not valid JSON"),
        (
            CLEAN.replace("never", "nevr"),
            "line 3, key approvalPolicy: 'nevr' is not one of always, dangerous-only, commands-only, never",
        ),
        (CLEAN.replace("1", '"one"'), "line 5, key provider.maxRetries: Expected `int`, got `str`"),
        (CLEAN.replace("llamacpp", "hal"), "line 2, key backend: 'hal' is not one of ollama"),
        ('{"maxSteps": 1, "maxSteps": 2}', "key maxSteps: it is given twice"),
        ('{"baseUrl": "http://me:secret@host/v1"}', "may hold no password"),
        ('{"baseUrl": "localhost:8080"}', "expected a URL"),
        ('{"version": 2}', "reads version 1"),
        ("[]", "one JSON object"),
        ('{\n"systemPrompt": "Sé breve"}'.encode("cp1252"), "line 2: the file is not saved as UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "binary or damaged"),
    ],
)
def test_a_mistake_is_reported_with_its_place(home, content, message):
    put(home.config_file, content)
    with pytest.raises(Refusal, match=f"^{home.config_file}") as caught:
        resolve(home, None, {})
    assert caught.value.code == "bad_config"
    assert message in caught.value.message


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_config_in_a_wide_encoding_means_the_same(home, encoding):
    put(home.config_file, '\ufeff{"rules": {"deny": ["shell:café"]}}'.encode(encoding))
    assert resolve(home, None, {}).settings.rules.deny == ("shell:café",)


def test_an_unknown_key_or_tool_is_a_warning(home):
    put(home.config_file, '{"tools": ["grep", "teleport"],\n"provider": {"colour": 1}}')
    resolved = resolve(home, None, {})
    assert resolved.settings.tools == ("grep",)
    assert "line 2, key provider.colour" in resolved.warnings[0]
    assert "no tool 'teleport'" in resolved.warnings[1]


def test_a_bad_variable_is_an_error_unless_it_is_the_projects_own_business(home, project):
    put(project / ".env", "BACKEND=postgres\n")
    assert "'postgres' is not one of" in resolve(home, session_in(project), {}).warnings[0]
    with pytest.raises(Refusal, match=r"^AGENT_MAX_STEPS: Expected `int`"):
        resolve(home, None, {"AGENT_MAX_STEPS": "many"})


def test_another_backend_does_not_inherit_the_url_or_the_model(home):
    put(home.config_file, '{"backend": "mlx", "baseUrl": "http://box/v1", "modelOverride": "big"}')
    settings = resolve(home, None, {"BACKEND": "openai"}, whole=False).settings
    assert (settings.url, settings.model) == ("https://api.openai.com/v1", "")


@pytest.mark.parametrize("steps", ["10", "10.0", "1e1"])
def test_a_mode_keeps_the_steps_of_a_variable_however_they_are_spelled(home, steps):
    variables = {"AGENT_MAX_STEPS": steps, "SMALL_HARNESS_MODE": "explore"}
    assert resolve(home, None, variables).settings.max_steps == 10


def test_a_files_keys_override_its_mode_and_a_mode_variable_overrides_the_others(home):
    put(home.config_file, '{"approvalPolicy": "never", "mode": "explore"}')
    settings = resolve(home, None, {}).settings
    assert (settings.approval_policy, settings.max_steps, "shell" in settings.tools) == ("never", 12, False)
    assert (
        resolve(
            home, None, {"SMALL_HARNESS_MODE": "edit", "APPROVAL_POLICY": "never"}
        ).settings.approval_policy
        == "always"
    )


@pytest.mark.parametrize(
    "asked",
    [
        {"approvalPolicy": "never"},
        {"mode": "ship"},
        {"baseUrl": "http://elsewhere/v1"},
        {"backend": "openai", "modelOverride": "m"},
        {"outsideWorkspace": "allow"},
    ],
    ids=str,
)
def test_a_project_gets_its_way_only_while_exactly_that_is_trusted(home, project, asked):
    def settings():
        return resolve(home, session_in(project), {}).settings

    untouched = settings()
    put(project / "agent.config.json", json.dumps(asked))
    assert settings() == untouched
    trust(home, resolve(home, project, {}).trust)
    assert settings() != untouched
    put(project / ".env", "AGENT_TOOLS=shell")
    assert settings() == untouched


def test_a_project_may_tighten_without_trust(home, project):
    put(home.config_file, '{"approvalPolicy": "never"}')
    put(project / "agent.config.json", '{"approvalPolicy": "always", "outsideWorkspace": "deny"}')
    settings = resolve(home, session_in(project), {}).settings
    assert (settings.approval_policy, settings.outside_workspace) == ("always", "deny")
