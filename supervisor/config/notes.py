"""What the user has asked us to remember about a project."""

from pathlib import Path

import msgspec

from protocol.home import Home
from supervisor.config.files import read_json, write_json
from supervisor.storage import make_folder, writing_to


class _Stored(msgspec.Struct):
    notes: dict[str, str] = {}


def _file(home: Home, project_key: str) -> Path:
    return home.state / "notes" / f"{project_key}.json"


def remembered(home: Home, project_key: str) -> dict[str, str]:
    return read_json(_file(home, project_key)).convert(_Stored).notes


def save(home: Home, project_key: str, notes: dict[str, str]) -> None:
    file = _file(home, project_key)
    with writing_to(file):
        make_folder(file.parent)
    write_json(file, {"notes": notes})
