"""Signing in to an MCP server. The SDK does discovery, registration, PKCE and refresh."""

import contextlib
from collections.abc import Awaitable, Callable

import httpx2
from mcp.client import oauth
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.preferences import OAuthClient
from supervisor.base.wording import one_line
from supervisor.config.keys import Keyring

SIGN_IN_SECONDS = 10 * 60
_ANY_PORT = "http://127.0.0.1:0/callback"


def _http_client() -> httpx2.AsyncClient:
    """A proxy would take these hosts for itself."""
    return httpx2.AsyncClient(mounts=dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]")))


class _Store:
    """Keeps tokens with the keys. What a sign-in needs only until it is done stays in memory."""

    def __init__(self, keys: Keyring) -> None:
        self._keys = keys
        self._passing = oauth.InMemoryOAuthStore()

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        if key.kind != "tokens" or key.context is None:
            return await self._passing.get(key)
        return self._keys.server_sign_in(key.context.server_url).tokens

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens" or key.context is None:
            return await self._passing.compare_and_set(key, expected, value, ttl)
        stored = self._keys.server_sign_in(key.context.server_url)
        if stored.tokens == expected:
            self._keys.store_server_sign_in(key.context.server_url, replace(stored, tokens=value))
        return stored.tokens == expected


class Authorizer:
    def __init__(self, keys: Keyring) -> None:
        self._keys = keys
        self._store = _Store(keys)
        self._challenges: dict[str, oauth.Challenge | None] = {}
        """What each server last demanded. It can name scopes that the next sign-in must ask for."""

    def auth_for(self, url: str, client: OAuthClient) -> oauth.UserAuth:
        """Sends and refreshes the tokens. It never opens a browser: only `sign_in` does."""
        issuer = self._keys.server_sign_in(url).issuer
        registered = None
        if client.client_id and issuer:
            registered = oauth.RegisteredClient(
                issuer=issuer, client_id=client.client_id, client_secret=client.client_secret
            )
        redirect = client.redirect_uri or (_ANY_PORT if registered else None)
        settings = oauth.ServerSettings(
            client=registered,
            scopes=client.scope.split() if client.scope else None,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=bool(redirect),
        )
        app = oauth.OAuthApp(
            "TinyHarness",
            store=self._store,
            server_settings={url: settings},
            authorization_handler=self._note_the_demand,
            http_client_factory=_http_client,
        )
        return app.auth(url, user_id="local")

    async def _note_the_demand(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        self._challenges[auth.server_url] = challenge
        raise oauth.OAuthError("it wants you to sign in")

    async def sign_in(self, url: str, client: OAuthClient, show: Callable[[str], Awaitable[None]]) -> None:
        async def show_where_it_leads(local_address: str) -> None:
            """The user sees the server's own address, which also opens on another machine."""
            async with _http_client() as http:
                await show((await http.get(local_address)).headers["Location"])

        try:
            stored = self._keys.server_sign_in(url)
            if client.client_id and not stored.issuer:  # From now on, the client's secret goes only there.
                issuer = (await self.auth_for(url, client).discover()).authorization_server.issuer
                self._keys.store_server_sign_in(url, replace(stored, issuer=issuer))
            await oauth.authorize_in_browser(
                self.auth_for(url, client),
                self._challenges.get(url),
                open_url=show_where_it_leads,
                timeout=SIGN_IN_SECONDS,
            )
        except oauth.PreRegistrationRequiredError:
            raise Refusal(
                Code.BAD_CONFIG,
                "The server registers no clients. Register one, and give its `oauth.clientId`.",
            ) from None
        except (oauth.OAuthError, ValueError) as error:
            raise Refusal(Code.PROVIDER_FAILED, f"The sign-in failed: {one_line(str(error), 300)}") from None

    async def sign_out(self, url: str, client: OAuthClient) -> None:
        """Asks the server to revoke the tokens. They are forgotten whatever it says."""
        with contextlib.suppress(oauth.OAuthError, ValueError):
            await self.auth_for(url, client).delete_tokens()
        self._keys.forget(url)
