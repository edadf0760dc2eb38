import re
import urllib.request

import pytest

from protocol import requests as q
from tests.support.desk import refused
from tests.support.extensions import notices
from tests.support.mcp_servers import ALLOWED, Guarded, served
from tests.support.model import says, uses


@pytest.fixture
def guarded(desk):
    server = Guarded()
    desk.env |= dict.fromkeys(("HTTP_PROXY", "ALL_PROXY"), desk.dead_url.removesuffix("/v1"))
    with served(server.at) as url:
        desk.configure(mcpServers={"p": {"url": f"{url}/mcp"}}, rules=ALLOWED)
        yield server


def browse(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as page:
        return page.read()


def presses(desk):
    desk.turn(uses("mcp__p__press", apples="7"))
    return desk.model.results()[-1] == "7 pressed"


def test_a_sign_in_from_the_command_line_is_kept_like_a_key_refreshed_and_forgotten(desk, guarded):
    with desk.in_background("mcp", "login", "p") as command:
        command.stderr.readline()
        url = command.stderr.readline().strip()
        assert url.startswith(f"{guarded.url}/authorization?")
        browse(url)
        assert command.wait(60) == 0
    assert presses(desk.open())
    assert "signed in" in desk.command("/mcp")

    guarded.valid.clear()
    desk.kill("supervisor")
    assert presses(desk)
    assert guarded.grants == ["authorization_code", "refresh_token"]
    assert desk.files_holding(guarded.issued[-1]) == ["auth.json"]
    assert desk.home.auth_file.stat().st_mode & 0o077 == 0
    desk.turn(says("Done."), prompt=f"I found {guarded.issued[-2]}.")
    assert guarded.issued[-2] not in desk.model.heard()

    assert desk.json("mcp", "logout", "p") == {"signed_out": True}
    assert desk.files_holding(guarded.issued[-1]) == []
    assert "/mcp login p" in notices(desk.turn(says("Done.")))[0]


def test_a_turn_says_how_to_sign_in_and_the_next_one_has_the_tools(desk, guarded):
    for _ in range(3):
        assert "HTTP 401: sign in with `/mcp login p`" in notices(desk.open().turn())[0]
    browse(re.search("<(.*)>", desk.command("/mcp login p"))[1])
    desk.ask(q.SignInToServer("p", wait=True))
    assert presses(desk)


def test_a_server_that_registers_no_clients_takes_one_that_the_user_registered(desk, guarded):
    guarded.registers = False
    with refused("bad_config") as caught:
        desk.ask(q.SignInToServer("p"))
    assert "oauth.clientId" in caught.value.message
    guarded.clients["mine"] = secret = "made-up-client-secret"
    server = {"url": f"{guarded.url}/mcp", "oauth": {"clientId": "mine", "clientSecret": secret}}
    desk.configure(mcpServers={"p": server}, rules=ALLOWED)
    browse(desk.ask(q.SignInToServer("p")).url)
    desk.ask(q.SignInToServer("p", wait=True))
    assert presses(desk.open())
    exported = desk.json("profile", "export", desk.root / "profile.tar.gz")
    assert "mcpServers.p.oauth.clientSecret" in exported["left_out"]


def test_a_declined_sign_in_and_a_remote_client_are_refused(desk, guarded):
    asked = dict(urllib.parse.parse_qsl(desk.ask(q.SignInToServer("p")).url.partition("?")[2]))
    browse(f"{asked['redirect_uri']}?error=access_denied&state={asked['state']}")
    with refused("provider_failed"):
        desk.ask(q.SignInToServer("p", wait=True))
    with refused("bad_request"):
        desk.ask(q.SignInToServer("p"), "telegram")
