"""The requests that show and save one part of the user's own config file. The rest of it stays as it is."""

import re
import shlex
from typing import Any, get_args
from urllib.parse import urlsplit

import msgspec

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.page_views import ServerView, UserSettings
from protocol.preferences import Config
from protocol.settings import Tier
from supervisor.api.request import RequestContext, handles, local_only
from supervisor.config.files import write_json
from supervisor.config.layers import checked_layer, user_layer
from supervisor.setup.first_run import saved_values


def _config(context: RequestContext) -> Config:
    if context.is_remote:
        raise local_only("Settings can be changed")
    return msgspec.convert(user_layer(context.service.home).values, Config, strict=False)


def save_setting(context: RequestContext, key: str, value: dict[str, Any]) -> None:
    home = context.service.home
    values = saved_values(home) | {key: value}
    before = user_layer(home).warnings
    checked = checked_layer(values, lambda name: name)
    if len(checked.warnings) > len(before):
        raise Refusal(Code.BAD_CONFIG, " ".join(checked.warnings))
    write_json(home.config_file, values)


@handles(q.GetUserSettings)
async def get_user_settings(context: RequestContext, _: q.GetUserSettings) -> UserSettings:
    config = _config(context)
    keys = context.service.keys
    coders = {tier: getattr(config.model_system.coders, tier) for tier in get_args(Tier)}
    return UserSettings(
        file=str(context.service.home.config_file),
        rules=config.rules,
        routes=config.model_system.enabled,
        tiers={tier: f"{model.backend}:{model.model}" for tier, model in coders.items() if model},
        servers=[
            ServerView(
                name=name,
                runs=server.url or shlex.join([server.command or "", *server.args]),
                enabled=server.enabled,
                is_signed_in=bool(keys.server_sign_in(server.url or "").tokens)
                if server.oauth_client
                else None,
            )
            for name, server in config.mcp_servers.items()
        ],
    )


@handles(q.SaveRules)
async def save_rules(context: RequestContext, request: q.SaveRules) -> None:
    present = _config(context).rules
    rules = {}
    for action, wanted in msgspec.structs.asdict(request.rules).items():
        since = (rule for rule in getattr(present, action) if rule not in getattr(request.before, action))
        rules[action] = list(dict.fromkeys([*wanted, *since]))
    save_setting(context, "rules", rules)


@handles(q.SaveRouting)
async def save_routing(context: RequestContext, request: q.SaveRouting) -> None:
    _config(context)
    settings = context.resolve(None, whole=False).settings
    system = user_layer(context.service.home).values.get("modelSystem", {})
    coders = {}
    for tier, spelled in request.tiers.items():
        first, _, rest = spelled.strip().partition(":")  # A model's own name may have a colon too.
        backend = settings.backend_named(first)
        backend, model = (
            (backend, rest) if rest and backend in settings.backends else (settings.backend, spelled.strip())
        )
        if model:
            coders[tier] = (system.get("coders", {}).get(tier) or {}) | {"backend": backend, "model": model}
    if request.enabled and not coders:
        raise Refusal(Code.BAD_CONFIG, "Name a model for at least one tier, or switch routing off.")
    kept = saved_values(context.service.home).get("modelSystem", {})
    others = {key: value for key, value in kept.items() if key.lower() not in ("enabled", "coders")}
    save_setting(context, "modelSystem", others | {"enabled": request.enabled, "coders": coders})


@handles(q.SaveServer)
async def save_server(context: RequestContext, request: q.SaveServer) -> None:
    _config(context)
    servers = saved_values(context.service.home).get("mcpServers", {})
    name = request.name.strip()
    if name not in servers and not re.fullmatch(r"[\w-]{1,60}", name, re.ASCII):
        raise Refusal(Code.BAD_CONFIG, "Choose a name of letters, digits, `-` and `_`.")
    if request.is_new and name in servers:
        raise Refusal(Code.BAD_CONFIG, f"There is a server named {name} already. Change it above.")
    server = servers.get(name, {})
    if request.runs is not None:
        server = _running(server, request.runs.strip())
    if request.enabled is not None:
        server = server | {"enabled": request.enabled}
    others = {other: kept for other, kept in servers.items() if other != name}
    save_setting(context, "mcpServers", others if request.remove else servers | {name: server})


def _running(server: dict[str, Any], runs: str) -> dict[str, Any]:
    kept = {key: value for key, value in server.items() if key not in ("command", "args", "url")}
    if runs.startswith(("http://", "https://")):
        if urlsplit(runs)[:2] != urlsplit(server.get("url") or "")[:2]:
            kept.pop("headers", None)  # They may hold a key for the other host.
            kept.pop("oauth", None)
        return kept | {"url": runs}
    try:
        command, *arguments = shlex.split(runs)
    except ValueError:
        raise Refusal(Code.BAD_CONFIG, "Give a command line with its quotes closed, or a URL.") from None
    return kept | {"command": command, "args": arguments}
