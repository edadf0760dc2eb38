"""API keys. Each is bound to one endpoint, and stays in memory unless the user stores it."""

import contextlib
import os
import re
from collections.abc import Mapping

import msgspec
import trio
from msgspec.structs import replace

from protocol.backends import BACKENDS, CUSTOM_KEY_PREFIX, Backend, Endpoint, canonical_url, main_address
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.settings import Settings, client_variables
from protocol.views import KeyView
from supervisor.base.redaction import SHORTEST_SECRET, Redactor
from supervisor.config import subscription
from supervisor.config.clouds import Clouds
from supervisor.config.files import read_json, write_json
from supervisor.config.layers import user_layer
from supervisor.config.subscription import Login

# Their values are ordinary text. As secrets, they would be cut out of the files that the model reads.
_PUBLIC_HEADER = re.compile(
    r"accept(-charset|-encoding|-language)?|content-(type|encoding|language)|cache-control|connection"
    r"|host|origin|(http-)?referr?er|user-agent|x-requested-with|x-stainless-.*"
    r"|x-(openrouter-)?(title|categories)|x-(app|client)(-name)?|originator|copilot-integration-id"
    r"|openai-intent|.*-(beta|version)",
    re.IGNORECASE,
)
_TOKEN = re.compile(r'"(?:access_token|refresh_token|client_secret)": ?"([^"]+)"')


class ServerSignIn(msgspec.Struct, frozen=True, omit_defaults=True):
    """A sign-in to an MCP server."""

    tokens: str | None = None
    """JSON, as the MCP SDK writes it."""
    issuer: str | None = None
    """The only authorization server that gets the credentials of a client that the user registered."""


class _Stored(msgspec.Struct):
    keys: dict[str, str] = {}
    logins: dict[str, Login] = {}
    telegram: str | msgspec.UnsetType = msgspec.UNSET
    servers: dict[str, ServerSignIn] | msgspec.UnsetType = msgspec.UNSET


def checked_bot_token(token: str) -> str:
    if not re.fullmatch(r"\d{1,20}:[\w-]{1,200}", token, re.ASCII):
        raise Refusal(Code.BAD_CONFIG, "A bot token is a number, a colon and letters. Copy it again.")
    return token


def require_allowed(settings: Settings, backend: str) -> None:
    if reason := settings.denied_backends.get(backend):
        advice = "Choose another with /backend, `tinyharness setup` or `run -m`, or change that file."
        raise Refusal(Code.BAD_CONFIG, f"{reason}. {advice}")


