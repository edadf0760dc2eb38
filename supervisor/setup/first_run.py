"""The first run: find a server, list its models, try one, save the choice."""

import contextlib
from typing import Any

import msgspec

from protocol.backends import Backend, Endpoint
from protocol.conversation import Usage
from protocol.errors import Code, Failure, Refusal
from protocol.home import Home
from protocol.jobs import Listing, ListModelsJob, ModelsListed
from protocol.preferences import Config
from protocol.requests import ListModels, SaveSetup
from protocol.settings import Settings, Tier
from protocol.views import Models, Offer
from supervisor.base.wording import count
from supervisor.config.files import read_json, write_json
from supervisor.config.flatten import settable
from supervisor.config.hidden_paths import probe_policy
from supervisor.config.keys import require_allowed
from supervisor.config.layers import checked_url, user_layer
from supervisor.config.resolve import Resolved, variables_for
from supervisor.service import Caller, Service
from supervisor.setup.model_requests import Trial


async def _survey(service: Service, endpoints: list[Endpoint]) -> list[Listing]:
    policy = probe_policy(service.home, (await service.sandbox()).level)
    answer = await service.workers.run_job(ListModelsJob(policy, endpoints))
    if not isinstance(answer, ModelsListed) or len(answer.listings) != len(endpoints):
        raise Refusal(Code.PROVIDER_FAILED, "The worker gave no usable answer. Try again.")
    return service.redactor.struct(answer).listings


async def list_models(service: Service, endpoint: Endpoint) -> list[str]:
    (listing,) = await _survey(service, [await service.keys.renewed(endpoint)])
    if listing.problem:
        raise Refusal(Code.PROVIDER_FAILED, listing.problem)
    return listing.models


def user_settings(service: Service, caller: Caller) -> Settings:
    """Returns the user's own settings, ignoring any project's."""
    return service.resolve(None, caller, whole=False).settings


def _allowed_backends(settings: Settings) -> list[Backend]:
    return [backend for name, backend in settings.backends.items() if name not in settings.denied_backends]


async def all_models(service: Service, caller: Caller, resolved: Resolved) -> Models:
    """Lists the models that a config declares, and those of each server that is local or has a key."""
    settings = resolved.settings
    providers = resolved.inherited.providers
    variables = variables_for(None, caller.variables)
    endpoints = dict[str, Endpoint]()
    provider_names = {backend: name for name, backend in providers.backends.items()}
    declared = providers.declared_backends()
    for backend in sorted(_allowed_backends(settings), key=lambda server: server.name != settings.backend):
        url = service.keys.url_of(backend, variables)
        is_usable = backend.local or backend.custom or service.keys.knows(url)
        if url and (is_usable or backend.name == settings.backend) and backend.name not in declared.values():
            with contextlib.suppress(Failure):
                endpoints.setdefault(url, await service.keys.renewed(service.keys.endpoint(backend, url)))
    found = [model for model, backend in declared.items() if backend not in settings.denied_backends]
    problems = []
    listings = await _survey(service, list(endpoints.values()))
    for endpoint, listing in zip(endpoints.values(), listings, strict=True):
        name = endpoint.backend.name
        found += [f"{provider_names.get(name, name)}/{model}" for model in listing.models]
        if listing.problem and not (endpoint.backend.local and not endpoint.backend.custom):
            problems.append(f"{name}: {listing.problem}")
    return Models(models=sorted(found), problems=problems)


async def find_providers(service: Service, caller: Caller, settings: Settings | None = None) -> list[Offer]:
    """Finds the servers to offer. Only local ones are contacted, so no cloud key is sent anywhere."""
    local: dict[str, Endpoint] = {}
    keys = []
    variables = variables_for(None, caller.variables)
    for backend in _allowed_backends(settings or user_settings(service, caller)):
        url = service.keys.url_of(backend, variables)
        if backend.local:
            local.setdefault(url, service.keys.endpoint(backend, url))
        elif service.keys.knows(url) or backend.custom:
            if backend.custom:
                found = "from your own or OpenCode's config"
            elif backend.key_variable:
                found = f"a key from {backend.key_variable} or an earlier set-up"
            else:
                found = "signed in"
            keys.append(Offer(backend=backend.name, label=backend.label, base_url=url, found=found))
    listings = await _survey(service, list(local.values()))
    running = [
        Offer(
            backend=endpoint.backend.name,
            label=endpoint.backend.label,
            local=True,
            base_url=endpoint.base_url,
            found=f"running, with {count(len(listing.models), 'model')}",
        )
        for endpoint, listing in zip(local.values(), listings, strict=True)
        if not listing.problem
    ]
    return running + keys


