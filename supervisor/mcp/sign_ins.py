"""Sign-ins to MCP servers. One outlasts its request, while the user is in a browser."""

import dataclasses
import importlib
from typing import TYPE_CHECKING

import trio

from protocol.errors import Code, Failure, Refusal
from protocol.preferences import OAuthClient
from supervisor.base.concurrency import Signal
from supervisor.config.keys import Keyring

if TYPE_CHECKING:
    from supervisor.mcp.oauth import Authorizer


@dataclasses.dataclass
class _SignIn:
    address: str = ""
    """Where the user signs in."""
    has_ended: bool = False
    failure: Failure | None = None


class SignIns:
    def __init__(self, keys: Keyring) -> None:
        self._keys = keys
        self._authorizer: Authorizer | None = None
        self._latest: dict[str, _SignIn] = {}
        self._changed = Signal()

    async def authorizer(self) -> "Authorizer":
        """The SDK is imported on first use, since that takes a second."""
        module = await trio.to_thread.run_sync(importlib.import_module, "supervisor.mcp.oauth")
        self._authorizer = self._authorizer or module.Authorizer(self._keys)
        return self._authorizer

    async def begin(self, nursery: trio.Nursery, url: str, client: OAuthClient) -> str:
        """Returns the address for the user to open. One that still waits is returned again."""
        sign_in = self._latest.get(url)
        if sign_in is None or sign_in.has_ended:
            sign_in = self._latest[url] = _SignIn()
            nursery.start_soon(self._run, sign_in, url, client)
        await self._changed.until(lambda: sign_in.address or sign_in.has_ended)
        if sign_in.failure:
            raise sign_in.failure
        return sign_in.address

    async def wait(self, url: str) -> None:
        if (sign_in := self._latest.get(url)) is None:
            raise Refusal(Code.NOTHING_PENDING, "No sign-in to that server was begun.")
        await self._changed.until(lambda: sign_in.has_ended)
        if sign_in.failure:
            raise sign_in.failure

    async def sign_out(self, url: str, client: OAuthClient) -> bool:
        """Returns whether there was a sign-in."""
        was_signed_in = bool(self._keys.server_sign_in(url).tokens)
        await (await self.authorizer()).sign_out(url, client)
        return was_signed_in

    async def _run(self, sign_in: _SignIn, url: str, client: OAuthClient) -> None:
        async def show(address: str) -> None:
            sign_in.address = address
            self._changed.fire()

        try:
            await (await self.authorizer()).sign_in(url, client, show)
        except Failure as failure:
            sign_in.failure = failure
        except Exception as error:  # A third-party server can make the SDK raise anything.
            sign_in.failure = Refusal(Code.PROVIDER_FAILED, f"The sign-in failed ({type(error).__name__}).")
        finally:
            sign_in.has_ended = True
            self._changed.fire()
