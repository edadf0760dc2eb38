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

from protocol.added_tools import AddedTool
from protocol.preferences import McpServer
from protocol.sandbox import Policy, Serve
from supervisor.base.concurrency import both
from supervisor.mcp import forms
from supervisor.mcp.server_tools import Json, Listing
from supervisor.mcp.sign_ins import SignIns
from supervisor.processes.children import Children
from supervisor.processes.runner import Runner

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 300
IDLE_SECONDS = 15 * 60
ERRORS_KEPT = 3
LOG_BYTES = 1000
QUESTIONS_AT_ONCE = 8
_NOT_STREAMABLE = (400, 404, 405)
_SESSION_LOST = 404

Question = tuple[Json, trio.MemorySendChannel[Json]]
"""What the server asks, and where the answer goes."""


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
    def __init__(
        self, name: str, launch: Launch, children: Children, nursery: trio.Nursery, sign_ins: SignIns
    ) -> None:
        self.name = name
        self.launch = launch
        self.listing = Listing()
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
        self._last_status = 0
        self._sign_ins = sign_ins
        self._questions: trio.MemorySendChannel[Question] | None = None
        self._deadline = trio.CancelScope()

    @property
    def state(self) -> str:
        if self._client:
            return f"running (protocol {self._client.protocol_version})"
        if not self._ended.is_set():
            return "starting"
        return "failed" if self.failures else "stopped"

    @property
    def was_refused(self) -> bool:
        """The server did not accept our credentials for the latest request, so it carried nothing out."""
        return self._last_status in (401, 403)

    async def refresh(self, *, only_tools: bool = False) -> None:
        """Starts the server if need be, and lists what it has, which finds changes in any MCP version."""
        self._sdk = self._sdk or await trio.to_thread.run_sync(_load_sdk)
        wait = self._not_before - trio.current_time()
        if self._client is None and wait > 0:
            raise ServerFailed(f"{self.errors[-1]} It is not started again for {math.ceil(wait)} s.")
        is_new = self._client is None
        async with self._guarded(
            "start" if is_new else "list its tools", self.launch.config.start_timeout_sec
        ):
            if not is_new:
                try:
                    self.listing.tools = await self._in_a_session(self._sdk.list_tools)
                except Exception:  # The server may have restarted, and a listing is safe to ask for again.
                    is_new = True
            if is_new:
                await self._connect()
                self.listing.tools = await self._in_a_session(self._sdk.list_tools)
            if is_new or not only_tools:
                self.listing.instructions = self._client.instructions or ""
                self.listing.prompts = await self._sdk.list_prompts(self._client)
                self.listing.has_resources = bool(await self._sdk.list_resources(self._client))

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> Json:
        async with self._guarded(f"give the prompt {name}", self.launch.config.call_timeout_sec):
            answer: Json = await self._in_a_session(self._sdk.get_prompt, name, arguments)
        return answer

    async def call(self, tool: AddedTool, arguments: Json, ask: forms.Ask) -> Json:
        """A question that the user has been shown stays open until they answer, even if the call fails."""
        seconds = self.launch.config.call_timeout_sec
        asking, questions = trio.open_memory_channel[Question](QUESTIONS_AT_ONCE)
        self._questions = asking

        async def request() -> Json | ServerFailed:
            try:
                async with self._guarded(f"answer {tool.own_name}", seconds):
                    answer: Json = await self._in_a_session(self._sdk.call, tool, arguments)
                    return answer
            except ServerFailed as failure:
                return failure
            finally:
                asking.close()

        async def put_to_the_user() -> None:
            async for form, reply in questions:
                self._deadline.deadline = math.inf
                reply.send_nowait(await forms.fill_in(self.name, form, ask))
                self._deadline.deadline = trio.current_time() + seconds

        outcome, _ = await both(request, put_to_the_user)
        if isinstance(outcome, ServerFailed):
            raise outcome
        self.failures = 0
        return outcome

    async def _on_question(self, form: Json) -> Json:
        """The SDK calls this from a task of its own. Outside a call, nobody is asked."""
        reply, replies = trio.open_memory_channel[Json](1)
        with contextlib.suppress(trio.ClosedResourceError, trio.WouldBlock):
            if self._questions:
                self._questions.send_nowait((form, reply))
                return await replies.receive()
        return forms.CANCELLED

    async def _in_a_session(self, request: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """A server that has forgotten the session has carried nothing out, so it is safe to ask again."""
        self._last_status = 0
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
        self._last_status = 0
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
            with trio.fail_after(seconds) as self._deadline:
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
            self.listing = Listing()
            self.failures += 1
            pause = FIRST_PAUSE_SECONDS * 2 ** min(self.failures - 2, 20) if self.failures > 1 else 0
            # The user may sign in at any moment.
            self._not_before = trio.current_time() + (
                0 if self.was_refused else min(pause, LONGEST_PAUSE_SECONDS)
            )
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
                async with (
                    self._transport(is_older) as transport,
                    self._sdk.client(transport, self._on_question) as client,
                ):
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
            client = config.oauth_client
            auth = client and (await self._sign_ins.authorizer()).auth_for(config.url or "", client)
            yield self._sdk.over_http(config, auth, self._on_status, is_older=is_older)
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
                            os.path.join(launch.folder, os.path.expanduser(config.cwd)),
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

    def _on_status(self, status: int) -> None:
        self._last_status = status

    def _refusal(self) -> str:
        if self._last_status < 400:
            return ""
        said = f"it answered HTTP {self._last_status}"
        if not self.was_refused:
            return said
        if self.launch.config.oauth_client:
            return f"{said}: sign in with `/mcp login {self.name}`, or put a key into its `headers`"
        return f"{said}: check the key in its `headers`"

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