class Keyring:
    def __init__(self, home: Home, redactor: Redactor, clouds: Clouds) -> None:
        self._home = home
        self._redactor = redactor
        self._keys: dict[str, str] = {}
        self._inherited: dict[str, str] = {}
        self._inherited_headers: dict[str, dict[str, str]] = {}
        self._clouds = clouds
        self._chosen_urls: set[tuple[str, str]] = set()
        """Pairs of a backend's name and an address that the user gave it outside config.json."""
        self._renewing = trio.Lock()
        self._bot_token = ""
        self.learn_bot_token(os.environ)
        self.learn(client_variables(os.environ))
        with contextlib.suppress(Refusal):  # It is reported when a key is needed.
            self._stored()

    def learn(self, variables: Mapping[str, str]) -> None:
        known = BACKENDS
        with contextlib.suppress(Refusal):  # A broken config stops the turn by itself.
            if any(name.startswith(CUSTOM_KEY_PREFIX) for name in variables):
                own = user_layer(self._home).values.get("providers", {})
                known = msgspec.convert({"providers": own}, Settings).backends
        for backend in known.values():
            if variables.get(backend.url_variable or ""):
                self.note_choice(backend, self.url_of(backend, variables))
            if key := variables.get(backend.key_variable or ""):
                self.remember(self.url_of(backend, variables), key)

    def note_choice(self, backend: Backend, url: str) -> None:
        self._chosen_urls.add((backend.name, url))

    def _is_users_choice(self, backend: Backend, url: str) -> bool:
        """A project can give a backend another address, which must get none of the user's secrets."""
        return (backend.name, url) in self._chosen_urls or url == self.url_of(backend, {})

    def _headers(self, backend: Backend, url: str) -> tuple[tuple[str, str], ...]:
        own = user_layer(self._home).values.get("providers", {}).get(backend.name, {}).get("headers", {})
        self._conceal_headers(own)
        headers = self._inherited_headers.get(url, {})
        if own and self._is_users_choice(backend, url):
            headers = headers | own
        return tuple(headers.items())

    def _conceal_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if not _PUBLIC_HEADER.fullmatch(name):
                self._redactor.learn(value)
                # A server may echo a token without its "Bearer".
                self._redactor.learn(value.rpartition(" ")[2])

    def learn_bot_token(self, environment: Mapping[str, str]) -> None:
        """Keeps the first token seen, and a stored one wins over it: a shell may hold another bot's token."""
        token = environment.get("TELEGRAM_BOT_TOKEN", "").strip()
        self.conceal_bot_token(token)
        self._bot_token = self._bot_token or token

    def conceal_bot_token(self, token: str) -> None:
        self._redactor.learn(token.rpartition(":")[2])  # What comes before is the bot's public id.

    def bot_token(self) -> str:
        with contextlib.suppress(Refusal):  # It is reported when a key is needed.
            return self._stored().telegram or self._bot_token
        return ""

    def store_bot_token(self, token: str) -> None:
        stored = self._stored()
        stored.telegram = token
        write_json(self._home.auth_file, msgspec.to_builtins(stored))

    def key_for(self, url: str) -> str | None:
        url = main_address(url)
        return self._keys.get(url) or self._stored().keys.get(url) or self._inherited.get(url)

    def url_of(self, backend: Backend, variables: Mapping[str, str]) -> str:
        """Returns the backend's address as the user set it, ignoring any project's settings."""
        chosen = variables.get(backend.url_variable or "")
        with contextlib.suppress(Refusal):  # A broken config stops the turn by itself.
            own = {} if chosen else user_layer(self._home).values
            if own.get("backend") == backend.name:
                chosen = own.get("baseUrl")
        return canonical_url(chosen or backend.base_url)

    def remember(self, url: str, key: str) -> None:
        self._keys[main_address(url)] = key
        self._redactor.learn(key)

    def inherit(self, keys: Mapping[str, str], headers: Mapping[str, dict[str, str]]) -> None:
        """Remembers the keys and headers from other tools' configs. A key given to us directly wins."""
        self._inherited |= {main_address(url): key for url, key in keys.items()}
        self._inherited_headers |= headers
        for key in keys.values():
            self._redactor.learn(key)
        for given in headers.values():
            self._conceal_headers(given)

    def as_variables(self) -> dict[str, str]:
        """Returns the known keys by variable name, for a hook that asks for one."""
        keys = self._stored().keys | self._keys
        urls = [
            (backend.key_variable, main_address(self.url_of(backend, {}))) for backend in BACKENDS.values()
        ]
        return {name: keys[url] for name, url in urls if name and url in keys}

    def masked(self, url: str) -> str:
        url = main_address(url)
        key = self._keys.get(url) or self._stored().keys.get(url, "")
        return f"{key[:3]}…{key[-4:]}" if len(key) >= SHORTEST_SECRET else "…"

    def knows(self, url: str) -> bool:
        url = main_address(url)
        stored = self._stored()
        return any(url in by_url for by_url in (self._keys, stored.keys, stored.logins, self._inherited))

    def store(self, url: str) -> None:
        url = main_address(url)
        if url not in self._keys:
            raise Refusal(Code.NOTHING_PENDING, f"There is no key in memory for {url}.")
        stored = self._stored()
        stored.keys[url] = self._keys[url]
        write_json(self._home.auth_file, msgspec.to_builtins(stored))

    def store_login(self, url: str, login: Login) -> None:
        stored = self._stored()
        stored.logins[url] = login
        write_json(self._home.auth_file, msgspec.to_builtins(stored))

    def server_sign_in(self, url: str) -> ServerSignIn:
        return (self._stored().servers or {}).get(url, ServerSignIn())

    def store_server_sign_in(self, url: str, sign_in: ServerSignIn) -> None:
        stored = self._stored()
        stored.servers = (stored.servers or {}) | {url: sign_in}
        self._conceal_tokens(sign_in)
        write_json(self._home.auth_file, msgspec.to_builtins(stored))

    def _conceal_tokens(self, sign_in: ServerSignIn) -> None:
        for token in _TOKEN.findall(sign_in.tokens or ""):
            self._redactor.learn(token)

    def listing(self) -> list[KeyView]:
        stored = self._stored()
        views = {url: KeyView(base_url=url, kept="in_memory") for url in self._keys}
        views |= {url: KeyView(base_url=url, kept="stored") for url in stored.keys}
        signed_in = [*stored.logins, *(url for url, kept in (stored.servers or {}).items() if kept.tokens)]
        views |= {url: KeyView(base_url=url, kept="signed_in") for url in signed_in}
        return [views[url] for url in sorted(views)]

    def forget(self, url: str) -> None:
        stored = self._stored()
        sign_in = (stored.servers or {}).pop(url, None)
        url = main_address(url)
        self._keys.pop(url, None)
        key = stored.keys.pop(url, None)
        login = stored.logins.pop(url, None)
        if key or login or sign_in:
            write_json(self._home.auth_file, msgspec.to_builtins(stored))

    def _stored(self) -> _Stored:
        stored = read_json(self._home.auth_file).convert(_Stored)
        stored.keys = {main_address(canonical_url(url)): key for url, key in stored.keys.items()}
        tokens = (token for login in stored.logins.values() for token in (login.access, login.refresh))
        for secret in (*stored.keys.values(), *tokens):
            self._redactor.learn(secret)
        for sign_in in (stored.servers or {}).values():
            self._conceal_tokens(sign_in)
        self.conceal_bot_token(stored.telegram or "")
        return stored

    async def renewed(self, endpoint: Endpoint) -> Endpoint:
        """Returns the endpoint with credentials that are valid for the next request."""
        if endpoint.backend.account is None:
            return endpoint
        if endpoint.backend.account != "chatgpt":
            return replace(endpoint, cloud=await self._clouds.access(endpoint))
        # A refresh token works once, so its successor is stored before anything else can happen.
        async with self._renewing:
            login = self._stored().logins.get(endpoint.base_url)
            if login and login.expires_soon:
                with trio.CancelScope(shield=True):
                    self.store_login(endpoint.base_url, await subscription.renew(login))
        return self.endpoint(endpoint.backend, endpoint.base_url)

    def endpoint(
        self, backend: Backend, url: str, *, key: str | None = None, keyed: bool = False
    ) -> Endpoint:
        stored = self._stored()
        headers = self._headers(backend, url)
        if backend.account == "chatgpt":
            if (login := stored.logins.get(url)) is None:
                raise Refusal(Code.BAD_CONFIG, f"You are not signed in to {url}. Run `tinyharness login`.")
            return Endpoint(backend, url, login.access, login.account, headers)
        if backend.account and not self._is_users_choice(backend, url):
            raise Refusal(
                Code.BAD_CONFIG, f"Your cloud credentials are not sent to {url}, which you did not choose."
            )
        key = key or self.key_for(url)
        variable = backend.key_variable
        if key is None and (keyed or backend.needs_key):
            how = f"Set {variable}, or enter" if variable else "Enter"
            raise Refusal(Code.BAD_CONFIG, f"There is no key for {url}. {how} one with `tinyharness setup`.")
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            raise Refusal(
                Code.BAD_CONFIG, f"The key for {url} has a space or a special character. Copy it again."
            )
        return Endpoint(backend, url, key, headers=headers)

    def endpoint_for(self, settings: Settings, *, keyed: bool = False) -> Endpoint:
        require_allowed(settings, settings.backend)
        return self.endpoint(settings.server, settings.url, keyed=keyed)
