"""Set-up, keys and signing in. Keys are entered as answers, which reach no journal or history."""

import contextlib
import typing

import msgspec
import trio

from protocol import records as r
from protocol import requests as q
from protocol.approval_levels import LEVELS, ApprovalPolicy, guarantee
from protocol.backends import BACKEND_NAMES, BACKENDS, Backend
from protocol.errors import Failure, Refusal
from protocol.views import CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config import subscription
from supervisor.config.flatten import flatten
from supervisor.config.modes import PRESETS
from supervisor.config.resolve import Resolved, variables_for
from supervisor.setup import tier_guess
from supervisor.setup.first_run import user_settings

_SUBSCRIPTION = BACKENDS["openai-codex"]
_AUTH = {
    "list": "Which servers have a key",
    "set": "Enter one, and keep it",
    "clear": "Forget one",
    "login": "Sign in to ChatGPT",
}


def _url(invocation: Invocation, backend: Backend) -> str:
    with contextlib.suppress(Refusal):  # Set-up must work even if the backend has no model yet.
        if (settings := invocation.settings().settings).backend == backend.name:
            return settings.url
    return invocation.service.keys.url_of(
        backend, variables_for(invocation.state, invocation.context.variables)
    )


async def setup(invocation: Invocation) -> CommandResult:
    known = user_settings(invocation.service, invocation.context.caller).backends
    backend = known[invocation.ask("Which backend?", list(known))]
    url = _url(invocation, backend) or invocation.ask("Its base URL, such as http://localhost:8000/v1?")
    needs_key = backend.needs_key and not invocation.service.keys.knows(url)
    key = invocation.ask(f"The key for {url}? It is kept in auth.json.", secret=True) if needs_key else None
    models = await invocation.perform(q.ListModels(backend.name, url, key))
    model = invocation.ask("Which model?", models)
    tiers = tier_guess.propose(models, model)
    offer = f"Route each prompt by how hard it looks, among {', '.join(dict.fromkeys(tiers.values()))}?"
    tiers = tiers if tiers and invocation.ask(offer, ("yes", "no")) == "yes" else {}
    levels = "\n".join(f"{name}: {level.meaning}" for name, level in LEVELS.items())
    promise = guarantee((await invocation.service.sandbox()).level)
    policy = invocation.ask(f"{promise}\n{levels}\nWhich edits and commands should ask first?", list(LEVELS))
    await invocation.perform(
        q.SaveSetup(backend.name, url, model, typing.cast(ApprovalPolicy, policy), key, bool(key), tiers)
    )
    await invocation.change(
        r.SettingsChanged({"approvalPolicy": policy}, cleared=("backend", "modelOverride"))
        if tiers
        else r.SettingsChanged({"backend": backend.name, "modelOverride": model, "approvalPolicy": policy})
    )
    return text_result(
        f"{model} made a tool call. Saved in {invocation.service.home.config_file}, for the next prompt."
    )


async def config(invocation: Invocation) -> CommandResult:
    if invocation.verb not in ("", "all"):
        raise invocation.usage_error()
    resolved = invocation.settings()
    rows = []
    for key, _, value in flatten(resolved.config):
        origin = _origin(resolved, key)
        if origin or invocation.verb or key in ("backend", "approvalPolicy"):
            # Their commands, variables and headers can hold secrets.
            shown = list(value) if key in ("hooks", "mcpServers", "providers") else value
            text = shown if isinstance(shown, str) else msgspec.json.encode(shown).decode()
            rows.append([key, one_line(text, 200), origin or "default"])
    heading = "Settings." if invocation.verb else "Settings that are set. `/config all` adds the rest."
    return table(" ".join([heading, *resolved.warnings]), ["Key", "Value", "From"], rows)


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


async def auth(invocation: Invocation) -> CommandResult:
    keys = invocation.service.keys
    name, _, typed = invocation.rest.partition(" ")
    if invocation.verb == "login":
        return await login(invocation)
    if invocation.verb in ("set", "clear"):
        settings = user_settings(invocation.service, invocation.context.caller)
        known = {backend.name: backend for backend in settings.backends.values() if backend.key_variable}
        backend = known.get(settings.backend_named(name))
        url = _url(invocation, backend) if backend else ""
        if backend is None or not url:
            raise invocation.usage_error(f"Name one of {', '.join(known)}.")
        if invocation.verb == "clear":
            keys.forget(url)
            return text_result(
                f"Forgot the key for {url}. One in {backend.key_variable} comes back with the next command."
            )
        key = (typed or invocation.ask(f"The key for {url}?", secret=True)).strip()
        invocation.service.redactor.learn(key)
        keys.remember(url, keys.endpoint(backend, url, key=key).key or "")
        keys.store(url)
    elif invocation.verb not in ("", "list", "status"):
        raise invocation.usage_error()
    rows = [
        [entry.base_url, keys.masked(entry.base_url), entry.kept.replace("_", " ")]
        for entry in keys.listing()
    ]
    return table("Keys" if rows else "There are no keys.", ["Server", "Key", "Kept"], rows)


def _require_subscription(invocation: Invocation) -> None:
    if invocation.verb not in ("", "login") and BACKEND_NAMES.get(invocation.verb) != _SUBSCRIPTION.name:
        raise invocation.usage_error("Only ChatGPT has a sign-in. /auth set takes a key.")


async def login(invocation: Invocation) -> CommandResult:
    """Returns the device code at once, and waits for the sign-in in the background."""
    _require_subscription(invocation)
    url = _url(invocation, _SUBSCRIPTION)
    shown = trio.Event()
    outcome: list[CommandResult | Failure] = []

    async def show(address: str, code: str) -> None:
        outcome.append(
            text_result(f"Open {address} and enter {code}. /auth then shows whether you are signed in.")
        )
        shown.set()

    async def sign_in() -> None:
        try:
            invocation.service.keys.store_login(url, await subscription.with_device(show))
        except Failure as failure:
            outcome.append(failure)
        shown.set()

    invocation.service.nursery.start_soon(sign_in)
    await shown.wait()
    if isinstance(outcome[0], Failure):
        raise outcome[0]
    return outcome[0]


async def logout(invocation: Invocation) -> CommandResult:
    _require_subscription(invocation)
    return text_result("Signed out." if await invocation.perform(q.SignOut()) else "You were not signed in.")


COMMANDS = (
    SlashCommand("/setup", "Choose a server, a model and what asks, and save that as your default", setup),
    SlashCommand(
        "/config",
        "Show the settings, and where each came from",
        config,
        "[all]",
        {"all": "With the defaults"},
        remote=True,
    ),
    SlashCommand("/auth", "List, enter or forget keys", auth, "[set BACKEND|clear BACKEND|login]", _AUTH),
    SlashCommand("/login", "Sign in to a ChatGPT subscription", login),
    SlashCommand("/logout", "Forget that sign-in", logout),
)
