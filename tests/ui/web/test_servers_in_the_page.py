from playwright.sync_api import expect

from protocol import requests as q
from tests.support.mcp_servers import Guarded, served


def test_the_settings_sign_in_to_a_server_and_out_again(make_desk, forks_with_mcp, page):
    desk = make_desk(forks=forks_with_mcp)
    server = Guarded()
    with served(server.at) as url:
        desk.configure(mcpServers={"press": {"url": f"{url}/mcp"}})
        page.goto(desk.ask(q.GetStatus()).url)
        page.get_by_role("link", name="Settings").click()
        card = page.get_by_role("form", name="Server press")
        card.get_by_role("button", name="Sign in").click()
        card.get_by_role("link", name="Go on at 127.0.0.1").click()
        card.get_by_role("button", name="Sign out").click()
        expect(card.get_by_role("button", name="Sign in")).to_be_visible()
    assert server.grants == ["authorization_code"]
    assert desk.files_holding(server.issued[-1]) == []
