import http.server
import threading

import pytest

from tests.support.model import uses

PAGE = "<meta charset=latin-1><script>x()</script><h1>Crème</h1><a href='/b'>More</a>".encode("latin-1")


@pytest.fixture
def serve(request):
    """It also answers as a proxy, for any host."""

    def serve(redirect=None):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                server.visits.append(self.path)
                self.send_response(302 if redirect else 200)
                self.send_header(*(("Location", redirect) if redirect else ("Content-Type", "text/html")))
                self.end_headers()
                self.wfile.write(PAGE + b"<p>Long.</p>" * 500 * ("long" in self.path))

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.visits, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        request.addfinalizer(server.server_close)
        request.addfinalizer(server.shutdown)
        return server

    return serve


def test_a_page_is_asked_for_under_every_policy_and_comes_as_markdown(desk, serve):
    site = serve()
    fetches = uses("web_fetch", url=site.url), uses("web_fetch", url=f"{site.url}/long", max_bytes=1024)
    turn = desk.open().turn(
        *fetches, uses("web_fetch", url="file:///etc/hostname"), state="awaiting_approval"
    )
    assert "private network" in turn.pending.risk
    assert site.visits == []
    desk.allow("awaiting_approval")
    desk.allow("completed")
    page, long, file = desk.results()
    assert page == {
        "status": 200,
        "content_type": "text/html",
        "truncated": False,
        "body": "# Crème\n\n[More](/b)",
    }
    assert long["truncated"]
    assert len(long["body"].encode()) <= 1024
    assert "not a plain http" in file["error"]


@pytest.mark.parametrize("allow", [False, True])
def test_a_redirect_to_a_private_address_asks_again(desk, serve, allow):
    inner = serve()
    desk.env["http_proxy"] = serve(redirect=f"{inner.url}/admin").url
    desk.configure(rules={"allow": ["web_fetch:*"]})
    turn = desk.open().turn(uses("web_fetch", url="http://orchard.invalid/"), state="awaiting_approval")
    assert turn.pending.input["url"] == f"{inner.url}/admin"
    assert inner.visits == []
    (desk.allow if allow else desk.deny)("completed")
    assert inner.visits == ["/admin"] * allow
    assert ("body" in desk.results()[0]) == allow


def test_a_name_for_a_private_address_asks_and_a_redirect_does_not_dodge_a_deny_rule(desk, serve):
    site, proxy = serve(), serve(redirect="http://wasps.invalid/")
    desk.env |= {"http_proxy": proxy.url, "no_proxy": "127.1"}
    desk.configure(rules={"allow": ["web_fetch:*"], "deny": ["web_fetch:wasps.invalid"]})
    fetches = (
        uses("web_fetch", url=url) for url in ("http://orchard.invalid/", f"http://127.1:{site.server_port}")
    )
    assert desk.open().turn(*fetches, state="awaiting_approval").pending.input["private"]
    assert "web_fetch:wasps.invalid" in desk.results()[0]["error"]
    assert (site.visits, proxy.visits) == ([], ["http://orchard.invalid/"])
