"""What a command's commits must pass before the session's branch takes them, whatever flags made them."""

import os
from collections.abc import Collection, Sequence

from protocol.paths import printable
from supervisor.base.storage import writing_to
from supervisor.base.wording import name_paths
from supervisor.git import commits, conflict_markers, entries, filters
from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.confined import ConfinedGit
from supervisor.git.program import GitFailed
from supervisor.git.worktree import Worktree

_MESSAGE_FILE = "COMMIT_EDITMSG"

Content = dict[bytes, bytes]
"""The entries of a commit that none of its parents has."""


async def unasked_ignored(worktree: Worktree, added: Collection[bytes]) -> set[bytes]:
    """Returns the ignored paths in `added`, except those that the user has staged or ever committed."""
    if not added:
        return set()
    ignored = await worktree.ignored_among(list(added), tracked_too=True) & set(added)
    if not ignored:
        return ignored
    staged = await worktree.git.names(
        "diff-index", "--cached", "-z", "--name-only", "--diff-filter=AU", "HEAD", "--"
    )
    ignored -= set(staged)
    listing = ["log", "--branches", "--remotes", "--tags", "--no-show-signature", "--format="]
    listing += ["--name-only", "--no-renames", "-z", "--stdin"]
    paths = b"--\n" + b"".join(path + b"\n" for path in ignored if b"\n" not in path)
    return ignored - set((await worktree.repository.output(*listing, stdin=paths)).split(b"\0"))


async def with_new_content(
    worktree: Worktree, new: Sequence[LoggedCommit], old_tip: str
) -> dict[str, Content]:
    """Returns each commit's new entries, omitting commits that only repeat the branch's, as in a rebase."""
    git = worktree.repository
    differing = await git.text("rev-list", "--cherry-pick", "--right-only", f"{old_tip}...{new[-1].id}", "--")
    found = {}
    for commit in new:
        if commit.id in differing:
            parents = commit.parents or [await commits.empty_tree(git)]
            first, *others = [await entries.tree_moves(git, parent, commit.id) for parent in parents]
            found[commit.id] = {
                path: move.after
                for path, move in first.items()
                if move.after and all(path in moves for moves in others)
            }
    return found


async def require_fit_content(worktree: Worktree, commit: LoggedCommit, content: Content) -> None:
    git = worktree.repository
    tracked = await entries.tree_entries(git, commit.parents[0], content) if commit.parents else {}
    if ignored := await unasked_ignored(worktree, content.keys() - tracked.keys()):
        raise GitFailed(
            f"It adds {name_paths(ignored)}, which Git ignores. Only the user can add such a file."
        )
    marked = set(content)
    for parent in commit.parents or [await commits.empty_tree(git)]:
        marked &= await conflict_markers.added_between(git, parent, commit.id)
    if marked:
        raise GitFailed(f"It adds conflict markers to {name_paths(marked)}.")


async def require_filtered(commit_git: ConfinedGit, session_git: ConfinedGit, content: Content) -> None:
    """Checks that each blob is what its filter makes of the file. `session_git` made the blobs."""
    files = [path for path, entry in content.items() if entry.startswith(b"100")]
    used = await filters.of(commit_git, files)
    stderr = ""
    for path, name in used.items():
        blob = content[path].split()[1].decode()
        as_path = f"--path={os.fsdecode(path)}"
        try:
            file = await session_git.output_as_a_file("cat-file", "--filters", as_path, blob)
        except GitFailed:  # Git LFS cannot make a file that was never downloaded.
            file = await session_git.output_as_a_file("cat-file", "blob", blob)
        *warnings, filtered = (await commit_git.run("hash-object", as_path, file)).split("\n")
        stderr += "\n".join(warnings)
        if filtered != blob:
            raise GitFailed(f"It holds {printable(path)} in a form that the filter {name} would not give.")
    await filters.require_working(commit_git, used, stderr)


async def require_hooks_to_pass(
    git: ConfinedGit, new: Sequence[LoggedCommit], contents: Collection[str], old_tip: str
) -> None:
    """Runs the commit hooks. As in a rebase, a change or message that the branch already has is skipped."""
    replaced = await commits.not_among(git.worktree.repository, old_tip, [new[-1].id])
    known_messages = {commit.message for commit in replaced}
    for commit in new:
        hooks = [["pre-commit"]] if commit.id in contents else []
        if commit.message not in known_messages:
            hooks.append(["commit-msg", "--", str(git.view.git_dir / _MESSAGE_FILE)])
        if hooks and commit.parents:
            await _reset_view_to_before(git, commit)
        for hook in hooks:
            variables = {"GIT_INDEX_FILE": str(git.view.git_dir / "index"), "GIT_EDITOR": ":"}
            try:
                await git.run("hook", "run", "--ignore-missing", *hook, hooks=True, variables=variables)
            except GitFailed as error:
                output = error.message.removeprefix("git hook failed: ")
                raise GitFailed(f'The {hook[0]} hook refused "{commit.subject}": {output}') from None


async def _reset_view_to_before(git: ConfinedGit, commit: LoggedCommit) -> None:
    """Puts the view in the state that it would have had just before the commit."""
    files = git.view.files
    ref = git.worktree.ref
    first, *merged = commit.parents
    with writing_to(git.view.git_dir):
        files.write("HEAD", f"ref: {ref}\n".encode())
        files.write(ref, f"{first}\n".encode())
        files.write(_MESSAGE_FILE, commit.message.encode())
        files.remove("MERGE_HEAD")
        if merged:
            files.write("MERGE_HEAD", "".join(f"{parent}\n" for parent in merged).encode())
    await git.run("read-tree", "--reset", commit.id)
