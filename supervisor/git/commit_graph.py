"""Questions about a list of commits, in which every parent comes before its children."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from protocol.records import OwnCommit
from supervisor.base.wording import one_line

_SUBJECT_CHARACTERS = 200
_LATEST_DATE = 2**53


class Person(NamedTuple):
    name: str
    email: str
    date: str
    """Seconds since the Unix epoch, a space, and the time zone."""


@dataclasses.dataclass(frozen=True)
class LoggedCommit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: Person
    committer: Person
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    def as_own(self) -> OwnCommit:
        seconds = self.author.date.partition(" ")[0]
        authored_at = min(int(seconds), _LATEST_DATE) if seconds.isdecimal() else 0
        return OwnCommit(self.id, authored_at, one_line(self.subject, _SUBJECT_CHARACTERS))

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    def trailers(self, kind: str) -> list[str]:
        """Returns the values of the message's `TinyHarness-KIND` lines."""
        prefix = f"TinyHarness-{kind}: "
        return [line.removeprefix(prefix) for line in self.message.split("\n") if line.startswith(prefix)]


def with_ancestors(commits: Sequence[LoggedCommit], tips: Iterable[str]) -> set[str]:
    """Returns the tips and their ancestors, as far as they are in the list."""
    reached = set(tips)
    for commit in reversed(commits):
        if commit.id in reached:
            reached.update(commit.parents)
    return reached.intersection(commit.id for commit in commits)


def tips_of(commits: Sequence[LoggedCommit], among: set[str]) -> list[str]:
    """Returns the commits in `among` that are not a parent of another one in it."""
    parents = {parent for commit in commits if commit.id in among for parent in commit.parents}
    return [commit.id for commit in commits if commit.id in among and commit.id not in parents]
