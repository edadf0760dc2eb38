"""The style of merge that the user last chose in each project."""

import msgspec

from protocol.home import Home
from protocol.preferences import MergeStyle
from supervisor.config.files import read_json, write_json

_FILE = "merge-styles.json"


class _Stored(msgspec.Struct):
    projects: dict[str, MergeStyle] = {}


def _styles(home: Home) -> dict[str, MergeStyle]:
    return read_json(home.state / _FILE).convert(_Stored).projects


def remembered(home: Home, project_key: str) -> MergeStyle:
    return _styles(home).get(project_key, "merge")


def remember(home: Home, project_key: str, style: MergeStyle) -> None:
    write_json(home.state / _FILE, {"projects": _styles(home) | {project_key: style}})
