"""Staging and committing a turn's files, in a separate index so that the user's is left alone."""

from collections.abc import Mapping, Sequence

from supervisor.base.storage import writing_to
from supervisor.git import commits, entries, filters, history, signing
from supervisor.git.confined import ConfinedGit, checked_id, is_plain_file, joined
from supervisor.git.entries import Entry
from supervisor.git.program import GitFailed

_INDEX = "tinyharness-index"


class Staging:
    def __init__(self, git: ConfinedGit) -> None:
        self.git = git
        self._variables = {"GIT_INDEX_FILE": str(git.view.git_dir / _INDEX)}
        self._begun_from: str | None = None

    async def begin(self, parent: str) -> None:
        view = self.git.view
        with writing_to(view.git_dir):
            # A copy has the stat data, which saves Git from reading every file again.
            view.copy_seed_index(_INDEX)
        await self.git.run("read-tree", "--reset", parent, variables=self._variables)
        self._begun_from = parent

    async def stage(self, parent: str, on_disk: Sequence[bytes], staged: Mapping[bytes, Entry]) -> str:
        """Returns the tree of the parent, with the `staged` entries and with the other paths as on disk."""
        if self._begun_from != parent:
            await self.begin(parent)
        self._begun_from = None
        if staged:
            rows = entries.index_info(staged, parent)
            await self.git.run("update-index", "-z", "--index-info", stdin=rows, variables=self._variables)
        await add(self.git, on_disk, self._variables)
        return await self.git.write_tree(parent, self._variables)

    async def commit(self, parent: str, message: str) -> str:
        """Commits in the view, then moves the real branch. Returns what the hooks printed."""
        git = self.git
        worktree = self.git.worktree
        committing = ("commit", "-q", "--cleanup=whitespace", "-F", "-")
        variables = self._variables | {"GIT_EDITOR": "false"}
        output = await git.run(*committing, stdin=message.encode(), hooks=True, variables=variables)
        made = checked_id(await git.output("rev-parse", "--verify", worktree.ref))
        await git.hand_over([made], [parent])
        await git.keep_filter_data()
        if not await history.is_ancestor(worktree.repository, parent, made):
            raise GitFailed(f"The commit does not follow {parent[:12]}, so the branch was left as it is.")
        if await history.signs(worktree.admin_git):
            unsigned = await commits.not_among(worktree.repository, made, [parent])
            made = await signing.signed(git, unsigned, made)
        await history.move_ref(worktree.git, worktree.ref, parent, made, "commit")
        return output


async def add(git: ConfinedGit, paths: Sequence[bytes], variables: Mapping[str, str] | None = None) -> None:
    """Makes the index hold these paths as they are on disk."""
    root = bytes(git.worktree.path)
    present = [path for path in paths if is_plain_file(root, path)]
    if absent := sorted(set(paths).difference(present)):
        removing = ("update-index", "--force-remove", "-z", "--stdin")
        await git.run(*removing, stdin=joined(absent), variables=variables)
    if present:
        adding = ("update-index", "--add", "--replace", "-z", "--stdin")
        output = await git.run(*adding, stdin=joined(present), variables=variables)
        await filters.require_working(git, await filters.of(git, present), output)
