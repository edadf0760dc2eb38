"""A file that is linked from a package store is never changed in the store."""

import os
import threading

import pytest

from protocol import requests as q
from tests.support.desk import put
from tests.support.extensions import hook
from tests.support.model import call, runs, says, writes

PATCH = "echo patched >> build/x.js; chmod 600 build/x.js"


@pytest.fixture
def stored(confined):
    confined.open({".gitignore": "build/\n"})
    (confined.work / "build").mkdir()
    return put(confined.root / "store/x.js", "original\n", 0o644)


def link(desk, stored):
    os.link(stored, desk.work / "build/x.js")


def assert_only_the_worktree_changed(desk, stored):
    assert (desk.work / "build/x.js").read_text() == "original\npatched\n"
    assert (stored.read_text(), stored.stat().st_mode & 0o777) == ("original\n", 0o644)


def test_by_a_command_and_undo_is_still_exact(confined, stored):
    link(confined, stored)
    before = confined.everything()
    confined.shell(PATCH)
    assert_only_the_worktree_changed(confined, stored)
    confined.do(q.Undo)
    assert confined.everything() == before


def test_when_the_link_is_made_during_the_turn(confined, stored):
    linked = threading.Event()
    confined.begin(runs("true"), says("Next.", linked, call("shell", command=PATCH)))
    confined.await_text("Next.")
    link(confined, stored)
    linked.set()
    confined.wait("completed")
    assert_only_the_worktree_changed(confined, stored)


def test_by_a_hook(confined, stored):
    link(confined, stored)
    confined.configure(hooks={"Stop": hook(PATCH)})
    confined.turn()
    assert_only_the_worktree_changed(confined, stored)


def test_by_a_git_hook(confined, stored):
    link(confined, stored)
    confined.hook("pre-commit", PATCH)
    confined.turn(writes("a.txt"))
    assert_only_the_worktree_changed(confined, stored)


def test_by_an_install(confined, stored):
    link(confined, stored)
    confined.do(q.Prepare, PATCH)
    confined.turn()
    assert_only_the_worktree_changed(confined, stored)


def test_the_copy_keeps_its_time_and_links_within_the_worktree_stay(confined, stored):
    os.utime(stored, (1000, 1000))
    link(confined, stored)
    os.link(put(confined.work / "build/a", ""), confined.work / "build/b")
    assert confined.shell("stat -c '%h %Y' build/x.js; stat -c %h build/a")[0]["output"] == "1 1000\n2\n"
