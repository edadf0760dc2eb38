"""Which profiles there are, and which is active."""

import contextlib
import re
import shutil

from protocol.errors import Code, Refusal
from protocol.home import DEFAULT_PROFILE, Home
from protocol.views import Profile
from supervisor.base.storage import writing_to
from supervisor.config.files import read_json, write_json
from supervisor.config.layers import file_layer
from supervisor.profiles import bundle
from supervisor.profiles.merging import WAITING

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,39}", re.IGNORECASE | re.ASCII)


def _names(home: Home) -> list[str]:
    folders = (path for path in sorted((home.config / "profiles").glob("*")) if path.is_dir())
    return list(
        dict.fromkeys([DEFAULT_PROFILE, *(folder.name for folder in folders if _NAME.fullmatch(folder.name))])
    )


def named(home: Home, given: str | None, *, may_be_new: bool = False) -> str:
    if given is None:
        return home.active_profile
    if known := next((name for name in _names(home) if name.lower() == given.strip().lower()), None):
        return known
    if not _NAME.fullmatch(given):
        raise Refusal(Code.BAD_REQUEST, "A profile's name has up to 40 letters, digits, `.`, `_` and `-`.")
    if not may_be_new:
        raise Refusal(
            Code.BAD_REQUEST,
            f"There is no profile {given}. Choose from {', '.join(_names(home))}, or add --create.",
        )
    return given


def listed(home: Home) -> list[Profile]:
    def waiting(name: str) -> list[str]:
        folder = home.profile(name) / WAITING
        files = bundle.from_folder(folder, follows_links=False)
        return [*read_json(folder / bundle.CONFIG).values, *(path for path in files if path != bundle.CONFIG)]

    active = None
    with contextlib.suppress(Refusal):  # The list must work, so that the user can choose another.
        active = home.active_profile
    return [
        Profile(name=name, active=name == active, folder=str(home.profile(name)), untrusted=waiting(name))
        for name in _names(home)
    ]


def use(home: Home, given: str, *, create: bool) -> None:
    name = named(home, given, may_be_new=create)
    folder = home.profile(name)
    if not folder.is_dir():
        with writing_to(folder):
            staging = folder.with_name(f".{name}")
            shutil.rmtree(staging, ignore_errors=True)
            bundle.write(bundle.from_folder(home.profile(), follows_links=True), staging)
            staging.rename(folder)
    file_layer(read_json(folder / bundle.CONFIG))
    write_json(home.profile_choice, {"active": name})
