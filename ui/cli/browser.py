"""Opening the page in the user's browser."""

import contextlib
import http.client
import json
import webbrowser
from urllib.parse import parse_qs, urlencode, urlsplit

from protocol import requests as q
from protocol.client import START_SECONDS, Client
from protocol.errors import Code, Refusal
from protocol.views import Status
from ui.cli import common
from ui.cli.common import say


def status_with_working_link(connected: Client) -> Status:
    """Returns the status after a request to the gateway, which starts only on its first request."""
    _ask_gateway(connected, "GET", "/static/icon.svg")
    return connected.ask(q.GetStatus())


def show(connected: Client, url: str) -> None:
    say(url)
    link = urlsplit(url)
    if not common.has_display():
        tunnel = f"ssh -L {link.port}:127.0.0.1:{link.port}"
        say(f"No display here. Reach it with `{tunnel}`, or use `tinyharness attach`.", stderr=True)
        return
    # Other programs can read a browser's arguments for as long as it runs.
    token = json.loads(_ask_gateway(connected, "POST", "/parts/one-time-token"))
    webbrowser.open(link._replace(query=urlencode({"token": token})).geturl())


def _ask_gateway(connected: Client, method: str, path: str) -> bytes:
    link = urlsplit(connected.ask(q.GetStatus()).url or "")
    (token,) = parse_qs(link.query)["token"]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection = http.client.HTTPConnection(link.netloc, timeout=START_SECONDS)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        if response.status == http.client.OK:
            return response.read()
    raise Refusal(
        Code.SERVICE_UNAVAILABLE,
        f"The browser gateway does not answer. Run `tinyharness stop` and try again, "
        f"or see {connected.home.log_file}.",
    )
