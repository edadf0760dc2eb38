"""Serves the control socket: one request per connection, from this user only."""

import contextlib
import logging
import os
import socket
from pathlib import Path
from typing import NoReturn

import msgspec
import trio

from protocol.channel import Channel
from protocol.errors import Code, Failure, Refusal, Remedy
from protocol.frames import INBOUND_LIMIT
from protocol.home import Home
from protocol.requests import (
    Envelope,
    Evaluate,
    Follow,
    GetStatus,
    OpenTerminal,
    PairTelegram,
    Ping,
    Problem,
    Response,
    SaveSetup,
    SignIn,
    Stop,
    Wait,
    WarmUp,
)
from supervisor.api import (
    comparing,
    conflicts,
    files,
    forks,
    inbox,
    insights,
    machine,
    processes,
    profiles,
    queries,
    remote,
    servers,
    terminal,
    turns,
    user_settings,
    worktrees,
)
from supervisor.api.request import HANDLERS, RequestContext
from supervisor.base.concurrency import first_of
from supervisor.base.storage import writing_to
from supervisor.commands import completion, handlers
from supervisor.service import Service

# These modules are imported for the handlers that they register.
_HANDLER_MODULES = (
    comparing,
    completion,
    conflicts,
    files,
    forks,
    handlers,
    inbox,
    insights,
    machine,
    processes,
    profiles,
    queries,
    remote,
    servers,
    terminal,
    turns,
    user_settings,
    worktrees,
)
log = logging.getLogger(__name__)


def listen(home: Home) -> socket.socket:
    """Binds the control socket, in a folder that only its owner can enter."""
    listener = socket.socket(socket.AF_UNIX)
    with writing_to(home.run), home.socket_address() as address:
        Path(address).unlink(missing_ok=True)
        listener.bind(address)
        os.chmod(address, 0o600)
    listener.listen(128)
    return listener


async def serve(service: Service, listener: socket.socket) -> None:
    async def connected(stream: trio.SocketStream) -> None:
        with contextlib.suppress(EOFError):
            await _serve_one(service, stream)

    await trio.serve_listeners(connected, [trio.SocketListener(trio.socket.from_stdlib_socket(listener))])


async def _serve_one(service: Service, stream: trio.SocketStream) -> None:
    channel = Channel(stream, INBOUND_LIMIT)
    try:
        envelope = await _receive(channel)
        if isinstance(envelope.request, Stop):
            # A copy stays open until we exit, which is how the client knows that we have.
            os.dup(stream.socket.fileno())
            return service.stopping.set()
        is_a_mere_look = isinstance(envelope.request, Ping | GetStatus)
        with contextlib.nullcontext() if is_a_mere_look else service.workers.kept_ready():
            await _send(service, channel, envelope, await _answer(service, channel, envelope))
    except Failure as refusal:
        await _refuse(channel, refusal.code, service.redactor.text(refusal.message), refusal.remedy)
    except trio.Cancelled:
        await _refuse(
            channel, Code.SERVICE_STOPPED, "The service was stopped. An open turn goes on at the next start."
        )
        raise
    except EOFError:
        raise
    except Exception:
        log.exception("A request hit a defect.")
        await _refuse(
            channel, Code.INTERNAL_ERROR, f"TinyHarness hit an internal error. See {service.home.log_file}."
        )


async def _send(service: Service, channel: Channel, envelope: Envelope, result: object) -> None:
    """No client is told of a record before it is synced. A request that names no session may show any."""
    await service.sessions.until_synced(getattr(envelope.request, "session", None) or "")
    await channel.send(Response(result))


async def _receive(channel: Channel) -> Envelope:
    try:
        envelope: Envelope = await channel.receive(Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        message = f"The service cannot read this request ({error}). After an upgrade, run `tinyharness stop`."
        raise Refusal(Code.BAD_REQUEST, message) from None
    return envelope


async def _answer(service: Service, channel: Channel, envelope: Envelope) -> object:
    async def client_leaves() -> NoReturn:
        await channel.receive(msgspec.Raw)
        raise EOFError

    request = envelope.request
    context = RequestContext(
        service,
        envelope.client,
        envelope.variables,
        lambda result: _send(service, channel, envelope, result),
        envelope.environment,
        envelope.terminal,
    )
    service.learn_from(context.caller)
    handler = HANDLERS[type(request)]
    # A request that waits is cancelled when its client leaves. A change always runs to its end.
    if isinstance(
        request, Wait | Follow | SignIn | PairTelegram | WarmUp | Evaluate | OpenTerminal | SaveSetup
    ):
        return await first_of(lambda: handler(context, request), client_leaves)
    return await handler(context, request)


async def _refuse(channel: Channel, code: str, message: str, remedy: Remedy | None = None) -> None:
    with trio.move_on_after(1, shield=True), contextlib.suppress(EOFError):
        await channel.send(Response(error=Problem(code, message, remedy)))
