"""A provider that OpenCode's policies deny is never contacted, and the user can still leave it."""

import contextlib
import json

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from tests.support.desk import put, refused


def denying(provider):
    return json.dumps({"policies": [{"action": "provider.use", "resource": provider, "effect": "deny"}]})


@pytest.mark.parametrize("command", ["/backend mlx", "/models mlx/scripted"])
def test_a_session_can_switch_away_from_it(desk, command):
    desk.env["MLX_BASE_URL"] = desk.model.url
    desk.open({"opencode.json": denying("openai")})
    assert desk.ask(q.GetSettings(desk.id)).backend == "openai"
    desk.command(command)
    desk.turn()
    with refused("bad_config"):
        desk.command("/models openai/scripted")


@pytest.mark.parametrize(
    "command",
    ["/compact", "/handoff", "/model", "/models", "/doctor", "/doctor provider", "/doctor deep all"],
)
def test_no_command_reaches_it_when_it_is_only_the_default(desk, command):
    desk.forget_settings()
    desk.env["OLLAMA_BASE_URL"] = desk.model.url
    desk.open({"opencode.json": denying("ollama")})
    with contextlib.suppress(Refusal):
        desk.command(command)
    assert (desk.model.keys, desk.ask(q.Show(desk.id)).turns) == ([], [])


def test_a_probe_of_every_server_passes_over_it(desk):
    desk.env["MLX_BASE_URL"] = desk.model.url.replace("/v1", "/denied/v1")
    asked = []
    desk.model.routes["/denied/v1/models"] = asked.append
    desk.open({"opencode.json": denying("mlx")}).command("/doctor deep all")
    assert asked == []


def test_set_up_neither_offers_nor_tries_it(desk):
    desk.forget_settings()
    desk.env["MLX_BASE_URL"] = desk.model.url
    put(desk.root / "user/.config/opencode/opencode.json", denying("mlx"))
    assert desk.ask(q.FindProviders()) == []
    for request in (q.ListModels("mlx", desk.model.url), q.SaveSetup("mlx", desk.model.url, "m", "never")):
        with refused("bad_config"):
            desk.ask(request)
    assert desk.model.keys == []
