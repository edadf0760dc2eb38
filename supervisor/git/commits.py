"""Reading commits and reflogs, and making copies of commits. No checkout is touched."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from supervisor.git import history
from supervisor.git.commit_graph import LoggedCommit, Person
from supervisor.git.program import Git

REFLOG_ENTRIES = 2000
STAND_IN = "Stand-in"
# With a fixed author and date, repeating a request makes no new object.
_NOBODY = Person("TinyHarness", "tinyharness@invalid", "1 +0000")
_FIELDS = ("%H", "%T", "%P", "%an", "%ae", "%ad", "%cn", "%ce", "%cd", "%B")
_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8")


class ReflogEntry(NamedTuple):
    commit: str
    action: str
    """Such as `commit (amend): Fix the test`."""


async def between(git: Git, old: str, new: str) -> list[LoggedCommit]:
    """Returns the commits that `new` has and `old` lacks, parents first."""
    return await not_among(git, new, [old])


async def not_among(
    git: Git, tip: str, known: Sequence[str], *, limit: int | None = None
) -> list[LoggedCommit]:
    """Returns the commits of `tip` that `known` lacks, parents first. `known` may hold `--branches`."""
    most = [f"--max-count={limit}"] if limit else []
    return await _logged(git, "--topo-order", "--reverse", *most, tip, "--not", *known, "--")


async def latest(git: Git, tip: str, limit: int, *paths: str) -> list[LoggedCommit]:
    """Returns up to `limit` commits, newest first."""
    return await _logged(git, f"--max-count={limit}", tip, "--", *paths)


async def _logged(git: Git, *arguments: str) -> list[LoggedCommit]:
    as_stored = ("--date=raw", "--no-use-mailmap", "--no-notes", f"--format={'%n'.join(_FIELDS)}")
    return [_parsed(row.decode(errors="replace")) for row in await git.names(*_LOG, *as_stored, *arguments)]


def _parsed(row: str) -> LoggedCommit:
    commit, tree, parents, *people, message = row.split("\n", len(_FIELDS) - 1)
    return LoggedCommit(
        commit, tree, tuple(parents.split()), Person(*people[:3]), Person(*people[3:]), message
    )


def variables_for(role: Literal["AUTHOR", "COMMITTER"], person: Person) -> dict[str, str]:
    return {
        f"GIT_{role}_NAME": person.name,
        f"GIT_{role}_EMAIL": person.email,
        f"GIT_{role}_DATE": f"@{person.date}",
    }


async def ancestors_among(git: Git, candidates: set[str], commit: str) -> set[str]:
    """Returns the candidates that the commit descends from, or is."""
    listed = await git.text("rev-list", "--ignore-missing", *candidates, f"^{commit}", "--")
    return candidates - set(listed.split())


async def descendants_among(git: Git, candidates: set[str], commit: str) -> set[str]:
    """Returns the candidates that descend from the commit, or are it."""
    listed = await git.text(
        "rev-list", "--ignore-missing", "--ancestry-path", *candidates, f"^{commit}", "--"
    )
    return candidates & {commit, *listed.split()}


async def reachable(git: Git, tip: str, but_not_from: Iterable[str]) -> set[str]:
    """Returns the ids that only `tip` reaches. A commit that Git has pruned is skipped."""
    lines = "".join(f"{line}\n" for line in (tip, *(f"^{commit}" for commit in but_not_from)))
    return set((await git.text("rev-list", "--ignore-missing", "--stdin", stdin=lines.encode())).split())


async def reflog(git: Git, ref: str) -> list[ReflogEntry]:
    """Returns a ref's log, oldest first. It is empty if the ref is gone or has no log."""
    found = await git.attempt(*_LOG, "-g", f"-{REFLOG_ENTRIES}", "--format=%H %gs", ref, "--")
    rows = (row.decode(errors="replace").partition(" ") for row in found.output.split(b"\0")[:-1])
    return [ReflogEntry(commit, action) for commit, _, action in rows][::-1]


async def tree_of(git: Git, commit: str) -> str:
    return await git.text("rev-parse", f"{commit}^{{tree}}")


async def empty_tree(git: Git) -> str:
    return await git.text("mktree")


async def merge_bases(git: Git, one: str, other: str) -> list[str]:
    return (await git.attempt("merge-base", "--all", one, other)).output.decode().split()


async def merge_base(git: Git, one: str, other: str) -> str | None:
    return (await git.attempt("merge-base", one, other)).output.decode().strip() or None


async def stand_in(git: Git, tree: str, parents: Sequence[str]) -> str:
    """Makes a commit whose parents choose the base of a merge, since Git 2.38 has no option for that."""
    people = variables_for("AUTHOR", _NOBODY) | variables_for("COMMITTER", _NOBODY)
    return await history.commit_tree(git.given(people), tree, parents, STAND_IN)


async def copy(git: Git, commit: LoggedCommit, tree: str, parent: str) -> str:
    """Copies a commit onto another tree and parent, with the same author, date and message."""
    author = variables_for("AUTHOR", commit.author)
    return await history.commit_tree(git.given(author), tree, [parent], commit.message, sign=True)


async def without_root(git: Git, root: str, tip: str) -> str:
    """Copies the commits after an empty root commit, so that their history begins with the first of them."""
    copies: dict[str, str] = {}
    for commit in await between(git, root, tip):
        parents = [copies[parent] for parent in commit.parents if parent != root]
        author = git.given(variables_for("AUTHOR", commit.author))
        copies[commit.id] = await history.commit_tree(author, commit.tree, parents, commit.message, sign=True)
    return copies[tip]


async def lines_changed(git: Git, commits: Sequence[LoggedCommit]) -> list[int]:
    """Counts each commit's added and removed lines. A binary or renamed file counts as one."""
    ids = "".join(f"{commit.id}\n" for commit in commits).encode()
    sizes: list[int] = []
    numstat = await git.text("diff-tree", "--stdin", "--always", "-M", "--numstat", stdin=ids)
    for line in numstat.split("\n"):
        if "\t" in line:
            sizes[-1] += sum(int(number) for number in line.split("\t")[:2] if number.isdigit()) or 1
        elif line:
            sizes.append(0)
    return sizes
