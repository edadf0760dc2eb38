"""API keys. Each is bound to one endpoint, and stays in memory unless the user stores it."""

import contextlib
import os
from collections.abc import Mapping

import msgspec

from protocol.backends import BACKENDS, Backend, Endpoint
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.settings import Settings, client_variables
from supervisor.config.files import read_json, write_json
from supervisor.config.resolve import user_layer
from supervisor.rules.redaction import Redactor


class _Stored(msgspec.Struct):
    keys: dict[str, str] = {}


class Keyring:
    def __init__(self, home: Home, redactor: Redactor) -> None:
        self._home = home
        self._redactor = redactor
        self._keys: dict[str, str] = {}
        self.learn(client_variables(os.environ))
        with contextlib.suppress(Refusal):  # It is reported when a key is needed.
            self._stored()

    def learn(self, variables: Mapping[str, str]) -> None:
        for backend in BACKENDS.values():
            if key := variables.get(backend.key_variable or ""):
                self.remember(self.url_of(backend, variables), key)

    def url_of(self, backend: Backend, variables: Mapping[str, str]) -> str:
        """Where the user, and not a project, has pointed this backend."""
        chosen = variables.get(backend.url_variable or "")
        with contextlib.suppress(Refusal):  # A broken config stops the turn by itself.
            if not chosen and (own := user_layer(self._home).values).get("backend") == backend.name:
                chosen = own.get("baseUrl")
        return (chosen or backend.base_url).rstrip("/")

    def remember(self, url: str, key: str) -> None:
        self._keys[url] = key
        self._redactor.learn(key)

    def knows(self, url: str) -> bool:
        return url in self._keys or url in self._stored()

    def store(self, url: str, key: str) -> None:
        write_json(self._home.auth_file, {"keys": self._stored() | {url: key}})

    def _stored(self) -> dict[str, str]:
        keys = read_json(self._home.auth_file).convert(_Stored).keys
        for key in keys.values():
            self._redactor.learn(key)
        return keys

    def endpoint(self, backend: str, url: str, *, key: str | None = None, keyed: bool = False) -> Endpoint:
        stored = self._stored()
        key = key or self._keys.get(url) or stored.get(url)
        variable = BACKENDS[backend].key_variable
        if key is None and (keyed or BACKENDS[backend].needs_key):
            how = f"Set {variable}, or enter" if variable else "Enter"
            raise Refusal(Code.BAD_CONFIG, f"There is no key for {url}. {how} one with `tinyharness setup`.")
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            raise Refusal(
                Code.BAD_CONFIG, f"The key for {url} has a space or a special character. Copy it again."
            )
        return Endpoint(backend, url, key)

    def endpoint_for(self, settings: Settings, *, keyed: bool = False) -> Endpoint:
        return self.endpoint(settings.backend, settings.url, keyed=keyed)
