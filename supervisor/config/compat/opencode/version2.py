"""OpenCode 2's spellings of settings other than rules, rewritten as those of version 1."""

import functools
from collections.abc import Callable
from typing import Any

from supervisor.config.compat.opencode.sources import AGENT_KEYS, in_any_case

_AGENT_FIELDS = {"system": "prompt", "disabled": "disable"}
_OAUTH_FIELDS = {
    "client_id": "clientId",
    "client_secret": "clientSecret",
    "redirect_uri": "redirectUri",
    "callback_port": "callbackPort",
}
_SERVER_FIELDS = ("type", "command", "url", "enabled")


def as_version_1(given: dict[str, Any]) -> dict[str, Any]:
    """Rewrites a config. A value of the wrong type is passed on, so that the schema check reports it.

    Where both versions name the same entry, version 2's is used, as in OpenCode.
    """
    values = {key: value for key, value in _with_a_plain_model(given).items() if key not in AGENT_KEYS}
    agents = _agents(given)
    if small_model := agents.get("title", {}).pop("model", None):
        values["small_model"] = small_model
    if agents := {name: agent for name, agent in agents.items() if agent or name != "title"}:
        values["agent"] = agents
    for older, newer, rewrite in (("provider", "providers", _provider), ("command", "commands", _command)):
        if isinstance(values.get(newer), dict) and isinstance(values.get(older, {}), dict):
            entries = {name: _if_an_object(entry, rewrite) for name, entry in values.pop(newer).items()}
            values[older] = values.get(older, {}) | entries
    if isinstance(commands := values.get("command"), dict):
        values["command"] = {name: _if_an_object(command, _command) for name, command in commands.items()}
    if isinstance(skills := values.get("skills"), list):
        addresses = [path for path in skills if "://" in str(path)]
        values["skills"] = {"paths": [path for path in skills if path not in addresses]}
        values["skills"] |= {"urls": addresses} if addresses else {}
    if isinstance(mcp := values.get("mcp"), dict):
        older_servers = {name: server for name, server in mcp.items() if not _is_of_version_2(name, server)}
        usual = mcp["timeout"] if _is_of_version_2("timeout", mcp.get("timeout")) else {}
        as_older = functools.partial(_server, usual)
        values["mcp"] = older_servers | {
            name: _if_an_object(entry, as_older) for name, entry in _servers(given).items()
        }
    return values


def _if_an_object(entry: Any, rewrite: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    return rewrite(entry) if isinstance(entry, dict) else entry


def _renamed(entry: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in entry.items()}


def _provider(given: dict[str, Any]) -> dict[str, Any]:
    provider = _renamed(given, package="npm", settings="options")
    for_requests = {key: provider.pop(key) for key in ("headers", "body") if key in provider}
    if for_requests and isinstance(provider.get("options", {}), dict):
        provider["options"] = provider.get("options", {}) | for_requests
    if isinstance(models := provider.get("models"), dict):
        provider["models"] = {name: _if_an_object(model, _model) for name, model in models.items()}
    return provider


def _model(given: dict[str, Any]) -> dict[str, Any]:
    model = _renamed(given, modelID="id", settings="options")
    if isinstance(prices := model.get("cost"), list):  # The first is the price for a short context.
        model["cost"] = next(iter(prices), {})
    if isinstance(variants := model.get("variants"), list):
        model["variants"] = {
            str(_object(variant).get("id")): _variant(_object(variant)) for variant in variants
        }
    return model


def _variant(given: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in given.items() if key not in ("id", "settings")}
    return _object(given.get("settings")) | others


def _command(given: dict[str, Any]) -> dict[str, Any]:
    return _renamed(_with_a_plain_model(given), subagent="subtask")


def _server(usual_timeouts: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    server = dict(given)
    if isinstance(server.get("oauth"), dict):
        server["oauth"] = _renamed(server["oauth"], **_OAUTH_FIELDS)
    if "disabled" in server:
        server["enabled"] = not server.pop("disabled")
    if isinstance(server.get("timeout", {}), dict) and server != {"enabled": False}:
        timeouts = usual_timeouts | server.pop("timeout", {})
        starting = [timeouts[phase] for phase in ("startup", "catalog") if phase in timeouts]
        server |= {"timeout": starting[0]} if starting else {}
        server |= {"call_timeout": timeouts["execution"]} if "execution" in timeouts else {}
    return server


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _servers(given: dict[str, Any]) -> dict[str, Any]:
    servers = _object(_object(given.get("mcp")).get("servers"))
    return servers if _is_of_version_2("servers", servers) else {}


def _is_of_version_2(name: str, value: Any) -> bool:
    """In version 1, `servers` and `timeout` could be the names of servers."""
    if name not in ("servers", "timeout") or not isinstance(value, dict):
        return False
    return all(isinstance(value.get(field, {}), dict) for field in _SERVER_FIELDS)


def _agents(given: dict[str, Any]) -> dict[str, Any]:
    agents: dict[str, Any] = {}
    for key in AGENT_KEYS:
        for name, agent in _object(given.get(key)).items():
            fields = _with_a_plain_model(in_any_case(_object(agent)))
            newer = {older: fields.pop(field) for field, older in _AGENT_FIELDS.items() if field in fields}
            agents[name] = agents.get(name, {}) | fields | newer
    return agents


def _with_a_plain_model(block: dict[str, Any]) -> dict[str, Any]:
    """Rewrites the block's `model` as `provider/model`, with any `#variant`."""
    model = block.get("model")
    variant = block.get("variant")
    if isinstance(model, dict) and {"providerID", "model"} <= model.keys():
        variant = model.get("variant")
        model = f"{model['providerID']}/{model['model']}"
    if not isinstance(model, str):
        return block
    others = {key: value for key, value in block.items() if key != "variant"}
    return others | {"model": f"{model}#{variant}" if variant and "#" not in model else model}
