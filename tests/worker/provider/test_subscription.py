"""The `openai-codex` backend, against a stand-in for its sign-in server."""

import base64
import hashlib
import http.server
import json
import threading
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import pytest

from protocol import codex
from tests.support.desk import eventually, refused
from tests.support.streams import output_text, responds

CLAIMS = (
    base64.urlsafe_b64encode(b'{"https://api.openai.com/auth": {"chatgpt_account_id": "acct"}}')
    .decode()
    .rstrip("=")
)
MODELS = [
    {"slug": "lesser", "visibility": "list", "priority": 5},
    {"slug": "retired", "visibility": "hide", "priority": 0},
    {"slug": "best", "visibility": "list", "priority": 1},
]


@pytest.fixture
def issuer(desk):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if server.garbled:
                self.wfile.write(server.garbled)
                return
            status, answer = 200, {"device_auth_id": "d", "user_code": "PEAR-1234", "interval": "0"}
            if self.path == "/oauth/token":
                server.grants.append(dict(parse_qsl(body)))
                n = len(server.grants)
                answer = {
                    "access_token": f"h.{CLAIMS}.{n}",
                    "refresh_token": f"refresh-token-number-{n}",
                    "expires_in": 1 if n == 1 else 3600,
                }
            elif self.path.endswith("deviceauth/token"):
                status, answer = server.polls.pop(0), {"authorization_code": "granted", "code_verifier": "v"}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.grants, server.polls, server.garbled = [], [403, 200], b""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        desk.forget_settings()
        desk.env |= {
            "BACKEND": "chatgpt",
            "OPENAI_CODEX_BASE_URL": desk.model.url,
            "OPENAI_CODEX_AUTH_URL": f"http://127.0.0.1:{server.server_port}",
        }
        desk.model.routes[f"/v1/codex/models?client_version={codex.CLIENT_VERSION}"] = {"models": MODELS}
        yield server
        server.shutdown()


def test_a_device_signs_in_and_a_token_is_renewed_once_and_never_recorded(desk, issuer):
    with refused("bad_config"):
        desk.open().begin()
    assert "enter PEAR-1234" in desk.cli("login", "--device").stderr
    desk.model.first(responds(output_text(f"It is h.{CLAIMS}.2")), responds(output_text("Again.")))
    desk.turn()
    desk.stop()
    assert desk.turn().usage.cost_usd == 0

    assert [grant.get("refresh_token") for grant in issuer.grants] == [None, "refresh-token-number-1"]
    path, headers = desk.model.posts[-1]
    assert (path, headers["chatgpt-account-id"], desk.model.keys[-1]) == (
        "/v1/codex/responses",
        "acct",
        f"h.{CLAIMS}.2",
    )
    assert desk.files_holding(CLAIMS) == ["auth.json"]
    assert desk.json("logout") == {"signed_out": True}
    assert desk.files_holding(CLAIMS) == []


def test_the_models_are_the_servers_own_and_a_session_keeps_to_one_cache(desk, issuer):
    desk.cli("login", "--device")
    desk.model.first(responds(output_text("Hello.")))
    assert desk.open().turn().route.model == "best"
    assert desk.model.posts[-1][1]["session-id"] == desk.model.requests[-1]["prompt_cache_key"] == desk.id
    assert desk.command("/model").split()[-2:] == ["best", "lesser"]


def test_the_browser_sign_in_checks_its_state_and_proves_its_verifier(desk, issuer):
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with desk.in_background("login") as login:
        asked = dict(parse_qsl(urlsplit(login.stderr.readline().strip()).query))
        callback = asked["redirect_uri"].replace("localhost", "127.0.0.1")
        with pytest.raises(urllib.request.HTTPError):
            browser.open(f"{callback}?code=forged&state=other")
        browser.open(f"{callback}?code=real&state={asked['state']}").close()
        assert login.wait() == 0
    (grant,) = issuer.grants
    proof = base64.urlsafe_b64encode(hashlib.sha256(grant["code_verifier"].encode()).digest()).rstrip(b"=")
    assert (grant["code"], proof.decode()) == ("real", asked["code_challenge"])


@pytest.mark.parametrize("line", ["/login", "/login chatgpt", "/auth login"])
def test_the_slash_commands_sign_in_and_out(desk, issuer, line):
    assert "enter PEAR-1234" in desk.open().command(line)
    eventually(lambda: desk.files_holding(CLAIMS) == ["auth.json"])
    assert [desk.command("/logout"), desk.command("/logout")] == ["Signed out.", "You were not signed in."]
    assert desk.files_holding(CLAIMS) == []


@pytest.mark.parametrize(
    "start",
    [b"", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 502 No\r\n"],
    ids=["no HTTP", "cut off", "error cut off"],
)
def test_a_garbled_answer_of_the_sign_in_server_is_a_refusal(desk, issuer, start):
    issuer.garbled = start + b"Transfer-Encoding: chunked\r\n\r\nff\r\n{"
    supervisor = desk.open().process("supervisor")
    with refused("provider_failed"):
        desk.command("/login")
    assert desk.process("supervisor") == supervisor
