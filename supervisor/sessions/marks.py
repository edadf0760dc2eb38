"""How the user has sorted a session in their list. Each mark is an empty file in the session's folder.

They are not in the journal, so that a session can be archived even if its journal cannot be read.
"""

import contextlib
import os
from typing import Literal, get_args

from msgspec.structs import replace

from protocol.views import SessionView
from supervisor.base.layout import SessionFiles
from supervisor.base.storage import sync_folder, writing_to

Mark = Literal["pinned", "archived", "unread"]


def of(files: SessionFiles) -> frozenset[str]:
    with contextlib.suppress(OSError):
        return frozenset(os.listdir(files.folder)).intersection(get_args(Mark))
    return frozenset()


def change(files: SessionFiles, mark: Mark, *, is_set: bool) -> None:
    with writing_to(files.folder):
        if is_set:
            (files.folder / mark).touch()
        else:
            (files.folder / mark).unlink(missing_ok=True)
        if mark != "unread":  # That one changes with every turn, and costs little if a power cut loses it.
            sync_folder(files.folder)


def shown_in(view: SessionView, marks: frozenset[str]) -> SessionView:
    return replace(view, pinned="pinned" in marks, archived="archived" in marks, unread="unread" in marks)
