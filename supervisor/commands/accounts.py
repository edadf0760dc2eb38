"""Set-up, keys and signing in. An answer to a query is in no journal and no history, so a key can be one."""

import contextlib
import typing

import msgspec
import trio

from protocol import records as r
from protocol import requests as q
from protocol.backends import BACKEND_NAMES, BACKENDS, Backend
from protocol.errors import Refusal
from protocol.levels import LEVELS, ApprovalPolicy, guarantee
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table
from supervisor.config import subscription
from supervisor.config.leaves import leaves
from supervisor.config.modes import PRESETS
from supervisor.config.resolve import Resolved, variables_for
from supervisor.config.setup import users_settings
from supervisor.rules import ladder
from supervisor.rules.messages import one_line

_SUBSCRIPTION = BACKENDS["openai-codex"]
_AUTH = {
    "list": "Which servers have a key",
    "set": "Enter one, and keep it",
    "clear": "Forget one",
    "login": "Sign in to ChatGPT",
}


def _url(call: Invocation, backend: Backend) -> str:
    with contextlib.suppress(Refusal):  # Set-up is how a backend that lacks a model is put right.
        if (settings := call.settings().settings).backend == backend.name:
            return settings.url
    return call.service.keys.url_of(backend, variables_for(call.state, call.call.variables))


async def setup(call: Invocation) -> CommandResult:
    known = users_settings(call.service, call.call.caller).backends
    backend = known[call.ask("Which backend?", list(known))]
    url = _url(call, backend) or call.ask("Its base URL, such as http://localhost:8000/v1?")
    needs_key = backend.needs_key and not call.service.keys.knows(url)
    key = call.ask(f"The key for {url}? It is kept in auth.json.", secret=True) if needs_key else None
    model = call.ask("Which model?", models := await call.perform(q.ListModels(backend.name, url, key)))
    tiers = ladder.propose(models, model)
    offer = f"Route each prompt by how hard it looks, among {', '.join(dict.fromkeys(tiers.values()))}?"
    tiers = tiers if tiers and call.ask(offer, ("yes", "no")) == "yes" else {}
    meanings = "\n".join(f"{name}: {level.meaning}" for name, level in LEVELS.items())
    promise = guarantee((await call.service.sandbox()).level)
    policy = call.ask(f"{promise}\n{meanings}\nWhich edits and commands should ask first?", list(LEVELS))
    await call.perform(
        q.SaveSetup(backend.name, url, model, typing.cast(ApprovalPolicy, policy), key, bool(key), tiers)
    )
    await call.change(
        r.SettingsChanged({"approvalPolicy": policy}, cleared=("backend", "modelOverride"))
        if tiers
        else r.SettingsChanged({"backend": backend.name, "modelOverride": model, "approvalPolicy": policy})
    )
    return said(f"{model} made a tool call. Saved in {call.service.home.config_file}, for the next prompt.")


async def config(call: Invocation) -> CommandResult:
    if call.verb not in ("", "all"):
        raise call.misuse()
    resolved, rows = call.settings(), []
    for key, _, value in leaves(resolved.config):
        origin = _origin(resolved, key)
        if origin or call.verb or key in ("backend", "approvalPolicy"):
            # Their commands, variables and headers can hold secrets.
            shown = list(value) if key in ("hooks", "mcpServers", "providers") else value
            rows.append(
                [
                    key,
                    one_line(shown if isinstance(shown, str) else msgspec.json.encode(shown).decode(), 200),
                    origin or "default",
                ]
            )
    heading = " ".join(
        [
            "Settings." if call.verb else "Settings that are set. `/config all` adds the rest.",
            *resolved.warnings,
        ]
    )
    return table(heading, ["Key", "Value", "From"], rows)


def _origin(resolved: Resolved, key: str) -> str | None:
    if key == "baseUrl" and resolved.url_variable:
        return resolved.url_variable
    for layer in reversed(resolved.layers):
        found: typing.Any = layer.values
        for name in key.split("."):
            found = found.get(name, ...) if isinstance(found, dict) else ...
        if found is not ...:
            return layer.origin
        if key in ("tools", "approvalPolicy", "maxSteps") and layer.values.get("mode") in PRESETS:
            return f"the mode, from {layer.origin}"
    return None


async def auth(call: Invocation) -> CommandResult:
    keys, (name, _, typed) = call.service.keys, call.rest.partition(" ")
    if call.verb == "login":
        return await login(call)
    if call.verb in ("set", "clear"):
        settings = users_settings(call.service, call.call.caller)
        known = {backend.name: backend for backend in settings.backends.values() if backend.key_variable}
        if (backend := known.get(settings.backend_named(name))) is None or not (url := _url(call, backend)):
            raise call.misuse(f"Name one of {', '.join(known)}.")
        if call.verb == "clear":
            keys.forget(url)
            return said(
                f"Forgot the key for {url}. One in {backend.key_variable} comes back with the next command."
            )
        key = (typed or call.ask(f"The key for {url}?", secret=True)).strip()
        call.service.redactor.learn(key)
        keys.remember(url, keys.endpoint(backend, url, key=key).key or "")
        keys.store(url)
    elif call.verb not in ("", "list", "status"):
        raise call.misuse()
    rows = [
        [each.base_url, keys.masked(each.base_url), each.kept.replace("_", " ")] for each in keys.listing()
    ]
    return table("Keys" if rows else "There are no keys.", ["Server", "Key", "Kept"], rows)


def _require_subscription(call: Invocation) -> None:
    if call.verb not in ("", "login") and BACKEND_NAMES.get(call.verb) != _SUBSCRIPTION.name:
        raise call.misuse("Only ChatGPT has a sign-in. /auth set takes a key.")


async def login(call: Invocation) -> CommandResult:
    """It answers with the code, and goes on waiting for the sign-in after that."""
    _require_subscription(call)
    url, shown = _url(call, _SUBSCRIPTION), trio.Event()
    outcome: list[CommandResult | Refusal] = []

    async def show(address: str, code: str) -> None:
        outcome.append(said(f"Open {address} and enter {code}. /auth then shows whether you are signed in."))
        shown.set()

    async def sign_in() -> None:
        try:
            call.service.keys.store_login(url, await subscription.with_device(show))
        except Refusal as refusal:
            outcome.append(refusal)
        shown.set()

    call.service.nursery.start_soon(sign_in)
    await shown.wait()
    if isinstance(outcome[0], Refusal):
        raise outcome[0]
    return outcome[0]


async def logout(call: Invocation) -> CommandResult:
    _require_subscription(call)
    return said("Signed out." if await call.perform(q.SignOut()) else "You were not signed in.")


COMMANDS = (
    Command("/setup", "Choose a server, a model and what asks, and save that as your default", setup),
    Command(
        "/config",
        "Show the settings, and where each came from",
        config,
        "[all]",
        {"all": "With the defaults"},
        remote=True,
    ),
    Command("/auth", "List, enter or forget keys", auth, "[set BACKEND|clear BACKEND|login]", _AUTH),
    Command("/login", "Sign in to a ChatGPT subscription", login),
    Command("/logout", "Forget that sign-in", logout),
)
