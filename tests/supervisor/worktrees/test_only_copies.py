"""Neither merge nor cleanup leaves behind, or removes, the only copy of someone's work."""

import shutil

import pytest

from protocol import requests as q
from tests.support.desk import put, refused

LOCAL = ("-c", "protocol.file.allow=always")


def refusal_of(desk, request):
    with refused("would_lose_work") as refusal:
        desk.do(request)
    return refusal.value.message


def repository(desk, folder):
    put(folder / "leaf", "1\n")
    put(folder / ".gitignore", "*.local\n")
    desk.git("init", "-q", cwd=folder)
    commit_all(desk, folder)
    return folder


def commit_all(desk, folder):
    desk.git("add", "-A", cwd=folder)
    desk.git("commit", "-qm", "Save", cwd=folder)
    return desk.git("rev-parse", "HEAD", cwd=folder)


@pytest.fixture
def desk(desk):
    desk.commit_files({".gitignore": ".env\n*.local\nnode_modules/\n__pycache__/\ndata/\n", "a": "a\n"})
    return desk


@pytest.fixture
def with_library(desk):
    library = repository(desk, desk.root / "library")
    desk.git(
        *LOCAL, "submodule", "add", "-q", str(repository(desk, desk.root / "inner")), "inner", cwd=library
    )
    commit_all(desk, library)
    desk.git(*LOCAL, "submodule", "add", "-q", str(library), "lib")
    desk.git(*LOCAL, "submodule", "update", "-q", "--init", "--recursive")
    commit_all(desk, desk.repo)
    return desk.open()


def test_cleanup_refuses_for_ignored_files_that_the_source_lacks_until_it_is_forced(desk):
    desk.open()
    for name, theirs in {".env": "OLD=1", "same.local": "mine", "data/deep/fruit.db": None}.items():
        put(desk.work / name, "mine")
        if theirs:
            put(desk.repo / name, theirs)
    put(desk.work / "node_modules/pear/index.js", "")
    assert "lose the ignored .env, data/deep/fruit.db. " in refusal_of(desk, q.Cleanup)

    said = desk.cli("cleanup", desk.id, "--force").stdout

    assert ".env, data/deep/fruit.db" in said
    assert "node_modules/" in said
    assert not desk.work.exists()


def test_cleanup_removes_what_can_be_built_again(desk):
    desk.open()
    for name in ("node_modules/pear/index.js", "src/__pycache__/a.pyc", "data/pyvenv.cfg", "data/bin/python"):
        put(desk.work / name, "")
    assert desk.do(q.Cleanup).cleaned


def test_cleanup_sees_an_edit_that_git_was_told_to_overlook(desk):
    desk.git("update-index", "--skip-worktree", "a", cwd=desk.open().work)
    put(desk.work / "a", "mine\n")
    assert "the ignored a." in refusal_of(desk, q.Cleanup)


def test_cleanup_refuses_for_a_nested_repository_until_its_commits_are_elsewhere(desk):
    nested = repository(desk, desk.open().work / "node_modules/fork")
    assert "only node_modules/fork has" in refusal_of(desk, q.Cleanup)
    desk.git("init", "-q", "--bare", str(desk.root / "hub"))
    desk.git("remote", "add", "origin", str(desk.root / "hub"), cwd=nested)
    desk.git("push", "-q", "origin", "HEAD", cwd=nested)
    assert desk.do(q.Cleanup).cleaned


def test_a_forced_cleanup_keeps_a_branch_that_is_not_merged(desk):
    put(desk.open().work / "c", "c\n")
    tip = commit_all(desk, desk.work)
    assert "stays" in desk.command("/cleanup --force")
    assert desk.git("rev-parse", desk.branch) == tip


def test_merge_hands_the_commits_of_submodules_to_the_source(with_library):
    desk = with_library
    put(desk.work / "lib/inner/leaf", "2\n")
    commits = {name: commit_all(desk, desk.work / name) for name in ("lib/inner", "lib", ".")}
    assert "only lib, lib/inner has" in refusal_of(desk, q.Cleanup)

    assert f"lib now has the session's commit {commits['lib'][:10]}" in " ".join(desk.do(q.Merge).notes)

    desk.do(q.Cleanup)
    for name in ("lib", "lib/inner"):
        desk.git("gc", "-q", "--prune=now", cwd=desk.repo / name)
    desk.git("submodule", "update", "-q", "--recursive", "--no-fetch")
    assert (desk.repo / "lib/inner/leaf").read_text() == "2\n"


def test_uncommitted_work_in_a_submodule_is_named_before_merge_and_by_cleanup(with_library):
    desk = with_library
    put(desk.work / "lib/leaf", "2\n")
    put(desk.work / "lib/keys.local", "")
    assert "not merged: lib/leaf." in desk.ask(q.GetDiff(desk.id, whole=True)).notes[0]
    assert "the ignored lib/keys.local; the changes to lib/leaf" in refusal_of(desk, q.Cleanup)


def test_merge_refuses_to_point_to_a_commit_that_the_source_cannot_be_given(desk):
    repository(desk, desk.open().work / "tool")
    commit_all(desk, desk.work)
    assert "submodule tool" in refusal_of(desk, q.Merge)
    assert "submodule tool" in desk.ask(q.PreviewMerge(desk.id)).notes[0]


def test_abandon_does_not_excuse_a_submodule_that_git_keeps_outside_the_worktree(with_library):
    desk = with_library
    shutil.rmtree(desk.work / "lib")
    desk.git(*LOCAL, "submodule", "update", "-q", "--init", cwd=desk.work)
    put(desk.work / "lib/leaf", "2\n")
    commit_all(desk, desk.work / "lib")
    desk.do(q.Abandon)
    assert "only lib has" in refusal_of(desk, q.Cleanup)
