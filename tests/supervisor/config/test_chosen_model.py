"""A model is a provider and a name together, and saving one setting changes no other."""

import pytest

from protocol import records as r
from protocol import requests as q
from protocol.fold import fold
from supervisor.config.files import read_json
from supervisor.config.resolve import resolve
from tests.support.model import Model


@pytest.fixture
def hosted(desk):
    desk.forget_settings()
    other = Model()
    yield other
    other.close()


def saved(desk):
    return read_json(desk.home.config_file).values


@pytest.mark.parametrize("new_backend", ["compatible", "openrouter"])
@pytest.mark.parametrize("choice", ["/model small", "/models small"])
def test_a_sessions_model_stays_on_its_server_when_the_default_changes(desk, hosted, choice, new_backend):
    desk.env = {name: value for name, value in desk.env.items() if not name.endswith("_BASE_URL")}
    desk.configure(backend="compatible", baseUrl=desk.model.url, modelOverride="usual")
    desk.open().command(choice)
    desk.configure(backend=new_backend, baseUrl=hosted.url, modelOverride="big")
    desk.turn()
    assert ([request["model"] for request in desk.model.requests], hosted.requests) == (["small"], [])


def test_a_model_that_an_earlier_release_stored_alone_stays_where_it_last_ran(desk):
    desk.open().turn()
    entries = desk.entries()
    alone = r.Entry(len(entries) + 1, 0, 1, r.SettingsChanged({"modelOverride": "scripted"}))
    settings = resolve(desk.home, fold([*entries, alone]), {"BACKEND": "openrouter"}).settings
    assert (settings.backend, settings.url) == ("openai", desk.model.url)


def test_saving_the_level_saves_nothing_else_and_asks_no_model(desk):
    desk.configure(maxSteps=9)
    desk.json("setup", "--approval", "commands-only")
    assert (saved(desk), desk.model.side_requests) == ({"maxSteps": 9, "approvalPolicy": "commands-only"}, [])


def test_saving_a_model_keeps_the_address_and_the_level(desk, hosted):
    before = {"backend": "compatible", "baseUrl": hosted.url, "modelOverride": "a", "approvalPolicy": "never"}
    desk.env = {name: value for name, value in desk.env.items() if not name.endswith("_BASE_URL")}
    desk.configure(**before)
    desk.json("setup", "--backend", "compatible", "--model", "b")
    assert saved(desk) == before | {"modelOverride": "b"}


def test_set_up_offers_the_address_that_the_environment_gives(desk):
    assert desk.ask(q.ListAddresses())["openrouter"] == desk.dead_url
