"""The subcommands that set TinyHarness up."""

import contextlib
import os
from collections.abc import Sequence
from typing import cast

import click

from protocol import requests as q
from protocol.approval_levels import LEVELS, ApprovalPolicy, guarantee
from protocol.backends import BACKENDS, Backend
from protocol.client import Client
from protocol.conversation import Usage
from protocol.errors import Code, Refusal
from protocol.settings import CustomProvider, Tier
from protocol.views import TrustView
from ui import words
from ui.cli import common
from ui.cli.common import command, report, say
from ui.cli.switching import ask_about_offers

_MODELS_LISTED = 30


def _choose(question: str, options: Sequence[str], default: int = 1) -> int:
    for number, option in enumerate(options, 1):
        say(f"  {number}. {option}", stderr=True)
    chosen: int = click.prompt(question, default, type=click.IntRange(1, len(options)), err=True)
    return chosen - 1


def _choose_server(client: Client) -> tuple[str, str, str | None]:
    say("Looking for model servers and keys…", stderr=True)
    offers = client.ask(q.FindProviders())
    others = [backend for backend in BACKENDS.values() if backend.is_set_up_by_hand]
    labels = [f"{offer.label} at {offer.base_url}: {offer.found}" for offer in offers]
    chosen = _choose("Which server", labels + [backend.label for backend in others])
    if chosen < len(offers):
        return offers[chosen].backend, offers[chosen].base_url, None
    backend = others[chosen - len(offers)]
    url = client.ask(q.ListAddresses())[backend.name] or click.prompt(
        "Base URL, such as http://localhost:8000/v1", err=True
    )
    if backend.account:
        return backend.name, url, None
    default = None if backend.needs_key else ""
    key = click.prompt("API key", default, hide_input=True, show_default=False, err=True)
    return backend.name, url, key or None


def _named(client: Client, name: str) -> Backend:
    for backend in BACKENDS.values():
        if name.lower() in (backend.name, *backend.aliases):
            return backend
    for offer in client.ask(q.FindProviders()):
        if offer.backend.lower() == name.lower():
            return CustomProvider(offer.base_url).as_backend(offer.backend)
    raise Refusal(
        Code.BAD_CONFIG,
        f"There is no backend {name!r}, or it is not running. Choose from {', '.join(BACKENDS)}.",
    )


def _choose_model(models: list[str]) -> str:
    if 0 < len(models) <= _MODELS_LISTED:
        return models[_choose("Which model", models)]
    say(", ".join(models) or "The server lists no models.", stderr=True)
    return str(click.prompt("Model", err=True))


@command("setup")
@click.option("--backend", help=f"One of your own providers, or {', '.join(BACKENDS)}.")
@click.option("--base-url")
@click.option("--model")
@click.option("--approval", type=click.Choice(list(LEVELS), case_sensitive=False))
@click.option("--store-key", is_flag=True, help="Keep the key in auth.json, readable only by you.")
def setup(
    backend: str | None, base_url: str | None, model: str | None, approval: str | None, store_key: bool
) -> None:
    """Choose a model, try it, and save the choice."""
    client = common.client()
    if approval and not (backend or base_url or model or store_key) and _is_set_up(client):
        used = client.ask(q.SaveSetup(approval_policy=cast(ApprovalPolicy, approval)))
        config = str(client.home.config_file)
        return report({"config": config, "usage": used}, lambda _: say(f"Saved in {config}."))
    if not (common.can_prompt() or ((backend or base_url) and model)):
        raise Refusal(
            Code.BAD_REQUEST, "With no terminal to ask on, give --model, and --backend or --base-url."
        )
    used, saved = choose_and_save(client, backend, base_url, model, approval, store_key)
    return report({"config": str(client.home.config_file), "usage": used}, lambda _: say(saved))


def _is_set_up(client: Client) -> bool:
    with contextlib.suppress(Refusal):
        return client.ask(q.GetSettings()).configured
    return False


def _choose_level(client: Client) -> str:
    present = "always"
    with contextlib.suppress(Refusal):
        present = client.ask(q.GetSettings()).approval_policy
    sandbox = client.ask(q.GetStatus()).sandbox
    say(guarantee(sandbox.level if sandbox else None), stderr=True)
    names: list[str] = list(LEVELS)
    options = [f"{level.label}. {level.meaning}" for level in LEVELS.values()]
    return names[_choose("How much may run without asking", options, names.index(present) + 1)]


def choose_and_save(
    client: Client,
    backend: str | None = None,
    base_url: str | None = None,
    model: str | None = None,
    approval: str | None = None,
    store_key: bool = False,
) -> tuple[Usage, str]:
    """Asks for the settings that are not given, and saves them. Returns the trial's usage and a message."""
    if common.can_prompt():
        ask_about_offers(client)
    if backend or base_url:
        named = _named(client, backend or "compatible")
        backend = named.name
        key = os.environ.get(named.key_variable or "")
        base_url = base_url or ""
    else:
        backend, base_url, key = _choose_server(client)
        if key or (backend in BACKENDS and BACKENDS[backend].needs_key):
            store_key = store_key or click.confirm(
                "Keep the key in auth.json, for after a restart", True, err=True
            )
    tiers: dict[Tier, str] = {}
    if not model:
        models = client.ask(q.ListModels(backend, base_url, key))
        model = _choose_model(models)
        tiers = client.ask(q.ProposeTiers(tuple(models), model))
        tiers = tiers if tiers and click.confirm(words.tiers(tiers), False, err=True) else {}
    if approval is None and common.can_prompt():
        approval = _choose_level(client)
    say(f"Trying {model}…", stderr=True)
    used = client.ask(
        q.SaveSetup(backend, base_url, model, cast(ApprovalPolicy | None, approval), key, store_key, tiers)
    )
    with contextlib.suppress(Refusal):  # The first prompt reports it.
        if overridden := words.overridden_note(client.ask(q.GetSettings())):
            say(overridden, stderr=True, fg="yellow")
    return used, f"{model} made a tool call ({words.usage(used)}). Saved in {client.home.config_file}."


@command("trust")
@click.argument("repository", default=".")
def trust(repository: str) -> None:
    """Show a project's own settings, and trust them as they are now."""
    client = common.client()
    shown = client.ask(q.GetTrust(common.absolute(repository)))
    for setting in shown.settings:
        say(f"  {words.reveal(setting)}", stderr=True)
    if not shown.trusted and common.can_prompt():
        common.confirm_or_abort("Trust these settings")

    def print_text(view: TrustView) -> None:
        say(
            f"Trusted, until they change: {view.project}"
            if view.settings
            else "The project asks for nothing that needs trust."
        )

    report(client.ask(q.Trust(shown.project, shown.digest)), print_text)
