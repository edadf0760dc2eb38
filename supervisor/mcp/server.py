"""One MCP server of one session. It outlasts a turn, but is frozen whenever no turn is using it."""

import collections
import contextlib
import dataclasses
import importlib
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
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
_NOT_STREAMABLE = ([400], [404], [405])
_SESSION_LOST = [404]


class ServerFailed(Exception):
    """A server failed. The message is a sentence for the user and the model."""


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
        self._run_scope = trio.CancelScope()
        self._ended = trio.Event()
        self._ended.set()
        self._log = b""
        self._problem = ""
        self._not_before = -math.inf
        self._last_status: list[int] = []

    @property
    def state(self) -> str:
        if self._client:
            return f"running (protocol {self._client.protocol_version})"
        if not self._ended.is_set():
            return "starting"
        return "failed" if self.failures else "stopped"

    async def refresh(self) -> None:
        """Starts the server if need be, and relists its tools, which finds changes in any MCP version."""
        self._sdk = self._sdk or await trio.to_thread.run_sync(_load_sdk)
        wait = self._not_before - trio.current_time()
        if self._client is None and wait > 0:
            raise ServerFailed(f"{self.errors[-1]} It is not started again for {math.ceil(wait)} s.")
        async with self._guarded(
            "start" if self._client is None else "list its tools", self.launch.config.start_timeout_sec
        ):
            if self._client is None:
                await self._connect()
            self.tools = await self._in_a_session(self._sdk.list_tools)

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        async with self._guarded(f"answer {tool}", self.launch.config.call_timeout_sec):
            answer: dict[str, Any] = await self._in_a_session(self._sdk.call_tool, tool, arguments)
        self.failures = 0
        return answer

    async def _in_a_session(self, request: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """A server that has forgotten the session has carried nothing out, so it is safe to ask again."""
        self._last_status.clear()
        try:
            answer = await request(self._client, *arguments)
            if self._last_status != _SESSION_LOST:
                return answer
        except Exception:
            if self._last_status != _SESSION_LOST:
                raise
        await self._connect()
        return await request(self._client, *arguments)

    async def _connect(self) -> None:
        """A server that refuses the first POST may have only the older transport, HTTP with SSE."""
        self._last_status.clear()
        try:
            await self._start(is_older=False)
        except ServerFailed:
            if self._last_status not in _NOT_STREAMABLE:
                raise
            await self._start(is_older=True)

    @property
    def is_running(self) -> bool:
        return self._client is not None

    @contextlib.asynccontextmanager
    async def _guarded(self, doing: str, seconds: float) -> AsyncIterator[None]:
        try:
            with trio.fail_after(seconds):
                yield
        except trio.Cancelled:
            await self.stop()  # It may ignore a cancellation, and would carry on in the next turn.
            raise
        except Exception as error:  # A third-party server can make the SDK raise anything.
            over_limit = self._runner and self._runner.take_reason()
            await self.stop()
            why = (
                f"within {seconds:g} s"
                if isinstance(error, trio.TooSlowError)
                else f"({over_limit or self._refusal() or self._problem or _innermost(error)})"
            )
            log = " ".join(self._log.decode(errors="replace").split())
            self.errors.append(
                f"The MCP server {self.name} did not {doing} {why}.{f' It printed: {log}' if log else ''}"
            )
            self.tools = []
            self.failures += 1
            pause = FIRST_PAUSE_SECONDS * 2 ** min(self.failures - 2, 20) if self.failures > 1 else 0
            self._not_before = trio.current_time() + min(pause, LONGEST_PAUSE_SECONDS)
            raise ServerFailed(self.errors[-1]) from None

    async def _start(self, *, is_older: bool) -> None:
        await self.stop()
        self._run_scope = trio.CancelScope()
        self._ended = trio.Event()
        self._log = b""
        self._problem = ""
        ready = trio.Event()
        self._nursery.start_soon(self._run, ready, is_older)
        try:
            await ready.wait()
        finally:
            if self._client is None:
                await self.stop()
        if self._client is None:
            raise ServerFailed("it ended")

    async def _run(self, ready: trio.Event, is_older: bool) -> None:
        try:
            with self._run_scope:
                async with self._transport(is_older) as transport, self._sdk.client(transport) as client:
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
    async def _transport(self, is_older: bool) -> AsyncIterator[Any]:
        launch = self.launch
        config = self.launch.config
        if config.command is None:
            yield self._sdk.over_http(config, self._last_status, is_older=is_older)
            return
        server_input, stdin = os.pipe()
        stdout, server_output = os.pipe()
        stderr, server_errors = os.pipe()
        server_ends = server_input, server_output, server_errors
        self._runner = runner = Runner(self._children, replace(launch.policy, passed_descriptors=server_ends))
        try:
            async with trio.lowlevel.FdStream(stderr) as log, trio.open_nursery() as nursery:
                try:
                    await runner.serve(
                        Serve(
                            (config.command, *config.args),
                            launch.folder,
                            launch.environment | config.env,
                            server_ends,
                        )
                    )
                finally:
                    for descriptor in server_ends:
                        os.close(descriptor)
                nursery.start_soon(self._keep_log_tail, log)
                yield self._sdk.over_pipes(stdin, stdout, self._on_disconnect)
                nursery.cancel_scope.cancel()
        finally:
            os.close(stdin)
            os.close(stdout)
            await runner.end()

    def _refusal(self) -> str:
        status = next(iter(self._last_status), 0)
        advice = ": check the key in its `headers`" if status in (401, 403) else ""
        return f"it answered HTTP {status}{advice}" if status >= 400 else ""

    def _on_disconnect(self, problem: str) -> None:
        self._problem = problem
        self._run_scope.deadline = trio.current_time() + 0.1  # This leaves time to read the end of its log.

    async def _keep_log_tail(self, log: trio.lowlevel.FdStream) -> None:
        async for data in log:
            self._log = (self._log + data)[-LOG_BYTES:]

    async def pause(self) -> None:
        self._run_scope.deadline = trio.current_time() + IDLE_SECONDS
        if self._runner and self._client:
            await self._runner.pause()

    async def resume(self) -> None:
        if self._client:
            self._run_scope.deadline = math.inf
            if self._runner:
                await self._runner.resume()

    async def stop(self) -> None:
        """Stops the server, and waits until its processes are gone."""
        self._run_scope.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()


def _load_sdk() -> ModuleType:
    return importlib.import_module("supervisor.mcp.connection")


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split())[:300] or type(error).__name__
