"""The WebSocket of the page's terminal. Output goes down as bytes, and keys come up as JSON."""

import contextlib
from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.page_views import TerminalOutput
from ui.web.events import until_one_ends
from ui.web.supervisor import SUPERVISOR


class _Input(msgspec.Struct):
    text: str = ""
    size: q.Size | None = None


async def connect(request: web.Request) -> web.StreamResponse:
    page = web.WebSocketResponse(protocols=["tinyharness"], compress=False, max_msg_size=MIB)
    if not page.can_prepare(request):
        raise Refusal(Code.BAD_REQUEST, "This is a WebSocket.")
    supervisor = request.app[SUPERVISOR]
    session = request.match_info["session"]
    await page.prepare(request)

    async def show(outputs: AsyncIterator[TerminalOutput]) -> None:
        ports = None
        try:
            async for output in outputs:
                await page.send_bytes(output.data)
                if output.ports != ports:
                    ports = output.ports
                    await page.send_json({"ports": msgspec.to_builtins(ports)})
                if output.has_ended:
                    return
        except Refusal as refusal:
            await page.send_json({"problem": refusal.message})

    async def pass_keys_on() -> None:
        with contextlib.suppress(msgspec.DecodeError, TypeError):
            async for message in page:
                typed = msgspec.json.decode(message.data, type=_Input)
                await supervisor.ask(q.TypeInTerminal(session, typed.text, typed.size))

    with contextlib.suppress(msgspec.DecodeError, TypeError):
        size = msgspec.json.decode(await page.receive_str(), type=_Input).size or (24, 80)
        async with contextlib.aclosing(supervisor.stream(q.OpenTerminal(session, size))) as outputs:
            await until_one_ends(show(outputs), pass_keys_on())
    return page
