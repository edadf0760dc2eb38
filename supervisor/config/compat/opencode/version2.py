"""OpenCode 2's spellings of settings other than rules, rewritten as those of version 1."""

from typing import Any

from supervisor.config.compat.opencode.sources import AGENT_KEYS, in_any_case

_AGENT_FIELDS = {"system": "prompt", "disabled": "disable"}
_SERVER_FIELDS = ("type", "command", "url", "enabled")


def as_version_1(given: dict[str, Any]) -> dict[str, Any]:
    """Rewrites a config. A value of the wrong type is passed on, so that the schema check reports it."""
    values = {key: value for key, value in _with_a_plain_model(given).items() if key not in AGENT_KEYS}
    if agents := _agents(given):
        values["agent"] = agents
    if isinstance(commands := values.get("command"), dict):
        values["command"] = {name: _with_a_plain_model(command) for name, command in commands.items()}
    if isinstance(skills := values.get("skills"), list):
        values["skills"] = {"paths": [path for path in skills if "://" not in str(path)]}
    if isinstance(mcp := values.get("mcp"), dict):
        older = {name: server for name, server in mcp.items() if not _is_of_version_2(name, server)}
        # OpenCode 2's servers are not started, but one that it disables must not run under its older entry.
        disabled = [name for name, server in _servers(given).items() if _object(server).get("disabled")]
        values["mcp"] = older | {name: {"enabled": False} for name in disabled}
    return values


def servers_not_in_use(given: dict[str, Any]) -> list[str]:
    return [f"mcp.servers.{name}" for name in _servers(given)]


def providers_with_an_address(given: dict[str, Any]) -> dict[str, Any]:
    """Each address that `providers` gives, by the provider's name."""
    providers = _object(given.get("providers"))
    settings = {name: _object(_object(provider).get("settings")) for name, provider in providers.items()}
    return {name: fields["baseURL"] for name, fields in settings.items() if "baseURL" in fields}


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


def _with_a_plain_model(block: Any) -> Any:
    """Rewrites the block's `model` as `provider/model`, without a variant."""
    model = _object(block).get("model")
    if isinstance(model, dict) and {"providerID", "model"} <= model.keys():
        model = f"{model['providerID']}/{model['model']}"
    return block | {"model": model.partition("#")[0]} if isinstance(model, str) else block
