"""The long-lived parts of a supervisor, which every request and turn shares."""

import collections
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import trio

from protocol.home import Home
from protocol.preferences import McpServer
from protocol.session import Session
from protocol.settings import Settings
from protocol.views import SandboxView
from supervisor.base.capacity import Capacity
from supervisor.base.redaction import Redactor
from supervisor.config.clouds import Clouds
from supervisor.config.keys import Keyring
from supervisor.config.known_models import KnownModel
from supervisor.config.resolve import Resolved, resolve
from supervisor.mcp.server import Server
from supervisor.mcp.sign_ins import SignIns
from supervisor.processes.children import Children
from supervisor.processes.gateway import Gateway
from supervisor.processes.workers import Worker, Workers
from supervisor.recall.index import Index
from supervisor.sandbox import detection
from supervisor.sessions.live import LiveSession
from supervisor.sessions.registry import Sessions
from supervisor.telegram.process import TelegramProcess


class Caller(NamedTuple):
    """The variables and environment that the command line sends. Other clients send neither."""

    variables: Mapping[str, str] | None = None
    environment: Mapping[str, str] | None = None


NO_CALLER = Caller()
_ENVIRONMENTS_KEPT = 50


class Service:
    nursery: trio.Nursery
    """Runs the tasks that outlast a request or a turn."""

    def __init__(
        self, home: Home, generation: int, children: Children, on_open_work: Callable[[LiveSession], None]
    ) -> None:
        self.home = home
        self.generation = generation
        self.children = children
        self.scratch = home.run / "scratch"
        self.redactor = Redactor()
        self.keys = Keyring(
            home, self.redactor, Clouds(children, self.redactor, lambda: self.environment_of(NO_CALLER))
        )
        self.gateway = Gateway(home, children)
        self.redactor.learn(self.gateway.token)
        self.telegram = TelegramProcess(home, children, self.keys, self.redactor)
        self.workers = Workers(children)
        self.sessions = Sessions(home, generation, self.redactor, on_open_work)
        self.index = Index(home, self.sessions)
        self.collecting = trio.Lock()
        self.importing = trio.Lock()
        self.merging: dict[Path, trio.Lock] = collections.defaultdict(trio.Lock)
        """One lock per Git directory, so that merges and applies in a repository run one at a time."""
        self.busy_workers: dict[str, Worker] = {}
        """The worker of each session that has one."""
        self.capacities: dict[str, Capacity] = collections.defaultdict(Capacity)
        """By the endpoint's URL."""
        self.budgeting = trio.Lock()
        """Makes checking a shared ceiling and recording a request one step."""
        self.servers: dict[str, dict[str, Server]] = {}
        """The running MCP servers, by session id and then by name."""
        self.lent_servers: dict[str, dict[str, McpServer]] = {}
        """The MCP servers of the editor that has each session open."""
        self.sign_ins = SignIns(self.keys)
        self.hook_changes = 0
        """Counts the changes made by `/hooks`, so that a running turn knows when to reload its hooks."""
        self.creating: set[str] = set()
        """The ids of the sessions that are still being created. They get no driver yet."""
        self.stopping = trio.Event()
        self._known_models: dict[tuple[str, str], KnownModel] = {}
        self._sandbox: SandboxView | None = None
        self._probing = trio.Lock()
        self._latest_environment: Mapping[str, str] = {}
        self._environments: dict[str, Mapping[str, str]] = {os.environ.get("PWD", ""): os.environ}
        """The environments of the latest command lines, by the folder that each was in."""

    def learn_from(self, caller: Caller) -> None:
        self.keys.learn(caller.variables or {})
        self.keys.learn_bot_token(caller.environment or {})
        self._latest_environment = caller.environment or self._latest_environment
        if caller.environment and (folder := caller.environment.get("PWD")):
            others = [item for item in self._environments.items() if item[0] != folder]
            self._environments = dict([*others[-_ENVIRONMENTS_KEPT:], (folder, caller.environment)])

    def environment_in(self, *folders: str) -> Mapping[str, str]:
        """Returns the environment of the latest command line that was in one of these folders, if any was."""
        for folder, environment in reversed(self._environments.items()):
            if not folder or any(map(Path(os.path.realpath(folder)).is_relative_to, folders)):
                return environment
        return {}

    def environment_of(self, caller: Caller) -> Mapping[str, str]:
        """Returns the environment in which to read other tools' files.

        A caller that sent none gets the service's, overlaid with the latest one from a command line.
        """
        return caller.environment or {"HOME": str(Path.home()), **os.environ, **self._latest_environment}

    def resolve(
        self,
        subject: Session | Path | None,
        caller: Caller = NO_CALLER,
        overrides: Mapping[str, Any] | None = None,
        *,
        whole: bool = True,
        start: str = "",
    ) -> Resolved:
        resolved = resolve(
            self.home,
            subject,
            caller.variables,
            overrides,
            self.environment_of(caller),
            whole=whole,
            start=start,
            has_key=self.keys.knows,
        )
        self.keys.inherit(resolved.inherited.providers.keys, resolved.inherited.providers.headers)
        return resolved

    async def sandbox(self) -> SandboxView:
        async with self._probing:
            self._sandbox = self._sandbox or await detection.probe(self.children, self.scratch)
            return self._sandbox

    def known_model(self, settings: Settings) -> KnownModel:
        return self._known_models.setdefault((settings.url, settings.model), KnownModel())

    def close(self) -> None:
        self.sessions.close()
        self.index.close()
