"""No command replaces a file that it did not make, unless the user agrees."""

import os
import threading

import pytest

from protocol import requests as q
from tests.support.desk import eventually, put, refused
from tests.support.model import says

EXPORTS = ("/export markdown", "/prompt export", "/profile export", "/shipcheck export")


def test_profile_export_replaces_an_earlier_export_but_another_file_only_by_force(desk):
    file = put(desk.root / "thesis.txt", "Years of work")
    assert "--force" in desk.json("profile", "export", file, exit_code=1)["error"]["message"]
    assert file.read_text() == "Years of work"
    desk.json("profile", "export", file, "--force")
    first = file.read_bytes()
    desk.configure(maxSteps=7)
    desk.json("profile", "export", file)
    assert file.read_bytes() != first


@pytest.mark.parametrize("command", EXPORTS)
def test_an_export_asks_before_it_overwrites(desk, command):
    file = put(desk.root / "thesis.txt", "Years of work")
    with refused("bad_request"):
        desk.open().command(f"{command} {file}")
    desk.answering(f"{command} {file}", "no")
    assert file.read_text() == "Years of work"
    desk.json("command", desk.id, f"{command} {file}", "--force")
    eventually(lambda: file.read_bytes() != b"Years of work")


def test_no_export_goes_through_a_link_or_over_a_device(desk):
    outside = put(desk.root / "outside/kept", "Mine").parent
    (desk.root / "link").symlink_to(outside / "kept")
    (desk.root / "dangling").symlink_to(outside / "new")
    (desk.open().work / "docs").symlink_to(outside)
    os.mkfifo(desk.root / "pipe")
    for path in (desk.root / "link", desk.root / "dangling", desk.work / "docs/new", desk.root / "pipe"):
        with refused("bad_request"):
            desk.ask(q.ExportProfile(str(path), overwrite=True))
        for command in EXPORTS:
            with refused("bad_request"):
                desk.do(q.RunCommand, f"{command} {path}", overwrite=True)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"kept": "Mine"}


def test_a_file_that_appears_while_a_handoff_is_drafted_is_kept_and_so_is_the_draft(desk):
    desk.open().shell("echo Pears > README.md")
    may_finish = threading.Event()
    desk.model.queries = [says("## Commit Message\n", may_finish, "Add pears")]
    desk.command(f"/handoff export {desk.root}/notes.md --cloud")
    file = put(desk.root / "notes.md", "Mine")
    may_finish.set()
    report = desk.report("failed")
    assert file.read_text() == "Mine"
    with open(report.rpartition("The text is in ")[2].removesuffix(".")) as draft:
        assert "Add pears" in draft.read()


def test_a_handoff_that_cannot_be_written_where_it_was_asked_for_is_kept_elsewhere(desk):
    desk.open().shell("echo Pears > README.md")
    may_finish = threading.Event()
    desk.model.queries = [says("## Commit Message\n", may_finish, "Add pears")]
    (desk.root / "out").mkdir()
    desk.command(f"/handoff export {desk.root}/out/notes.md --cloud")
    (desk.root / "out").rmdir()
    put(desk.root / "out", "A file, where the folder was.")
    may_finish.set()
    assert "The text is in" in desk.report("failed")


def test_a_plan_asks_before_it_replaces_a_file_and_follows_no_link(desk):
    with refused("bad_request"):
        desk.open().command("/plan Sell plums --export README.md")
    (desk.work / ".small-harness").mkdir()
    (desk.work / ".small-harness/spec.md").symlink_to("../README.md")
    assert "is a link" in desk.flow("/plan Sell plums", "failed")
    assert (desk.work / "README.md").read_text() == "Apples.\n"


def test_saving_over_another_prompt_asks(desk):
    for _ in range(2):
        desk.open().command("/prompt save tidy Tidy up.")
    with refused("bad_request"):
        desk.command("/prompt save tidy Burn it.")
    desk.answering("/prompt save tidy Sweep.", "yes")
    assert "Sweep." in desk.command("/prompt list")


def test_the_input_history_does_not_replace_another_programs_file(desk):
    file = put(desk.root / "user/.bash_history", "ls\n")
    desk.configure(history={"path": str(file)})
    with refused("bad_config"):
        desk.ask(q.InputHistory(desk.open().id, "Hello"))
    assert file.read_text() == "ls\n"


def test_an_import_does_not_write_through_a_link_to_another_programs_file(desk):
    theirs = put(desk.root / "user/.claude/CLAUDE.md", "Theirs")
    desk.configure()
    (desk.home.config / "AGENTS.md").symlink_to(theirs)
    given = put(desk.root / "given/AGENTS.md", "New").parent
    assert "link" in desk.json("profile", "import", given, exit_code=1)["error"]["message"]
    assert theirs.read_text() == "Theirs"
