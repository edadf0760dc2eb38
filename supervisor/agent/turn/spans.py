"""The checkpoints around what a turn changes. The first must be durable before it changes anything."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import NoReturn

import trio

from protocol import records as r
from supervisor.agent.turn.context import TurnContext
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare
from supervisor.checkpoints.activity import Activity, change_time, wait_for_the_file_clock
from supervisor.checkpoints.folder_watch import FolderWatch
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.git.untrusted_folder import Stamp
from supervisor.processes.runner import RunnerLost
from supervisor.worktrees import busy_files

# A command may overwrite what the user changed after the checkpoint, so an old one is taken again.
FRESH_SECONDS = 5
# The first request starts this much earlier, or it would share the cores with the checkpoint's walk.
HEAD_START_SECONDS = 0.025


class Spans:
    def __init__(self, context: TurnContext) -> None:
        self._context = context
        self._capturing = trio.Lock()
        self._is_needed = trio.Event()
        self._ahead: tuple[str, float] | None = None
        self._index_at_opening: Stamp | None = None

    async def capture_ahead(self) -> NoReturn:
        """Takes a checkpoint while the model thinks. A failure is ignored until one is really needed."""
        context = self._context
        async with self._capturing:
            with contextlib.suppress(CheckpointError):
                if context.turn.can_commit and not context.session.state.worktree_is_deferred:
                    with trio.move_on_after(HEAD_START_SECONDS):
                        await self._is_needed.wait()
                    self._ahead = await context.workspace.capture(), trio.current_time()
        await trio.sleep_forever()

    async def keep_ahead(self) -> None:
        """Records the checkpoint of a turn that has changed nothing, if it is ready and is a new one."""
        context = self._context
        if self._ahead and not context.turn.spans and self._ahead[0] != context.session.state.checkpoint:
            await context.advance(r.CheckpointKept(context.id, self._ahead[0]))

    async def forget_ahead(self) -> None:
        async with self._capturing:
            self._ahead = None

    async def open(self, writes: Sequence[r.FileEvidence] = ()) -> None:
        context = self._context
        if not context.turn.has_checkpoints:
            return
        if context.turn.in_span:
            if not writes or not await context.workspace.read(partial(self._overwrites_others, writes)):
                return
            if not await self._try_to_close():
                return
        self._is_needed.set()
        try:
            async with self._capturing:
                checkpoint = await self._take_ahead(writes) or await context.workspace.capture()
        except CheckpointError as error:
            await context.fail(f"{error} Nothing was changed without a checkpoint.")
        await self._require_captured(checkpoint, writes)
        await context.advance(r.CheckpointTaken(context.id, "before", checkpoint))
        self._index_at_opening = context.workspace.worktree.index_stamp()
        if walk := context.session.walk:
            context.session.folder_watch = FolderWatch(context.workspace.worktree.path, checkpoint, walk)

    async def _require_captured(self, checkpoint: str, writes: Sequence[r.FileEvidence]) -> None:
        """Fails the turn if a file became busy after the file tool's check, so the checkpoint lacks it."""
        paths = [write.path.encode() for write in writes]
        if busy := await busy_files.lacking_in(self._context.workspace, checkpoint, paths):
            await self._context.fail(
                f"Another program keeps writing {name_paths(busy)}. Nothing was changed without a checkpoint."
            )

    async def open_for_programs(self) -> None:
        """A program can change any file, so what the user has done meanwhile is saved first."""
        context = self._context
        await self.open()
        if not context.turn.in_span:
            return
        has_others_work = await self._others_used_git() or await self._others_changed_a_folder()
        if has_others_work and await self._try_to_close():
            await self.open()
        try:
            if await context.workspace.break_hard_links(context.turn.spans[-1].before):
                await self._look_at_folders()
        except CheckpointError as error:
            await context.fail(f"A hard link that leads out of the worktree could not be replaced. {error}")

    async def open_afresh(self) -> None:
        """After a long wait, the user may have changed any file in place, which no folder shows."""
        await self._try_to_close()
        await self.forget_ahead()
        await self.open_for_programs()

    @contextlib.asynccontextmanager
    async def while_programs_run(self) -> AsyncIterator[None]:
        """Notes the folders that programs change. Enter it after their intent is recorded."""
        await self.note_that_programs_run()
        try:
            yield
        except RunnerLost:  # Its processes are gone. After a cancellation they may not be yet.
            await self._look_after_programs()
            raise
        await self._look_after_programs()

    async def note_that_programs_run(self) -> None:
        await wait_for_the_file_clock(self._context.session.recorded_at)
        if watch := self._context.session.folder_watch:
            watch.is_complete = False

    async def note_the_exit_of_a_job(self) -> None:
        """Whatever came or went since the last scan did so while the job ran."""
        if self._context.turn.is_open:
            await self._look_at_folders()

    async def close_if_git_was_used(self) -> None:
        """A checkpoint cannot tell the turn's Git work from the user's, so the two never share a span."""
        turn = self._context.turn
        if not turn.in_span:
            return
        activity = Activity(turn)
        if activity.uses_git and not activity.has_processes:
            await self._try_to_close()

    async def _others_used_git(self) -> bool:
        turn = self._context.turn
        workspace = self._context.workspace
        if Activity(turn).has_processes:
            return False
        head = await workspace.head_at(turn.spans[-1].before)
        is_moved = await workspace.worktree.find_commit(workspace.worktree.ref) != head
        return is_moved or workspace.worktree.index_stamp() != self._index_at_opening

    async def _try_to_close(self) -> bool:
        """Returns whether the span closed. A failure is tolerated: the next call may remove its cause."""
        with contextlib.suppress(CheckpointError):
            await self._context.workspace.close_span(self._context.id)
        return not self._context.turn.in_span

    async def _look_after_programs(self) -> None:
        watch = self._context.session.folder_watch
        if watch and await self._look_at_folders():
            watch.is_complete = True

    async def _look_at_folders(self) -> bool:
        """Returns whether it could."""
        if watch := self._context.session.folder_watch:
            with trio.CancelScope(shield=True), contextlib.suppress(CheckpointError):
                known = len(watch.changed)
                await self._context.workspace.read(watch.note_changes)
                if len(watch.changed) > known:  # A program may have made an env file, and printed it.
                    await self._context.session.learn_secrets(everywhere=True)
                return True
        return False

    async def _others_changed_a_folder(self) -> bool:
        watch = self._context.session.folder_watch
        activity = Activity(self._context.turn)
        if watch is None or activity.has_processes:
            return False
        return await self._context.workspace.read(lambda store: watch.shows_outside_changes(store, activity))

    def _overwrites_others(self, writes: Sequence[r.FileEvidence], store: Store) -> bool:
        activity = Activity(self._context.turn)
        tree = compare.Tree(store, self._context.turn.spans[-1].before)
        for write in writes:
            path = write.path.encode()
            node = tree.node(path)
            expected = activity.written.get(path, node.digest.hex() if node else None)
            changed_at = change_time(self._context.workspace.worktree.path, path)
            if write.before != expected and changed_at and not activity.ran_a_program_at(changed_at):
                return True
        return False

    async def close(self) -> None:
        try:
            await self._context.workspace.close_span(self._context.id)
        except CheckpointError as error:
            await self._context.fail(str(error))

    async def _take_ahead(self, writes: Sequence[r.FileEvidence]) -> str | None:
        ahead = self._ahead
        self._ahead = None
        if ahead is None or trio.current_time() - ahead[1] > FRESH_SECONDS:
            return None

        def shows_these_files(store: Store) -> bool:
            tree = compare.Tree(store, ahead[0])
            nodes = ((tree.node(write.path.encode()), write.before) for write in writes)
            return all((node.digest.hex() if node else None) == before for node, before in nodes)

        return ahead[0] if not writes or await self._context.workspace.read(shows_these_files) else None
