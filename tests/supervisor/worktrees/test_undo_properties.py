"""Random trees and random changes, on a real disk with the real store, planner and restore."""

import contextlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import requests as q
from protocol.settings import CheckpointSettings
from supervisor.base.storage import remove_tree
from supervisor.checkpoints import compare
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.plan import plan_files
from supervisor.checkpoints.restore import Restore
from supervisor.checkpoints.store import Store
from tests.support.desk import snapshot
from tests.support.model import runs

# Few names, so that changes run into each other.
paths = st.lists(st.sampled_from(["a", "A b", "é\n", os.fsdecode(b"\xff"), "build"]), min_size=1, max_size=3)
kinds = st.sampled_from(["file", "other file", "executable", "link", "folder", "private folder", "nothing"])
changes = st.tuples(paths, kinds)
CONTENT = {"file": (b"1\r\n", 0o644), "other file": (b"2\r\n", 0o600), "executable": (b"1\r\n", 0o755)}


def apply(root, *steps):
    for names, kind in steps:
        path = root
        for depth, name in enumerate(names, 1):
            path = path / name
            is_folder = path.is_dir() and not path.is_symlink()
            if depth < len(names) or kind.endswith("folder"):
                if not is_folder:
                    path.unlink(missing_ok=True)
                    path.mkdir()
            else:
                shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
        if kind in CONTENT:
            path.write_bytes(CONTENT[kind][0])
            path.chmod(CONTENT[kind][1])
        elif kind == "link":
            path.symlink_to("..")
        elif kind == "private folder":
            path.chmod(0o700)


class Bench:
    def __init__(self, folder):
        self.root, self._store = folder / "work", Store(folder / "store.db")
        self.root.mkdir()

    def capture(self):
        return Capture(self._store, "session", CheckpointSettings(), lambda: None).take(self.root, "", b"")

    def move(self, start, end):
        now = self.capture()
        with self._store.reading():
            plan = plan_files(compare.between(self._store, start, end), compare.Tree(self._store, now))
            Restore(self._store, self.root, self.root.with_name("staging")).apply(plan.changes)
        return set(map(os.fsdecode, plan.conflicts))


@contextlib.contextmanager
def bench():
    with tempfile.TemporaryDirectory() as folder:
        made = Bench(Path(folder))
        yield made
        made._store.close()


@settings(max_examples=150)
@given(st.lists(changes, max_size=8), st.lists(changes, min_size=1, max_size=6), changes)
def test_undo_and_redo_are_exact_and_an_outside_edit_is_kept_or_reported(tree, turn, outside):
    with bench() as work:
        apply(work.root, *tree)
        before, first = snapshot(work.root), work.capture()
        apply(work.root, *turn)
        after, second = snapshot(work.root), work.capture()

        assert work.move(second, first) == set()
        assert snapshot(work.root) == before
        assert work.move(first, second) == set()
        assert snapshot(work.root) == after

        apply(work.root, outside)
        edited = snapshot(work.root)
        conflicts = work.move(second, first)
        undone = snapshot(work.root)
        for path in {*before, *after, *edited, *undone}:
            if edited.get(path) != after.get(path) or path in conflicts:
                assert undone.get(path) == edited.get(path), "the outside edit was overwritten"
            elif undone.get(path) != before.get(path):
                holds_an_edit = any(other.startswith(f"{path}/") for other in undone)
                assert stat.S_ISDIR(int(undone[path][0], 8)), "neither undone nor reported"
                assert holds_an_edit, "neither undone nor reported"


def test_the_same_holds_for_whole_turns_with_their_commits_and_the_users_staging(desk):
    desk.open({".gitignore": "build\n"})
    stage = desk.root / "stage"

    @settings(max_examples=15)
    @given(
        st.lists(changes, max_size=3),
        st.lists(changes, max_size=2),
        st.lists(changes, min_size=1, max_size=5),
    )
    def check(staged, unstaged, turn):
        apply(desk.work, *staged)
        desk.git("add", "-A", cwd=desk.work)
        apply(desk.work, *unstaged)
        before = desk.everything()
        remove_tree(stage)
        shutil.copytree(desk.work, stage, symlinks=True, ignore=shutil.ignore_patterns(".git*"))
        apply(stage, *turn, (["marker"], "nothing" if (stage / "marker").exists() else "file"))

        desk.turn(runs(f"rm -rf -- * && cp -a {stage}/* . 2>/dev/null"))
        after = desk.everything()

        desk.do(q.Undo)
        assert desk.everything() == before
        desk.do(q.Redo)
        assert desk.everything() == after

    check()
