"""A summary of each session, so that listing them opens no journal.

It is only a cache. A row is valid while its journal's files are unchanged since the row was written.
"""

import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path

import msgspec

from protocol import __version__
from protocol.home import Home
from protocol.views import SessionView, Spending
from supervisor.base.layout import SessionFiles
from supervisor.base.storage import NewerFormat, open_database, remove_database, transaction
from supervisor.journal.projections import file_stamp

FORMAT = 1
_SCHEMA = "CREATE TABLE sessions (id TEXT PRIMARY KEY, stamp TEXT NOT NULL, summary BLOB NOT NULL)"


class Summary(msgspec.Struct, frozen=True):
    view: SessionView
    spending: list[Spending]


Summarize = Callable[[SessionFiles], Summary | None]


def summaries(home: Home, sessions: list[str], summarize: Summarize) -> list[Summary]:
    path = home.state / "catalogue.db"
    known = _load(path)
    found = []
    fresh = []
    for session in sessions:
        files = SessionFiles(home, session)
        stamp = journal_stamp(files.journal)
        summary = known.get((session, stamp))
        if summary is None:
            summary = summarize(files)
            if summary:
                fresh.append((session, stamp, msgspec.json.encode(summary)))
        if summary:
            found.append(summary)
    if fresh:
        with (
            contextlib.suppress(OSError, sqlite3.Error),
            contextlib.closing(open_database(path, _SCHEMA, FORMAT)) as connection,
            transaction(connection),
        ):
            connection.executemany("REPLACE INTO sessions VALUES (?, ?, ?)", fresh)
    return found


def journal_stamp(journal: Path) -> str:
    log = file_stamp(Path(f"{journal}-wal"))
    # Merely reading a journal can leave an empty log behind.
    return repr(
        (
            __version__,
            len(SessionView.__struct_fields__),
            file_stamp(journal),
            log if log and log[1] else None,
        )
    )


def _load(path: Path) -> dict[tuple[str, str], Summary]:
    try:
        with contextlib.closing(open_database(path, _SCHEMA, FORMAT)) as connection:
            rows = connection.execute("SELECT id, stamp, summary FROM sessions")
            return {
                (session, stamp): msgspec.json.decode(body, type=Summary) for session, stamp, body in rows
            }
    except (OSError, sqlite3.Error, msgspec.DecodeError, NewerFormat):
        remove_database(path)
        return {}
