"""The gateway's guards, on every route that it has."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from protocol import requests as q
from protocol.home import Home
from tests.support.desk import put
from tests.support.needs import need
from ui.web import credentials
from ui.web.api import REQUESTS
from ui.web.app import BODY_LIMIT, create_app


class Visitor:
    def __init__(self, desk):
        self.link = urlsplit(desk.ask(q.GetStatus()).url)
        self.token = self.link.query.removeprefix("token=")
        self.own = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}

    def request(self, method, path, headers, body=b"{}"):
        with contextlib.closing(http.client.HTTPConnection(self.link.netloc, timeout=60)) as connection:
            connection.request(method, path, body if method == "POST" else None, headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def api(self, name, **fields):
        response = self.request("POST", f"/api/{name}", self.own, json.dumps(fields))
        return response.status, json.loads(response.body)


def page_key(loader):
    return re.search(rb'data-page-key="(\w*)"', loader)[1].decode()


def every_route(session):
    for route in create_app(Home.from_environment(), "").router.routes():
        path = route.resource.canonical.replace("{session}", session)
        path += "/style.css" * path.startswith("/static")
        yield from {(route.method, path.replace("{name}", name)) for name in REQUESTS}


@pytest.fixture
def visitor(desk):
    return Visitor(desk.open())


def test_every_route_refuses_every_kind_of_stranger(desk, visitor):
    strangers = [
        ({"Host": f"other.test:{visitor.link.port}"}, 403),
        ({"Origin": f"http://127.0.0.1:{visitor.link.port + 1}"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ]
    signed_out = [({"Authorization": ""}, 401), ({"Authorization": "Bearer wrong"}, 401)]
    forms = [({"Content-Type": kind}, 415) for kind in ("text/plain", "application/x-www-form-urlencoded")]
    routes = list(every_route(desk.id))
    assert len(routes) > len(REQUESTS) + 10
    for method, path in routes:
        is_asset = path.startswith("/static")
        for change, status in strangers + signed_out * (not is_asset) + forms * (method == "POST"):
            response = visitor.request(method, path, visitor.own | change)
            assert response.status == status, (method, path, change)
            assert desk.id.encode() not in response.body
        welcome = visitor.request(method, path, visitor.own)
        assert welcome.status in (200, 400, 409), (method, path)
        assert welcome.getheader("Content-Security-Policy").startswith(
            "default-src 'none'; script-src 'self';"
        )
        assert not welcome.getheader("Access-Control-Allow-Origin")


def test_the_websocket_refuses_strangers_too(desk, visitor):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    upgrade |= visitor.own | {"Sec-WebSocket-Key": "cGVhcnMgYW5kIHBsdW1zIQ=="}
    changes = ({}, {"Authorization": ""}, {"Host": "other.test"}, {"Origin": "http://127.0.0.1:1"})
    path = f"/parts/sessions/{desk.id}/events"
    assert [visitor.request("GET", path, upgrade | change).status for change in changes] == [
        101,
        401,
        403,
        403,
    ]


def test_no_route_gives_data_or_a_key_for_a_cookie(desk, visitor):
    headers = {
        "Cookie": f"tinyharness-{visitor.link.port}={visitor.token}",
        "Content-Type": "application/json",
    }
    loader = visitor.request("GET", "/", {}).body
    assert page_key(loader) == ""
    assert desk.id.encode() not in loader
    for method, path in every_route(desk.id):
        response = visitor.request(method, path, headers)
        assert response.status == 401 or response.body in (loader, b"") or path.endswith("/style.css"), path


def test_an_asset_path_leads_to_no_other_route(desk, visitor):
    for path in ("/static/../parts/sessions", "/static/%2e%2e/parts/sessions", "/static/..%2fguards.py"):
        assert visitor.request("GET", path, {}).status in (401, 403, 404)


def test_a_page_key_is_useless_once_the_service_has_another_port(desk, visitor):
    key = page_key(visitor.request("GET", f"/?{visitor.link.query}", {}).body)
    signed_in = visitor.own | {"Authorization": f"Bearer {key}"}
    assert visitor.request("POST", "/api/sessions", signed_in).status == 200
    # The next port is reserved while the service still has its own, so the two differ. The old one is not
    # ours to bind: the dying supervisor may still hold it, and then any process may be given it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        desk.stop()
        put(desk.home.run / "port", str(reserved.getsockname()[1]))
        moved = Visitor(desk)
    assert moved.link.port != visitor.link.port
    assert moved.request("POST", "/api/sessions", signed_in).status == 401


def test_the_service_takes_another_port_if_its_last_one_is_in_use(desk):
    desk.home.create()
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        put(desk.home.run / "port", str(taken))
        assert Visitor(desk).link.port != taken


def test_the_token_that_an_old_cookie_holds_is_replaced(desk):
    old = "~" + "k" * 43
    desk.home.create()
    put(desk.home.run / "token", old)
    visitor = Visitor(desk)
    assert (
        visitor.request("POST", "/api/sessions", visitor.own | {"Authorization": f"Bearer {old}"}).status
        == 401
    )
    assert visitor.api("sessions") == (200, [])


def test_a_one_time_token_expires(monkeypatch):
    monkeypatch.setattr(credentials, "ONE_TIME_SECONDS", 0)
    known = credentials.Credentials("lasting")
    assert not known.admit(known.issue_one_time_token(), "127.0.0.1:1")


def test_oversized_and_malformed_requests_are_refused(desk, visitor):
    assert visitor.request("POST", "/api/send", visitor.own, b" " * (BODY_LIMIT + 1)).status == 413
    status, body = visitor.api("send", session=desk.id, key="k", prompt="x" * (q.PROMPT_LIMIT + 1))
    assert (status, body["error"]["code"]) == (413, "too_large")
    for malformed in (b"[", b"\xff", b'{"session": 1}', b'{"x":' + b"[" * 100_000):
        assert visitor.request("POST", "/api/send", visitor.own, malformed).status == 400


def test_a_script_can_run_a_turn_over_http(desk, visitor):
    assert visitor.api("send", session=desk.id, prompt="Hello.", key="k")[0] == 200
    status, turn = visitor.api("wait", session=desk.id)
    assert (status, turn["state"], turn["answer"]) == (200, "completed", "Done.")
    assert visitor.api("show", session="ffffffffffff0")[0] == 404


def test_another_user_can_use_no_secret_and_does_not_use_up_the_one_time_token(visitor):
    need(os.getuid() == 0, "root, to be another user")
    once = json.loads(visitor.request("POST", "/parts/one-time-token", visitor.own).body)

    def signing_in(user, token):
        request = f"GET /?token={token} HTTP/1.0\r\nHost: {visitor.link.netloc}\r\n\r\n"
        script = f'exec 3<>/dev/tcp/127.0.0.1/{visitor.link.port}; printf %s "$0" >&3; cat <&3'
        return subprocess.run(["bash", "-c", script, request], user=user, cwd="/", capture_output=True).stdout

    for token in (once, visitor.token):
        assert signing_in(65534, token).startswith(b"HTTP/1.0 403")
    assert page_key(signing_in(0, once))
