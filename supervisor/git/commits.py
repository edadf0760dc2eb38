"""Reading commits and reflogs, and making copies of commits. No checkout is touched."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from supervisor.git import history
from supervisor.git.program import Git
from supervisor.rules.commit_graph import LoggedCommit

REFLOG_ENTRIES = 2000
STAND_IN = "Stand-in"
# With a fixed author and date, asking again makes no new object.
_NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "TinyHarness"), ("EMAIL", "tinyharness@invalid"), ("DATE", "@1 +0000"))
}
_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8")


class ReflogEntry(NamedTuple):
    commit: str
    action: str
    """Such as `commit (amend): Fix the test`."""


async def between(git: Git, old: str, new: str) -> list[LoggedCommit]:
    """Those that `new` has and `old` lacks, parents first."""
    fields = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B"
    rows = await git.names(*_LOG, "--topo-order", "--reverse", "--date=raw", fields, f"{old}..{new}", "--")
    return [_parsed(row.decode(errors="replace")) for row in rows]


def _parsed(row: str) -> LoggedCommit:
    commit, tree, parents, author, email, authored, message = row.split("\n", 6)
    return LoggedCommit(commit, tree, tuple(parents.split()), author, email, authored, message)


async def reachable(git: Git, tip: str, but_not_from: Iterable[str]) -> set[str]:
    """A commit that Git has pruned is passed over."""
    lines = "".join(f"{line}\n" for line in (tip, *(f"^{commit}" for commit in but_not_from)))
    return set((await git.text("rev-list", "--ignore-missing", "--stdin", stdin=lines.encode())).split())


async def reflog(git: Git, ref: str) -> list[ReflogEntry]:
    """Oldest first. Empty if the ref is gone or has no log."""
    found = await git.attempt(*_LOG, "-g", f"-{REFLOG_ENTRIES}", "--format=%H %gs", ref, "--")
    rows = (row.decode(errors="replace").partition(" ") for row in found.output.split(b"\0")[:-1])
    return [ReflogEntry(commit, action) for commit, _, action in rows][::-1]


async def tree_of(git: Git, commit: str) -> str:
    return await git.text("rev-parse", f"{commit}^{{tree}}")


async def merge_base(git: Git, one: str, other: str) -> str | None:
    return (await git.attempt("merge-base", one, other)).output.decode().strip() or None


async def stand_in(git: Git, tree: str, parents: Sequence[str]) -> str:
    """A commit whose parents choose the base of a merge, since Git 2.38 has no option for that."""
    return await history.commit_tree(git.given(_NOBODY), tree, parents, STAND_IN)


async def copy(git: Git, commit: LoggedCommit, tree: str, parent: str) -> str:
    """With the same author, date and message."""
    author = {
        "GIT_AUTHOR_NAME": commit.author,
        "GIT_AUTHOR_EMAIL": commit.email,
        "GIT_AUTHOR_DATE": f"@{commit.authored}",
    }
    return await history.commit_tree(git.given(author), tree, [parent], commit.message, sign=True)


async def lines_changed(git: Git, commits: Sequence[LoggedCommit]) -> list[int]:
    """For each commit, its added and removed lines. A binary or renamed file counts as one."""
    ids = "".join(f"{commit.id}\n" for commit in commits).encode()
    sizes: list[int] = []
    for line in (await git.text("diff-tree", "--stdin", "--always", "-M", "--numstat", stdin=ids)).split(
        "\n"
    ):
        if "\t" in line:
            sizes[-1] += sum(int(number) for number in line.split("\t")[:2] if number.isdigit()) or 1
        elif line:
            sizes.append(0)
    return sizes
