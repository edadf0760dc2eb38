"""The keys that OpenCode and SmallHarness have stored. One is copied once it is accepted.

A sign-in is never copied: its refresh token works once, so renewing it here would sign the other program out.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from protocol.home import Home
from protocol.preferences import Inherit
from protocol.views import Inherited
from supervisor.config.compat import accepted
from supervisor.config.compat.opencode.providers import Providers
from supervisor.config.compat.places import data_folder
from supervisor.config.compat.smallharness.files import SmallHarness
from supervisor.config.files import read_json

SIGN_IN = "the ChatGPT sign-in (run `tinyharness login`)"
"""`doctor` shows only names, so this name carries the advice."""


class _Entry(msgspec.Struct):
    key: str = ""
    refresh: str = ""


class Credential(NamedTuple):
    shown: Inherited
    url: str = ""
    key: str = ""


def find(
    home: Home,
    environment: Mapping[str, str],
    wanted: Inherit,
    providers: Providers,
    smallharness: SmallHarness,
) -> Iterator[Credential]:
    """Yields each stored key. `providers` must not come from a project, which could redirect a key."""
    opencode = data_folder(environment, "opencode/auth.json") if wanted.opencode else None
    if opencode:
        yield from _in_file(home, opencode, providers)
    if smallharness.auth_file:
        yield from _in_file(home, smallharness.auth_file, Providers())


def _in_file(home: Home, file: Path, providers: Providers) -> Iterator[Credential]:
    for provider, given in read_json(file).convert(dict[str, str | _Entry]).items():
        entry = _Entry(given) if isinstance(given, str) else given
        name = f"key.{provider}"
        key = entry.key.strip()
        url = providers.url_of(provider)
        if key and url:
            yield Credential(accepted.offer(home, name, str(file), f"A key for {url}", (url, key)), url, key)
            continue
        detail = "No server here can use it."
        if entry.refresh and provider in ("openai", "openai-codex"):
            name = SIGN_IN
            detail = "A copy would sign the other program out. Run `tinyharness login`."
        yield Credential(Inherited(name=name, source=str(file), detail=detail, state="no_equivalent"))