def addresses(service: Service, caller: Caller) -> dict[str, str]:
    variables = variables_for(None, caller.variables)
    backends = user_settings(service, caller).backends
    return {name: service.keys.url_of(backend, variables) for name, backend in backends.items()}


def chosen_endpoint(service: Service, caller: Caller, choice: ListModels | SaveSetup) -> Endpoint:
    """Returns the endpoint for a choice. What the choice leaves out comes from the present settings."""
    settings = user_settings(service, caller)
    name = choice.backend or settings.backend
    require_allowed(settings, name)
    if name not in settings.backends:
        raise Refusal(
            Code.BAD_CONFIG, f"There is no such backend. Choose from {', '.join(settings.backends)}."
        )
    key = (choice.key or "").strip()
    service.redactor.learn(key)
    url = checked_url(choice.base_url or addresses(service, caller)[name], "The base URL")
    service.keys.note_choice(settings.backends[name], url)
    return service.keys.endpoint(settings.backends[name], url, key=key or None)


async def save(service: Service, caller: Caller, choice: SaveSetup) -> Usage:
    changes: dict[str, Any] = {"approvalPolicy": choice.approval_policy} if choice.approval_policy else {}
    if changes and choice == SaveSetup(approval_policy=choice.approval_policy):
        write_json(service.home.config_file, saved_values(service.home) | changes)
        return Usage()
    settings = user_settings(service, caller)
    endpoint = chosen_endpoint(service, caller, choice)
    backend = endpoint.backend.name
    model = choice.model.strip() or (settings.model if backend == settings.backend else "")
    if not model:
        raise Refusal(Code.BAD_CONFIG, "Choose a model.")
    tried = msgspec.structs.replace(
        settings, backend=backend, base_url=endpoint.base_url, model_override=model
    )
    trial = await Trial.begin(service, tried, endpoint=endpoint)
    await trial.require_a_tool_call()
    if endpoint.key and not endpoint.account_id:
        service.keys.remember(endpoint.base_url, endpoint.key)
        if choice.store_key:
            service.keys.store(endpoint.base_url)
    saved = saved_values(service.home)
    saved_backend = user_layer(service.home).values.get("backend")
    if backend != saved_backend or endpoint.base_url != addresses(service, caller)[backend]:
        changes |= {"backend": backend, "baseUrl": endpoint.base_url}
    if saved_backend not in (None, backend):
        saved.pop("smallModel", None)  # It is a model of the other server.
    if provider := settings.providers.get(backend):  # So far it may be only in another tool's config.
        saved["providers"] = {backend: msgspec.to_builtins(provider)} | saved.get("providers", {})
    if system := _routing(settings, tried, choice.tiers):
        saved["modelSystem"] = saved.get("modelSystem", {}) | system
    write_json(service.home.config_file, saved | changes | {"modelOverride": model})
    return trial.used


def saved_values(home: Home) -> dict[str, Any]:
    spelled = {field.encode_name.lower(): field.encode_name for field in settable(Config)}
    values = read_json(home.config_file).values
    return {spelled.get(key.lower(), key): value for key, value in values.items()}


def _routing(present: Settings, chosen: Settings, tiers: dict[Tier, str]) -> dict[str, Any]:
    """Returns the changes to make to `modelSystem`."""
    if tiers:
        coders = {tier: {"backend": chosen.backend, "model": name} for tier, name in tiers.items()}
        return {"enabled": True, "coders": coders}
    routed = (
        [(tier.backend, tier.model) for tier in present.routing.tiers.values()] if present.routing else []
    )
    # Routing would never use the chosen model.
    return {"enabled": False} if routed and (chosen.backend, chosen.model) not in routed else {}
