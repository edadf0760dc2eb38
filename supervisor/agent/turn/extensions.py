"""Which hooks and servers a session has just now. Their settings can hold secrets, so none is recorded."""

import collections
import dataclasses
import fnmatch
import os
from collections.abc import Mapping

from msgspec.structs import replace

from protocol.preferences import McpServer
from supervisor.config import hook_sources
from supervisor.config.hooks import Hook
from supervisor.config.resolve import Resolved
from supervisor.service import Service
from supervisor.sessions.live import LiveSession


@dataclasses.dataclass(frozen=True)
class Extensions:
    listed: list[Hook]
    warnings: list[str]
    servers: dict[str, McpServer]
    grants: dict[str, tuple[str, ...]]
    environment: Mapping[str, str]

    @property
    def hooks(self) -> list[Hook]:
        return [hook for hook in self.listed if hook.may_run]

    def all_warnings(self) -> list[str]:
        counts = collections.Counter(hook.status for hook in self.listed)
        idle = [f"{counts[status]} {status}" for status in ("new", "modified", "invalid") if counts[status]]
        if not idle:
            return list(self.warnings)
        return [*self.warnings, f"Some hooks do not run: {', '.join(idle)}. /hooks lists them."]

    def has(self, event: str) -> bool:
        return any(hook.event == event for hook in self.hooks)

    def granted(self, name: str) -> list[str]:
        folders: list[str] = []
        for pattern, granted in self.grants.items():
            if pattern == name or fnmatch.fnmatchcase(name, pattern):
                folders += granted
        return [os.path.realpath(os.path.expanduser(folder)) for folder in folders]


NO_EXTENSIONS = Extensions([], [], {}, {}, {})


def extensions_of(
    service: Service,
    session: LiveSession,
    resolved: Resolved,
    environment: Mapping[str, str] | None = None,
) -> Extensions:
    environment = environment or session.environment or os.environ
    # A server that the settings name, or switch off, wins over an editor's.
    lent = service.lent_servers.get(session.state.origin.parent if session.parent else session.state.id, {})
    config = replace(resolved.config, mcp_servers=lent | resolved.config.mcp_servers)
    allowed = resolved.inherited.policies(config.agent).without_denied_servers(config).mcp_servers
    servers = {name: server for name, server in allowed.items() if server.enabled}
    hooks, warnings = hook_sources.discover(service.home, resolved, environment)
    return Extensions(hooks, warnings, servers, resolved.config.grants, environment)
