"""The subcommands for signing in, and for what has been spent."""

import base64
import collections
import contextlib
import hashlib
import http.server
import os
import secrets
import webbrowser
from urllib.parse import parse_qs, urlencode, urlsplit

import click

from protocol import codex
from protocol import requests as q
from protocol.conversation import total_usage
from protocol.errors import Code, Refusal
from protocol.views import Spending
from ui import words
from ui.cli import display
from ui.cli.common import client, command, has_display, report, say

_GROUPS = ("day", "project", "model", "purpose")


@command("login")
@click.option("--device", is_flag=True, help="Type a code on another device, for a machine with no browser.")
def login(device: bool) -> None:
    """Sign in to a ChatGPT subscription, for the backend openai-codex."""
    connected = client()
    with contextlib.closing(connected.stream(q.SignIn() if device else _through_the_browser())) as steps:
        for step in steps:
            if step.done:
                report(step, lambda _: say("Signed in. To use it, run `tinyharness setup`."))
            say(f"Open {step.url} and enter {step.code}", stderr=True)


def _through_the_browser() -> q.SignIn:
    verifier = secrets.token_urlsafe(32)
    state = secrets.token_hex(16)
    answers = []

    class Callback(http.server.BaseHTTPRequestHandler):
        timeout = 2  # A browser opens connections that it never uses.

        def do_GET(self) -> None:
            query = parse_qs(urlsplit(self.path).query)
            state_matches = query.get("state") == [state]
            if state_matches:
                answers.append(query)
            self.send_response(200 if state_matches else 400)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(
                b"You can go back to the terminal."
                if state_matches
                else b"This is not the sign-in that was begun."
            )

        def log_message(self, *_: object) -> None:
            pass

    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    asked = {
        "response_type": "code",
        "client_id": codex.CLIENT_ID,
        "redirect_uri": codex.REDIRECT,
        "scope": "openid profile email offline_access",
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        "state": state,
        "id_token_add_organizations": "true",
        "codex_cli_simplified_flow": "true",
        "originator": codex.ORIGINATOR,
    }
    try:
        server = http.server.HTTPServer(("127.0.0.1", codex.CALLBACK_PORT), Callback)
    except OSError:
        raise Refusal(
            Code.PORT_IN_USE, f"Port {codex.CALLBACK_PORT} is in use. Sign in with --device."
        ) from None
    with server:
        url = f"{codex.issuer()}/oauth/authorize?{urlencode(asked)}"
        say(url, stderr=True)
        say("Open that link. With no browser on this machine, use --device.", stderr=True)
        if has_display():
            webbrowser.open(url)
        while not answers:
            server.handle_request()
    if "code" not in answers[0]:
        raise Refusal(
            Code.PROVIDER_FAILED, f"The sign-in was declined ({answers[0].get('error', ['no reason'])[0]})."
        )
    return q.SignIn(answers[0]["code"][0], verifier)


@command("logout")
def logout() -> None:
    """Forget the ChatGPT sign-in."""
    was = client().ask(q.SignOut())
    report({"signed_out": was}, lambda _: say("Signed out." if was else "You were not signed in."))


@command("mcp")
@click.argument("action", type=click.Choice(["login", "logout"]))
@click.argument("name")
def mcp(action: str, name: str) -> None:
    """Sign in to an MCP server, or forget that sign-in."""
    connected = client()
    if action == "logout":
        was = connected.ask(q.SignOutOfServer(name, os.getcwd()))
        report({"signed_out": was}, lambda _: say("Signed out." if was else "You were not signed in."))
    url = connected.ask(q.SignInToServer(name, os.getcwd())).url or ""
    say(f"Open this link, and sign in:\n{url}", stderr=True)
    if has_display():
        webbrowser.open(url)
    done = connected.ask(q.SignInToServer(name, os.getcwd(), wait=True))
    report(done, lambda _: say(f"Signed in to {name}."))


@command("usage")
@click.option(
    "--by", type=click.Choice(_GROUPS, case_sensitive=False), multiple=True, help="By default, each in turn."
)
@click.option("--days", type=click.IntRange(1, 36500), default=30, show_default=True)
def usage(by: tuple[str, ...], days: int) -> None:
    """Show the tokens and money spent."""

    def print_text(found: list[Spending]) -> None:
        if not found:
            return say(f"Nothing was spent in the last {words.count(days, 'day')}.")
        for group in by or _GROUPS:
            parts = collections.defaultdict(list)
            for row in found:
                parts[getattr(row, group)].append(row)
            say(f"By {group}", bold=True)
            display.table([[f"  {name}", *_totals(parts[name])] for name in sorted(parts)])
        return None

    report(client().ask(q.GetUsage(days)), print_text)


def _totals(spent: list[Spending]) -> list[str]:
    used = total_usage(row.usage for row in spent)
    known = sum(row.known_usd for row in spent)
    return [words.count(sum(row.requests for row in spent), "request"), words.usage(used, known)]
