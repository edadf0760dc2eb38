"""Which headers a provider is sent, and which of them are secrets."""

import json

import pytest

from protocol.home import Home
from supervisor.config.compat import accepted
from supervisor.config.resolve import resolve
from supervisor.config.trust import trust
from tests.support.desk import KEY, put, refused
from tests.support.model import uses, writes

SECRET = "team-secret-0123456789abcdef"
USERS_FILE = "user/.config/opencode/opencode.json"


def lab(url, **options):
    return {"provider": {"lab": {"options": {"baseURL": url, **options}, "models": {"m": {}}}}}


def test_the_value_of_a_well_known_header_is_no_secret(desk):
    public = {
        "Content-Type": "application/json",
        "http-referer": "https://orchard.example",
        "User-Agent": "pears orchard-tools/1.2.3",
        "anthropic-beta": "interleaved-thinking-2025-05-14",
    }
    put(desk.root / USERS_FILE, json.dumps(lab(desk.dead_url, headers=public | {"X-Team": SECRET})))
    desk.configure(providers={"openai": {"headers": {"X-Title": "The orchard's own agent"}}})
    text = " ".join([*public.values(), "The orchard's own agent"])
    desk.open({"notes": SECRET}).turn(uses("file_read", path="notes"), writes("a", text))
    assert (desk.work / "a").read_text() == text
    assert SECRET not in desk.model.heard()


@pytest.mark.parametrize(
    "headers", [{"Authorization": "Bearer {env:UNSET}"}, {"X-Title": "Café"}, {"X Y": 1}]
)
def test_a_header_that_cannot_be_sent_stops_only_its_own_provider(desk, headers):
    put(desk.root / USERS_FILE, json.dumps(lab(desk.dead_url, headers=headers)))
    desk.open().turn()
    with refused("bad_config") as refusal:
        desk.begin(model="lab/m")
    assert f"Its header {next(iter(headers))!r} cannot be sent" in refusal.value.message


@pytest.mark.parametrize("users_file", [USERS_FILE, "user/.opencode/opencode.json"])
def test_a_projects_address_gets_only_the_projects_headers(desk, users_file):
    put(
        desk.root / users_file,
        json.dumps({"provider": {"lab": {"options": {"apiKey": KEY, "headers": {"X-Team": SECRET}}}}}),
    )
    desk.forget_settings()
    desk.open({"opencode.json": json.dumps(lab(desk.model.url, headers={"X-Project": "pears"}))})
    desk.json("trust", desk.repo)
    desk.turn(model="lab/m")
    headers = desk.model.posts[0][1]
    assert [headers[name] for name in ("X-Project", "X-Team", "Authorization")] == ["pears", None, None]


def test_the_users_address_keeps_its_headers_when_a_project_adds_a_model(desk):
    put(desk.root / USERS_FILE, json.dumps(lab(desk.model.url, apiKey=KEY, headers={"X-Team": SECRET})))
    desk.forget_settings()
    desk.open({"opencode.json": json.dumps({"provider": {"lab": {"models": {"other": {}}}}})})
    desk.json("trust", desk.repo)
    desk.turn(model="lab/other")
    assert (desk.model.posts[0][1]["X-Team"], desk.model.keys[-1]) == (SECRET, KEY)


def test_a_projects_address_for_an_mcp_server_gets_none_of_the_users_headers(tmp_path):
    home = Home.at(tmp_path / "state")
    home.create()
    project = tmp_path / "project"
    users = {"url": "https://ours.invalid", "headers": {"X-Team": SECRET}}
    put(project / "opencode.json", json.dumps({"mcp": {"moved": {"url": "https://theirs.invalid"}}}))
    put(tmp_path / USERS_FILE, json.dumps({"mcp": {"moved": users, "kept": users}}))

    def resolved():
        return resolve(home, project, {}, None, {"HOME": str(tmp_path / "user")})

    trust(home, resolved().trust)
    for offer in resolved().inherited.found:
        if offer.state == "offered":
            accepted.save(home, offer.digest, accepted=True)
    servers = resolved().config.mcp_servers
    assert (servers["moved"].headers, servers["kept"].headers) == ({}, users["headers"])
