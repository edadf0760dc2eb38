"""Reading commits, with all that is needed to check or sign them."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from protocol.records import OwnCommit
from supervisor.git.program import Git, GitFailed
from supervisor.rules.messages import one_line

_FIELDS = ("%H", "%T", "%P", "%an", "%ae", "%ad", "%cn", "%ce", "%cd", "%B")
_AS_STORED = ("--date=raw", "--no-show-signature", "--no-use-mailmap", "--no-notes", "--encoding=UTF-8")
_LOG = ("log", "-z", *_AS_STORED, f"--format={'%n'.join(_FIELDS)}")
_SUBJECT_CHARACTERS = 200
_LATEST_DATE = 2**53
_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")


class Person(NamedTuple):
    name: str
    email: str
    date: str
    """Seconds, then the time zone."""


class NewCommit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    author: Person
    committer: Person
    message: bytes

    @property
    def subject(self) -> str:
        return self.message.partition(b"\n")[0].decode(errors="replace")

    def as_own(self) -> OwnCommit:
        seconds = self.author.date.partition(" ")[0]
        authored_at = min(int(seconds), _LATEST_DATE) if seconds.isdecimal() else 0
        return OwnCommit(self.id, authored_at, one_line(self.subject, _SUBJECT_CHARACTERS))


def checked_id(output: bytes) -> str:
    """What a confined Git prints is not believed until it has been looked at."""
    if not _ID.fullmatch(output.strip()):
        raise GitFailed("Git did not name a commit.")
    return output.strip().decode()


async def between(git: Git, tip: str, known: Sequence[str], *, limit: int | None = None) -> list[NewCommit]:
    """Parents come first. `known` are revisions, or options such as `--branches`."""
    listing = [*_LOG, "--topo-order", "--reverse"]
    listing += [f"--max-count={limit}"] if limit else []
    return [_parsed(row) for row in await git.names(*listing, tip, "--not", *known, "--")]


async def latest(git: Git, tip: str, limit: int, *paths: str) -> list[NewCommit]:
    """The newest comes first."""
    return [_parsed(row) for row in await git.names(*_LOG, f"--max-count={limit}", tip, "--", *paths)]


def _parsed(row: bytes) -> NewCommit:
    *heading, message = row.split(b"\n", len(_FIELDS) - 1)
    commit_id, tree, parents, *people = map(os.fsdecode, heading)
    return NewCommit(commit_id, tree, parents.split(), Person(*people[:3]), Person(*people[3:]), message)
