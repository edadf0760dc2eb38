"""One connection to an MCP server, through the official SDK. Importing this takes a second."""

import contextlib
import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp
import pydantic
import trio
from mcp import types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from protocol import __version__
from protocol.added_tools import AddedTool
from protocol.frames import INBOUND_LIMIT, MIB
from protocol.hosts import is_loopback
from protocol.preferences import McpServer

Json = dict[str, Any]

PAGES_READ = 100
_TOO_LARGE = f"its message is over the limit of {INBOUND_LIMIT // MIB} MiB"

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # Its failures reach the user through /mcp.
logging.getLogger("httpx2").setLevel(logging.WARNING)  # A URL can hold a key.


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for data in self._stream:
            size += len(data)
            if size > INBOUND_LIMIT:
                raise httpx2.StreamError(_TOO_LARGE)
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


def client(transport: Transport, ask: Callable[[Json], Awaitable[Json]]) -> mcp.Client:
    """Makes a client that tries the stateless protocol first, and falls back to the handshake."""

    async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await ask(_plain(params)))

    identity = types.Implementation(name="tinyharness", version=__version__)
    return mcp.Client(
        transport, client_info=identity, cache=None, validate_tool_results=False, elicitation_callback=elicit
    )


def _plain(message: pydantic.BaseModel) -> Json:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


@contextlib.asynccontextmanager
async def over_http(
    server: McpServer, auth: httpx2.Auth | None, on_status: Callable[[int], None], *, is_older: bool
) -> AsyncIterator[Any]:
    """`on_status` is given the status of each request, which the SDK's errors leave out."""
    url = server.url or ""

    async def watch(response: httpx2.Response) -> None:
        if (
            response.request.method == "POST"
            and {"id", "method"} <= json.loads(response.request.content).keys()
        ):
            on_status(response.status_code)
        # The SDK bounds each event of a stream, but would read any other answer whole.
        if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)

    # A proxy would take 127.0.0.1 for itself, and be sent the server's key.
    direct = httpx2.AsyncHTTPTransport() if is_loopback(urlsplit(url).hostname) else None
    http = httpx2.AsyncClient(
        headers=server.headers, auth=auth, timeout=None, event_hooks={"response": [watch]}, transport=direct
    )
    if is_older:
        async with sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=INBOUND_LIMIT
        ) as streams:
            yield streams
    else:
        async with (
            http,
            streamable_http_client(url, http_client=http, max_sse_event_size=INBOUND_LIMIT) as streams,
        ):
            yield streams


@contextlib.asynccontextmanager
async def over_pipes(stdin: int, stdout: int, on_end: Callable[[str], None]) -> AsyncIterator[Any]:
    """Connects over pipes. The SDK's own stdio transport would start the server outside the sandbox."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](16)

    async def read(pipe: trio.lowlevel.FdStream) -> None:
        buffer = bytearray()
        async with deliver:
            while len(buffer) < INBOUND_LIMIT:
                data = await pipe.receive_some()
                if not data:
                    break
                buffer += data
                *lines, buffer = buffer.split(b"\n") if b"\n" in data else [buffer]
                for line in lines:
                    # Some servers also print lines that are not messages.
                    with contextlib.suppress(ValueError, anyio.BrokenResourceError):
                        await deliver.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))
            on_end(_TOO_LARGE if len(buffer) >= INBOUND_LIMIT else "")

    async def write(pipe: trio.lowlevel.FdStream) -> None:
        async with to_send:
            async for queued in to_send:
                with contextlib.suppress(trio.BrokenResourceError):
                    await pipe.send_all(
                        queued.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                    )

    async with (
        trio.lowlevel.FdStream(os.dup(stdin)) as server_input,
        trio.lowlevel.FdStream(os.dup(stdout)) as server_output,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(read, server_output)
        nursery.start_soon(write, server_input)
        with incoming, outgoing:
            yield incoming, outgoing
        nursery.cancel_scope.cancel()


async def _every_page(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Json]:
    found: list[Json] = []
    cursor = None
    for _ in range(PAGES_READ):
        page = await list_page(cursor=cursor)
        found += map(_plain, getattr(page, field))
        if (cursor := page.next_cursor) is None:
            break
    return found


async def _if_it_answers(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Json]:
    """Servers declare lists that they do not have. Their tools must still work."""
    with contextlib.suppress(mcp.MCPError, pydantic.ValidationError):
        return await _every_page(list_page, field)
    return []


async def list_tools(connected: mcp.Client) -> list[Json]:
    return await _every_page(connected.list_tools, "tools") if connected.server_capabilities.tools else []


async def list_prompts(connected: mcp.Client) -> list[Json]:
    has_any = connected.server_capabilities.prompts
    return await _if_it_answers(connected.list_prompts, "prompts") if has_any else []


async def list_resources(connected: mcp.Client) -> list[Json]:
    if not connected.server_capabilities.resources:
        return []
    fixed = await _if_it_answers(connected.list_resources, "resources")
    return fixed + await _if_it_answers(connected.list_resource_templates, "resource_templates")


async def get_prompt(connected: mcp.Client, name: str, arguments: dict[str, str]) -> Json:
    async def get() -> Json:
        messages = _plain(await connected.get_prompt(name, arguments))["messages"]
        return {"content": [message["content"] for message in messages]}

    return await _as_a_result(get())


async def call(connected: mcp.Client, tool: AddedTool, arguments: Json) -> Json:
    return await _as_a_result(_call(connected, tool, arguments))


async def _call(connected: mcp.Client, tool: AddedTool, arguments: Json) -> Json:
    """Resources come back in the shape of a tool's result."""
    if tool.method == "resources/list":
        return {"content": [{"type": "resource_link", **found} for found in await list_resources(connected)]}
    if tool.method == "resources/read":
        read = _plain(await connected.read_resource(str(arguments.get("uri", ""))))
        return {"content": [{"type": "resource", "resource": part} for part in read["contents"]]}
    return _plain(await connected.call_tool(tool.own_name, arguments))


async def _as_a_result(request: Awaitable[Json]) -> Json:
    try:
        return await request
    except mcp.MCPError as error:
        if error.code == types.CONNECTION_CLOSED:
            raise
        details = f"\n{json.dumps(error.data)}" if error.data else ""
        return {"isError": True, "content": [{"type": "text", "text": error.message + details}]}
