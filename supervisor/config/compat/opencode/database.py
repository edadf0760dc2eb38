"""OpenCode's database, which holds its conversations and, from version 2, its keys. It is only read."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from supervisor.config.compat.places import data_folder
from supervisor.config.files import JsonFile, mistake, parse_json

Json = dict[str, Any]

_SESSION_TABLES = ("session_v2", "session")
"""Version 2 copies the sessions of version 1, so its table comes first."""


def path_in(environment: Mapping[str, str]) -> Path | None:
    """As in OpenCode, a relative `OPENCODE_DB` counts from its data folder."""
    name = environment.get("OPENCODE_DB") or "opencode.db"
    path = Path(name) if os.path.isabs(name) else data_folder(environment, f"opencode/{name}")
    return path if path and os.path.isfile(path) else None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # With no log beside it, nobody has it open, and to open it in the usual way would make one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=2)) as database:
            database.execute("BEGIN")  # OpenCode may be writing, and all that is read must be of one moment.
            yield database
    except (sqlite3.Error, TypeError) as error:
        raise mistake(path, f"this database cannot be read ({error})") from None


def _has(database: sqlite3.Connection, table: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone())


def _object(place: Path, cell: object) -> Json:
    """SQLite lets any column hold a value of any type."""
    if not isinstance(cell, str):
        raise mistake(place, "a row holds no JSON text where it should")
    return parse_json(place, cell).values


def credentials(path: Path) -> JsonFile:
    """Each provider's credential, in the shape of `auth.json`. Of several, the active one is taken."""
    with _opened(path) as database:
        query = "SELECT integration_id, value FROM credential ORDER BY active, time_updated"
        rows = database.execute(query).fetchall() if _has(database, "credential") else []
        named = {name: _object(path, value) for name, value in rows if name and isinstance(name, str)}
        return JsonFile(path, values=named)


def sessions_in(path: Path, project: Path) -> list[str]:
    """The ids of the conversations that were held in a project, without those of subagents."""
    with _opened(path) as database:
        rows = [
            row
            for table in _SESSION_TABLES
            if _has(database, table)
            for row in database.execute(
                f"SELECT id, directory FROM {table} WHERE parent_id IS NULL ORDER BY time_created"
            )
        ]
    return list(dict.fromkeys(name for name, folder in rows if is_in(str(folder), project)))


class Held(NamedTuple):
    folder: str
    parent: str | None
    """The conversation that it was a subagent of."""


def where_held(path: Path, session: str) -> Held | None:
    with _opened(path) as database:
        for table in filter(lambda name: _has(database, name), _SESSION_TABLES):
            query = f"SELECT directory, parent_id FROM {table} WHERE id = ?"
            if row := database.execute(query, (session,)).fetchone():
                return Held(*row)
    return None


def is_in(folder: str, project: Path) -> bool:
    """Whether the project is the nearest one. A repository inside it has conversations of its own."""
    if "\0" in folder:
        return False
    place = Path(os.path.realpath(folder))
    between = (parent for parent in (place, *place.parents) if project in parent.parents)
    return place.is_relative_to(project) and not any(os.path.exists(parent / ".git") for parent in between)


def export(path: Path, session: str) -> JsonFile:
    """One conversation, as OpenCode would export it."""
    place = Path(f"{path}, session {session}")
    with _opened(path) as database:
        for table in filter(lambda name: _has(database, name), _SESSION_TABLES):
            query = f"SELECT title, directory, revert FROM {table} WHERE id = ?"
            if row := database.execute(query, (session,)).fetchone():
                title, folder, revert = row
                info = {
                    "id": session,
                    "title": title or "",
                    "directory": folder,
                    "location": {"directory": folder},
                }
                info["revert"] = _object(place, revert or "")
                read = _messages_of_version_2 if table == "session_v2" else _messages_of_version_1
                return JsonFile(place, values={"info": info, "messages": read(database, place, session)})
    raise mistake(place, "it has been deleted")


def _messages_of_version_2(database: sqlite3.Connection, place: Path, session: str) -> list[Json]:
    rows = database.execute(
        "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq", (session,)
    )
    return [_object(place, data) | {"id": name, "type": kind} for name, kind, data in rows]


def _messages_of_version_1(database: sqlite3.Connection, place: Path, session: str) -> list[Json]:
    parts: dict[str, list[Json]] = {}
    for message, data in database.execute(
        "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", (session,)
    ):
        parts.setdefault(message, []).append(_object(place, data))
    rows = database.execute(
        "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", (session,)
    )
    return [
        {"info": _object(place, data) | {"id": name}, "parts": parts.get(name, [])} for name, data in rows
    ]
