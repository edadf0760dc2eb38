"""What a commit left out, and what it holds that was not the turn's."""

import hashlib
import operator
import os

from protocol.frames import MIB
from protocol.paths import folders_around, printable
from protocol.session import Span, Turn
from supervisor.base.wording import count, name_paths, name_some
from supervisor.checkpoints import compare
from supervisor.checkpoints.store import Kind, Store
from supervisor.git.confined import ConfinedGit
from supervisor.git.entries import Moves
from supervisor.git.untrusted_folder import UntrustedFolder
from supervisor.sessions import conflict_messages
from supervisor.sessions.live import LiveSession
from supervisor.worktrees.checkout import borrowed
from supervisor.worktrees.workspace import Workspace

# Each costs a run of Git, and is only needed where a filter or the user made the bytes differ.
_FILTERED_AT_MOST = 50
_LARGEST_FILTERED = 8 * MIB


async def about_users_changes(
    workspace: Workspace,
    git: ConfinedGit,
    spans: list[Span],
    committed: Moves,
    left: tuple[list[str], list[str]],
) -> list[str]:
    """`left` names what is still staged, and what is not."""
    mixed, doubtful = await workspace.read(lambda store: _with_earlier_edits(store, spans, committed))
    for path, digest in list(doubtful.items())[:_FILTERED_AT_MOST]:
        content = await workspace.read(operator.methodcaller("get", digest))
        blob = await git.blob_of(printable(path), content)
        if not (committed[path].before or b"").endswith(blob.encode()):
            mixed.add(path)
    staged, unstaged = left
    # What was copied from the checkout is expected to be there, and no merge brings it unasked.
    templates = {
        "It includes what was already uncommitted in {}.": name_paths(
            mixed - await borrowed.paths(workspace)
        ),
        "Still staged, and not in it: {}.": name_some(await borrowed.without_the_users(workspace, staged)),
        "Left uncommitted: {}.": name_some(await borrowed.without_the_users(workspace, unstaged)),
    }
    notes = [sentence.format(names) for sentence, names in templates.items() if names]
    return notes + await other_repositories(workspace, spans)


def _with_earlier_edits(
    store: Store, spans: list[Span], committed: Moves
) -> tuple[set[bytes], dict[bytes, bytes]]:
    """Returns the committed files that held someone else's edit, and the digests of those that may have."""
    mixed = compare.interleaved(store, spans) & committed.keys()
    doubtful = {}
    for path, (before, _) in compare.across(store, spans).items():
        if path not in committed:
            continue
        entry = committed[path].before
        if compare.is_content(before) != (entry is not None):
            mixed.add(path)
        elif entry and before and before.kind is Kind.FILE and store.size(before.digest) < _LARGEST_FILTERED:
            content = store.get(before.digest)
            blob = entry.split()[1].decode()
            algorithm = "sha1" if len(blob) == 40 else "sha256"
            if hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest() != blob:
                doubtful[path] = before.digest
    return mixed, doubtful


async def other_repositories(workspace: Workspace, spans: list[Span]) -> list[str]:
    changed = await workspace.read(lambda store: compare.across(store, spans)) if spans else {}
    folders = {folder for path in changed for folder in folders_around(path)}
    root = bytes(workspace.worktree.path)
    nested = {folder for folder in folders if os.path.lexists(os.path.join(root, folder, b".git"))}
    if not nested:
        return []
    visible = {path.rstrip(b"/") for path in await workspace.worktree.visible_paths()}
    names = name_paths(nested & visible)
    if not names:
        return []
    return [f"The changes in {names} are not committed, since each is a repository of its own."]


def about_own_git(session: LiveSession, turn: Turn) -> list[str]:
    notes = []
    if subjects := [f'"{commit.subject}"' for commit in turn.own_commits]:
        notes.append(
            f"Git commands in this turn made {count(len(subjects), 'commit')}: {name_some(subjects)}."
        )
    if any(operation.kind == "git" for operation in turn.operations.values()):
        stashes = (UntrustedFolder(session.files.git_view).read("git/logs/refs/stash") or b"").count(b"\n")
        if stashes:
            notes.append(f"The session's own stash holds {count(stashes, 'change')}. See `!git stash list`.")
    if session.state.conflict:
        notes.append(conflict_messages.described(session.state.conflict))
    return notes
