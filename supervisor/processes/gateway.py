"""The browser gateway. We hold its listening socket, so a link outlives any one gateway process."""

import errno
import os
import secrets
import socket
from typing import NoReturn

import trio

from protocol.errors import Code, Failure, Refusal
from protocol.gateway import GatewayStart
from protocol.home import Home
from supervisor.base.storage import replace_file
from supervisor.processes.children import DESKTOP_VARIABLES, Children, inherit, python_module

DEFAULT_PORT = 7483
RESTART_PAUSE_SECONDS = 0.2
# Redaction holds back streamed text that could begin a secret, and prose rarely ends in `~`.
TOKEN_PREFIX = "~2."


class Gateway:
    def __init__(self, home: Home, children: Children) -> None:
        self._home = home
        self._children = children
        self._listener = _listen(home)
        self.pid: int | None = None
        self.token = _persistent_token(home)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/?token={self.token}"

    async def serve(self) -> NoReturn:
        """Starts a gateway whenever someone connects and none runs. Scripts never pay for one."""
        while True:
            await trio.lowlevel.wait_readable(self._listener)
            try:
                await self._run_one()
            except (EOFError, OSError, Failure):
                await trio.sleep(1)
            await trio.sleep(RESTART_PAUSE_SECONDS)

    async def _run_one(self) -> None:
        listener = self._listener.fileno()
        environment = inherit(*DESKTOP_VARIABLES)  # For the folder picker.
        # It reaches no server, and aiohttp would load every certificate twice as it is imported.
        environment["SSL_CERT_FILE"] = os.devnull
        child, channel = await self._children.spawn_linked(python_module("ui.web"), environment, [listener])
        self.pid = child.process.pid
        try:
            folders = [str(folder) for folder in (self._home.config, self._home.state, self._home.data)]
            await channel.send(GatewayStart(folders, listener, self.token))
            await child.process.wait()
        finally:
            self.pid = None
            channel.close()
            await child.end()


def _persistent_token(home: Home) -> str:
    """The token is kept, so that links and browsers stay signed in across restarts."""
    file = home.run / "token"
    # A token without the prefix is from 0.3.0, whose cookie still sends it to every port of 127.0.0.1.
    if not (file.exists() and file.read_text().startswith(TOKEN_PREFIX)):
        replace_file(file, f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}".encode())
    return file.read_text()


def _listen(home: Home) -> socket.socket:
    chosen = os.environ.get("TINYHARNESS_PORT", "").strip() or str(DEFAULT_PORT)
    if not chosen.isdecimal() or int(chosen) > 65535:
        raise Refusal(Code.BAD_CONFIG, f"TINYHARNESS_PORT is {chosen!r}. Set it to a number from 0 to 65535.")
    # For "any port", try the last one first, so that open pages can reconnect.
    last = home.run / "port"
    ports = [int(last.read_text()), 0] if int(chosen) == 0 and last.exists() else [int(chosen)]
    for port in ports:
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        else:
            replace_file(last, b"%d\n" % listener.getsockname()[1])
            return listener
    raise Refusal(
        Code.PORT_IN_USE, f"Port {chosen} {problem}. Set TINYHARNESS_PORT to another, or to 0 for any."
    )
