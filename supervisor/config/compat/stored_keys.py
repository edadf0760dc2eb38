"""The keys that OpenCode and SmallHarness have stored. One is copied once it is accepted.

A sign-in is never copied: its refresh token works once, so renewing it here would sign the other program out.
"""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from protocol.errors import Refusal
from protocol.home import Home
from protocol.preferences import Inherit
from protocol.search_services import SEARCH_SERVICES
from protocol.views import Inherited
from supervisor.config.compat import accepted
from supervisor.config.compat.opencode import database
from supervisor.config.compat.opencode.providers import Providers
from supervisor.config.compat.places import data_folder
from supervisor.config.compat.smallharness.files import SmallHarness
from supervisor.config.files import JsonFile, read_json

SIGN_IN = "the ChatGPT sign-in (run `tinyharness login`)"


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
    problems: list[str],
) -> list[Credential]:
    """Lists the stored keys, and adds to `problems` each source that cannot be read.

    `providers` must not come from a project, which could redirect a key.
    """
    found: list[Credential] = []
    opencode = data_folder(environment, "opencode/auth.json") if wanted.opencode else None
    newer = database.path_in(environment) if wanted.opencode else None
    in_the_database = JsonFile(Path())
    if newer:
        with _noting_a_failure(problems):
            in_the_database = database.credentials(newer)
            found += _in_file(home, in_the_database, providers)
    if opencode:  # Version 2 has copied these, and may have replaced some since.
        with _noting_a_failure(problems):
            older = read_json(opencode)
            for name in in_the_database.values:
                older.values.pop(name, None)
            found += _in_file(home, older, providers)
    if smallharness.auth_file:
        with _noting_a_failure(problems):
            found += _in_file(home, read_json(smallharness.auth_file), Providers())
    return found


@contextlib.contextmanager
def _noting_a_failure(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        problems.append(refusal.message)


def _in_file(home: Home, stored: JsonFile, providers: Providers) -> Iterator[Credential]:
    file = stored.path
    searches = {str(name): service.url for name, service in SEARCH_SERVICES.items()}
    for provider, given in stored.convert(dict[str, str | _Entry]).items():
        entry = _Entry(given) if isinstance(given, str) else given
        name = f"key.{provider}"
        key = entry.key.strip()
        url = providers.url_of(provider) or searches.get(provider)
        if key and url:
            yield Credential(accepted.offer(home, name, str(file), f"A key for {url}", (url, key)), url, key)
            continue
        detail = "No server here can use it."
        if entry.refresh and provider in ("openai", "openai-codex"):
            name = SIGN_IN
            detail = "A copy would sign the other program out. Run `tinyharness login`."
        yield Credential(Inherited(name=name, source=str(file), detail=detail, state="no_equivalent"))
