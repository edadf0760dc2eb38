"""One MCP server of one session. It outlasts a turn, but is frozen whenever no turn is using it."""

import collections
import contextlib
import dataclasses
import importlib
import math
import os
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

import trio
from msgspec.structs import replace

from protocol.preferences import McpServer
from protocol.sandbox import Policy, Serve
from supervisor.processes.children import Children
from supervisor.processes.runner import Runner

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 300
IDLE_SECONDS = 15 * 60
ERRORS_KEPT = 3
LOG_BYTES = 1000


class ServerFailed(Exception):
    """The argument is a sentence for the user and the model."""


@dataclasses.dataclass(frozen=True)
class Launch:
    """All that a running server was started with. If any of it changes, it is started anew."""

    config: McpServer
    policy: Policy
    environment: dict[str, str]
    folder: str
    inode: int


class Server:
    def __init__(self, name: str, launch: Launch, children: Children, nursery: trio.Nursery) -> None:
        self.name = name
        self.launch = launch
        self.tools: list[dict[str, Any]] = []
        self.errors: collections.deque[str] = collections.deque(maxlen=ERRORS_KEPT)
        self.failures = 0
        self._children = children
        self._nursery = nursery
        self._sdk: Any = None
        self._client: Any = None
        self._runner: Runner | None = None
        self._life = trio.CancelScope()
        self._ended = trio.Event()
        self._ended.set()
        self._log = b""
        self._problem = ""
        self._not_before = -math.inf

    @property
    def state(self) -> str:
        if self._client:
            return f"running (protocol {self._client.protocol_version})"
        return "starting" if not self._ended.is_set() else "failed" if self.failures else "stopped"

    async def refresh(self) -> None:
        """Starts it if need be, and lists its tools again. That shows a change in either protocol era."""
        self._sdk = self._sdk or await trio.to_thread.run_sync(_load_sdk)
        if self._client is None and (wait := self._not_before - trio.current_time()) > 0:
            raise ServerFailed(f"{self.errors[-1]} It is not started again for {math.ceil(wait)} s.")
        async with self._guarded(
            "start" if self._client is None else "list its tools", self.launch.config.start_timeout_sec
        ):
            if self._client is None:
                await self._start()
            self.tools = await self._sdk.list_tools(self._client)

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        async with self._guarded(f"answer {tool}", self.launch.config.call_timeout_sec):
            answer: dict[str, Any] = await self._sdk.call_tool(self._client, tool, arguments)
        self.failures = 0
        return answer

    @property
    def is_running(self) -> bool:
        return self._client is not None

    @contextlib.asynccontextmanager
    async def _guarded(self, doing: str, seconds: float) -> AsyncIterator[None]:
        try:
            with trio.fail_after(seconds):
                yield
        except trio.Cancelled:
            await self.stop()  # It may not heed a cancellation, and would carry on in the next turn.
            raise
        except Exception as error:  # Whatever a stranger's server can provoke in the SDK.
            over_limit = self._runner and self._runner.take_reason()
            await self.stop()
            why = (
                f"within {seconds:g} s"
                if isinstance(error, trio.TooSlowError)
                else f"({over_limit or self._problem or _innermost(error)})"
            )
            log = " ".join(self._log.decode(errors="replace").split())
            self.errors.append(
                f"The MCP server {self.name} did not {doing} {why}.{f' It printed: {log}' if log else ''}"
            )
            self.tools = []
            self.failures = self.failures + 1
            pause = FIRST_PAUSE_SECONDS * 2 ** min(self.failures - 2, 20) if self.failures > 1 else 0
            self._not_before = trio.current_time() + min(pause, LONGEST_PAUSE_SECONDS)
            raise ServerFailed(self.errors[-1]) from None

    async def _start(self) -> None:
        await self.stop()
        self._life = trio.CancelScope()
        self._ended = trio.Event()
        self._log = b""
        self._problem = ""
        ready = trio.Event()
        self._nursery.start_soon(self._live, ready)
        try:
            await ready.wait()
        finally:
            if self._client is None:
                await self.stop()
        if self._client is None:
            raise ServerFailed("it ended")

    async def _live(self, ready: trio.Event) -> None:
        try:
            with self._life:
                async with self._transport() as transport, self._sdk.client(transport) as client:
                    self._client = client
                    ready.set()
                    await trio.sleep_forever()
        except Exception as error:
            self._problem = self._problem or _innermost(error)
        finally:
            self._client = None
            ready.set()
            self._ended.set()

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        launch = self.launch
        config = self.launch.config
        if config.command is None:
            yield self._sdk.over_http(config)
            return
        (its_input, stdin) = os.pipe()
        (stdout, its_output) = os.pipe()
        (stderr, its_errors) = os.pipe()
        theirs = its_input, its_output, its_errors
        self._runner = runner = Runner(self._children, replace(launch.policy, handed_on=theirs))
        try:
            async with trio.lowlevel.FdStream(stderr) as log, trio.open_nursery() as nursery:
                try:
                    await runner.serve(
                        Serve(
                            (config.command, *config.args),
                            launch.folder,
                            launch.environment | config.env,
                            theirs,
                        )
                    )
                finally:
                    for descriptor in theirs:
                        os.close(descriptor)
                nursery.start_soon(self._keep_the_end_of, log)
                yield self._sdk.over_pipes(stdin, stdout, self._lost)
                nursery.cancel_scope.cancel()
        finally:
            os.close(stdin)
            os.close(stdout)
            await runner.end()

    def _lost(self, problem: str) -> None:
        self._problem = problem
        self._life.deadline = trio.current_time() + 0.1  # A moment for its last words.

    async def _keep_the_end_of(self, log: trio.lowlevel.FdStream) -> None:
        async for data in log:
            self._log = (self._log + data)[-LOG_BYTES:]

    async def pause(self) -> None:
        self._life.deadline = trio.current_time() + IDLE_SECONDS
        if self._runner and self._client:
            await self._runner.pause()

    async def resume(self) -> None:
        if self._client:
            self._life.deadline = math.inf
            if self._runner:
                await self._runner.resume()

    async def stop(self) -> None:
        """When this returns, its processes are gone."""
        self._life.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()


def _load_sdk() -> ModuleType:
    return importlib.import_module("supervisor.mcp.connection")


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split())[:300] or type(error).__name__
