"""Staging and committing a turn's files, in a separate index so that the user's is left alone."""

from collections.abc import Mapping, Sequence

from supervisor.base.concurrency import both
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
        self._began_as_a_plain_copy = False
        """Whether nothing was staged in the worktree's index, so that ours needed no reset."""

    async def begin(self, parent: str, *, is_anything_staged: bool = True) -> None:
        view = self.git.view
        with writing_to(view.git_dir):
            # A copy has the stat data, which saves Git from reading every file again.
            view.copy_seed_index(_INDEX)
        self._began_as_a_plain_copy = not (is_anything_staged or view.real_index_has_changed())
        if not self._began_as_a_plain_copy:
            await self.git.run("read-tree", "--reset", parent, variables=self._variables)
        self._begun_from = parent

    @property
    def knows_what_is_left(self) -> bool:
        """Whether our index is what the worktree's will be after the commit. A hook could change ours."""
        is_untouched = not (self.git.config.runs_programs or self.git.view.real_index_has_changed())
        return self._began_as_a_plain_copy and is_untouched

    async def unstaged(self) -> list[str]:
        return (await self.git.uncommitted(self._variables))[1]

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

    async def commit(self, parent: str, tree: str, message: str) -> str:
        """Makes the commit, then moves the real branch. Returns what the hooks printed."""
        worktree = self.git.worktree
        if self.git.config.runs_programs or self.git.config.may_sign:
            made, output = await self._commit_in_the_view(parent, message)
        else:  # The repository already has the tree, and no file of the worktree is read.
            made = await history.commit_tree(worktree.admin_git, tree, [parent], message)
            output = ""
        await history.move_ref(worktree.git, worktree.ref, parent, made, "commit")
        return output

    async def _commit_in_the_view(self, parent: str, message: str) -> tuple[str, str]:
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
        return made, output


async def add(git: ConfinedGit, paths: Sequence[bytes], variables: Mapping[str, str] | None = None) -> None:
    """Makes the index hold these paths as they are on disk."""
    root = bytes(git.worktree.path)
    present = [path for path in paths if is_plain_file(root, path)]
    if absent := sorted(set(paths).difference(present)):
        removing = ("update-index", "--force-remove", "-z", "--stdin")
        await git.run(*removing, stdin=joined(absent), variables=variables)
    if present:
        adding = ("update-index", "--add", "--replace", "-z", "--stdin")
        output, used = await both(
            lambda: git.run(*adding, stdin=joined(present), variables=variables),
            lambda: filters.of(git, present),
        )
        await filters.require_working(git, used, output)
