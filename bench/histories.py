"""Long and many sessions, made by copying the records of real turns."""

import contextlib
import secrets
import time
from pathlib import Path

import msgspec

from protocol.records import Entry, Record
from supervisor.base.layout import SessionFiles
from supervisor.journal.store import Journal
from tests.support.desk import eventually, is_gone
from tests.support.model import edits, runs, says, uses

SECTION = "## Pruning\n\nCut **dead** wood, then `cross` it.\n\n- One\n- Two\n\n```python\ncut(1)\n```\n\n"
CODE = 'def prune(tree, depth={0}):  # Gently.\n    return tree.cut("{0}")\n'


def halt(desk):
    supervisor = desk.process("supervisor")
    desk.stop()
    eventually(lambda: is_gone(supervisor))


def _copy(entries, old, new):
    text = msgspec.json.encode([entry.record for entry in entries]).decode()
    return msgspec.json.decode(text.replace(old, new), type=list[Record])


def _append(path, records, first):
    with contextlib.closing(Journal(path)) as journal:
        journal.append([Entry(n, time.time(), 1, each) for n, each in enumerate(records, first)])


def lengthen(desk, turns):
    """Each turn has a read, an edit, a command and a commit. The service is left stopped."""
    desk.open({"a.py": "".join(map(CODE.format, range(100)))}).turn()
    first = len(desk.entries())
    steps = uses("file_read", path="a.py"), edits("a.py", "=7)", "=0)"), runs("cat a.py")
    name = desk.turn(*steps, says(f"{SECTION * 5}The end.")).id
    halt(desk)
    entries = desk.entries()
    records = (each for n in range(3, turns + 1) for each in _copy(entries[first:], name, f"{desk.id}-{n}"))
    _append(Path(desk.session.journal), records, len(entries) + 1)


def multiply(desk, sessions):
    lengthen(desk, 2)
    entries = desk.entries()
    for name in (secrets.token_hex(6) for _ in range(sessions - 1)):
        files = SessionFiles(desk.home, name)
        files.folder.mkdir()
        _append(files.journal, _copy(entries, desk.id, name), 1)
