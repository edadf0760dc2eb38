"""How a browser gets in and stays in, and what a server on another port gains from that."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import eventually, put
from tests.support.model import says
from tests.ui.drivers import open_conversation, send, sign_in


class DevServer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.received.append(self.headers)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<h1>My app</h1>")

    def log_message(self, *_):
        pass


@pytest.fixture
def dev_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), DevServer) as server:
        server.received = []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def home_page(desk):
    return desk.ask(q.GetStatus()).url.partition("?")[0]


def launched_link(desk):
    """Runs `tinyharness`, and returns the argument that the browser's launcher was given."""
    arguments = desk.root / "arguments"
    desk.env["BROWSER"] = str(put(desk.root / "launcher", f"#!/bin/sh\necho \"$@\" > '{arguments}'\n", 0o755))
    assert desk.cli("open").returncode == 0
    return arguments.read_text().strip()


def follow_link_from(page, dev_server, address):
    page.goto(dev_server.url)
    page.evaluate("(address) => { location.href = address; }", address)


def test_another_port_is_sent_no_cookie_and_no_referrer(page, desk, dev_server):
    desk.open().turn(says(f"Open [the app]({dev_server.url})."))
    open_conversation(page, desk)
    page.get_by_role("link", name="the app").click()
    eventually(lambda: page.evaluate("true") and dev_server.received)
    assert page.context.cookies() == []
    assert {"Cookie", "Referer", "Authorization"}.isdisjoint(dev_server.received[0].keys())


def test_another_ports_cookies_do_not_lock_the_user_out(page, desk, dev_server):
    open_conversation(page, desk.open())
    conversation = page.url
    page.goto(dev_server.url)
    page.evaluate("for (let n = 0; n < 30; n++) document.cookie = `big${n}=${'x'.repeat(4000)}`")
    page.goto(conversation)
    send(page, "Hello.")
    expect(page.get_by_text("Done.")).to_be_visible()


def test_a_link_with_a_wrong_token_does_not_sign_the_user_out(page, desk, dev_server):
    sign_in(page, desk.open())
    follow_link_from(page, dev_server, f"{home_page(desk)}?token=wrong")
    expect(page.get_by_role("link", name="orchard")).to_be_visible()


def test_another_port_cannot_put_words_into_the_prompt(page, desk, dev_server):
    sign_in(page, desk.open())
    follow_link_from(page, dev_server, f"{home_page(desk)}sessions/{desk.id}#prompt=Fell+the+trees")
    expect(page.locator("body.loaded")).to_be_visible()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("")


def test_a_bookmark_opens_in_a_new_tab_after_a_restart(page, desk):
    desk.open().turn(says("Plums are pruned."))
    open_conversation(page, desk)
    bookmark = page.url
    desk.stop()
    desk.start()
    tab = page.context.new_page()
    tab.goto(bookmark)
    expect(tab.get_by_text("Plums are pruned.")).to_be_visible()


def test_the_link_from_status_signs_in_after_a_restart(page, desk):
    link = desk.open().json("status")["url"]
    desk.stop()
    desk.start()
    page.goto(link)
    expect(page.get_by_role("link", name="orchard")).to_be_visible()
    assert urlsplit(page.url).query == ""


def test_back_returns_to_the_previous_page(page, desk):
    open_conversation(page, desk.open())
    page.go_back()
    expect(page.get_by_role("heading", name="Sessions")).to_be_visible()


def test_a_signed_out_tab_follows_once_another_has_signed_in(page, desk):
    page.goto(home_page(desk.open()))
    expect(page.get_by_role("heading", name="Not signed in")).to_be_visible()
    sign_in(page.context.new_page(), desk)
    expect(page.get_by_role("link", name="orchard")).to_be_visible()


def test_the_launcher_is_not_given_the_lasting_token(desk):
    token = desk.ask(q.GetStatus()).url.partition("token=")[2]
    assert token not in launched_link(desk)


def test_the_launchers_link_signs_in_only_one_browser(browser, page, desk):
    link = launched_link(desk.open())
    page.goto(link)
    expect(page.get_by_role("link", name="orchard")).to_be_visible()
    with browser.new_context() as stranger:
        other = stranger.new_page()
        other.goto(link)
        expect(other.get_by_role("heading", name="Not signed in")).to_be_visible()
