"""What the user has chosen for each project's new worktrees."""

import msgspec

from protocol.home import Home
from supervisor.config.files import read_json, write_json


class Choice(msgspec.Struct, frozen=True, rename="camel"):
    install: str | None = None
    copy_env: bool = False
    failed: bool = False
    """The install failed when it last ran, so it runs again only if the user asks."""


class _Stored(msgspec.Struct):
    projects: dict[str, Choice] = {}


def _choices(home: Home) -> dict[str, Choice]:
    return read_json(home.state / "projects.json").convert(_Stored).projects


def remembered(home: Home, project: str) -> Choice | None:
    return _choices(home).get(project)


def remember(home: Home, project: str, choice: Choice) -> None:
    write_json(home.state / "projects.json", msgspec.to_builtins(_Stored(_choices(home) | {project: choice})))
