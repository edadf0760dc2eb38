"""The file tools keep to the worktree by themselves, so all of this holds with no sandbox too."""

import os

import pytest

from tests.support.desk import put, snapshot
from tests.support.model import call, edits, runs, says, uses, writes
from worker.files import read_file


@pytest.fixture(params=["full", "reduced", "none"])
def desk(desk_at, request):
    desk = desk_at(request.param).open()
    desk.outside = put(desk.root / "outside/file", "mine\n").parent
    return desk


def test_no_spelling_of_an_outside_path_is_written_or_even_asked_about(desk):
    (desk.work / "folder").symlink_to(desk.outside)
    (desk.work / "file").symlink_to(desk.outside / "file")
    (desk.work / "dangling").symlink_to(desk.outside / "new")
    paths = [
        f"{desk.outside}/file",
        os.path.relpath(desk.outside / "file", desk.work),
        f"{desk.work}-sibling/file",
        "~/file",
        "folder/file",
        "folder/../outside/file",
        "file",
        "dangling",
        ".git",
        "nested/.GIT/config",
    ]
    desk.env["APPROVAL_POLICY"] = "always"
    desk.configure(outsideWorkspace="allow", rules={"allow": ["file_write", "file_edit"]})
    before = snapshot(desk.outside)

    turn = desk.turn(*map(writes, paths), edits("file", "mine", "theirs"))

    assert [operation.state for operation in turn.operations] == ["denied"] * (len(paths) + 1)
    assert all("outside the workspace" in result["error"] for result in desk.results()[:8])
    assert snapshot(desk.outside) == before


def test_writing_to_a_hard_link_leaves_its_other_name_alone(desk):
    os.link(desk.outside / "file", desk.work / "linked")
    desk.turn(edits("linked", "mine", "theirs"))
    assert [(desk.work / "linked").read_text(), (desk.outside / "file").read_text()] == ["theirs\n", "mine\n"]


def test_a_folder_that_becomes_a_link_during_an_approval_is_not_followed(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    (desk.work / "folder").mkdir()
    desk.turn(writes("folder/new"), state="awaiting_approval")
    (desk.work / "folder").rmdir()
    (desk.work / "folder").symlink_to(desk.outside)

    assert desk.allow("completed").operations[0].state == "denied"
    assert os.listdir(desk.outside) == ["file"]


def test_a_path_that_was_checked_is_opened_without_following_a_link_put_there_since(tmp_path):
    put(tmp_path / "real/file", "mine")
    (tmp_path / "checked").symlink_to("real")
    with pytest.raises(NotADirectoryError):
        read_file(tmp_path / "checked/file")


def test_an_outside_read_asks_and_a_secret_is_refused(desk):
    put(desk.root / "user/.ssh/id_ed25519", "private")
    secrets = [desk.session.journal, str(desk.home.auth_file), "~/.ssh/id_ed25519", "/proc/self/environ"]
    reads = [call("file_read", index, path=path) for index, path in enumerate(secrets)]
    answers = (
        says(*reads),
        uses("grep", pattern="private", path="~"),
        uses("file_read", path="../../../outside/file"),
    )

    assert "outside the workspace" in desk.turn(*answers, state="awaiting_approval").pending.risk
    desk.allow("completed")

    *refusals, read = desk.results()
    assert len(refusals) == 5
    assert all("no tool may read" in refusal["error"] for refusal in refusals)
    assert read["content"] == "mine\n"


def test_a_command_that_visibly_writes_outside_is_refused_before_anyone_is_asked(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    turn = desk.turn(runs(f"true && echo x | tee {desk.outside}/file"))
    assert turn.operations[0].state == "denied"
    assert f"writes to {desk.outside}/file" in desk.results()[0]["error"]
