"""Which commits on a session's branch are its own work, and which of those cancel each other."""

import collections
from collections.abc import Collection, Sequence

from protocol.session import Session, Turn
from supervisor.git.commit_graph import LoggedCommit, tips_of, with_ancestors

_RESTORING = ('Revert "', 'Reapply "')


def turns_behind(session: Session, commits: Sequence[LoggedCommit]) -> dict[str, list[Turn]]:
    """Maps each commit's id to the turns that made it.

    A commit that a command made has no trailer, and may have been rebased since.
    """
    by_id: dict[str, Turn] = {}
    by_date_and_subject: dict[tuple[int, str], Turn] = {}
    for turn in session.turns.values():
        for own in turn.own_commits:
            by_id.setdefault(own.id, turn)
            by_date_and_subject.setdefault((own.authored_at, own.subject), turn)
    found = {}
    for commit in commits:
        named = [session.turns[name] for name in commit.trailers("Turn") if name in session.turns]
        own = commit.as_own()
        maker = by_id.get(commit.id) or by_date_and_subject.get((own.authored_at, own.subject))
        found[commit.id] = named or ([maker] if maker else [])
    return found


def made_by(session: Session, commits: Sequence[LoggedCommit]) -> set[str]:
    """Returns the commits that the journal or their trailers show to be the session's."""
    turns = turns_behind(session, commits)
    return {commit.id for commit in commits if turns[commit.id] or session.id in commit.trailers("Session")}


def merge_bases(commits: Sequence[LoggedCommit], settled: set[str], updates: Collection[str]) -> list[str]:
    """The settled commits from which the session's remaining work is measured.

    `updates` are the source's tips that were merged in by `update`. Such a merge already took out whatever
    the source had dropped, so the commits that it left behind no longer count.
    """
    replaced: set[str] = set()
    for commit in commits:
        if commit.is_merge and commit.parents[1] in updates:
            ours = with_ancestors(commits, commit.parents[:1])
            theirs = with_ancestors(commits, commit.parents[1:2])
            replaced |= ours - theirs
    return [tip for tip in tips_of(commits, settled) if tip not in replaced]


def cancelling(session: Session, commits: Sequence[LoggedCommit]) -> set[str]:
    """The commits of undone turns with their reverts, and each revert that a redo took back."""
    turns = turns_behind(session, commits)
    restores: dict[str, list[str]] = collections.defaultdict(list)
    originals: dict[str, list[str]] = collections.defaultdict(list)
    for commit in commits:
        behind = turns[commit.id]
        if _is_restore(commit, behind):
            restores[behind[0].id].append(commit.id)
        elif all(turn.undone for turn in behind):
            for turn in behind:
                originals[turn.id].append(commit.id)
    found: set[str] = set()
    for name, ids in restores.items():
        if len(ids) % 2 == 0:
            found.update(ids)
        elif originals[name]:
            found.update(ids, originals[name])
        else:  # The turn was merged earlier, so its last revert or redo has to follow it.
            found.update(ids[:-1])
    return found


def _is_restore(commit: LoggedCommit, turns: Sequence[Turn]) -> bool:
    if len(turns) != 1 or not (commit.trailers("Turn") and commit.subject.startswith(_RESTORING)):
        return False
    own = turns[0].commit
    return own is None or own.message.partition("\n")[0] != commit.subject
