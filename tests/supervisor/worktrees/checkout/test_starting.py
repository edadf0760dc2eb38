"""A session starts from whatever the user has."""

import os
import shutil

import pytest

from protocol import requests as q
from supervisor.git import uncommitted
from supervisor.worktrees import starting_point
from tests.supervisor.git.helpers import sh
from tests.supervisor.worktrees.checkout.helpers import (
    LINES,
    agent_edits,
    checkout,
    lines,
    start,
    status,
    user_edits,
)
from tests.support.desk import put, refused, snapshot
from tests.support.model import runs, uses, writes

MESSES = {
    "edited": "echo mine >> a",
    "staged": "echo mine >> a; git add a",
    "staged, and edited again": "echo one >> a; git add a; echo two >> a",
    "staged, and put back": "cp a ../a; echo one >> a; git add a; cp ../a a",
    "untracked": "mkdir -p new/deep; echo mine > 'new/deep/é x'",
    "deleted": "rm a; git rm -q b",
    "renamed": "git mv a c",
    "no longer tracked": "git rm -q --cached b",
    "runnable": "chmod +x b",
    "a link": "rm b; ln -s a b; ln -s nowhere c",
    "a folder in place of a file": "rm b; mkdir b; echo mine > b/c",
    "a file in place of a folder": "mkdir d; echo 1 > d/e; git add d; git commit -m D; rm -r d; echo 2 > d",
    "line ends that Git converts": r"git config core.autocrlf input; printf 'b\r\nmine\r\n' > b",
    "detached": "git switch --detach; echo mine >> a",
}


@pytest.mark.parametrize("mess", MESSES)
def test_the_worktree_is_the_checkout_as_it_stands(desk, mess):
    sh(desk, MESSES[mess])
    before = checkout(desk)
    start(desk)
    showing = "git status --porcelain -uall; git diff; git diff --cached"
    assert snapshot(desk.work) == before[0]
    assert desk.shell(f"({showing}) 2>/dev/null")[0]["output"].strip() == sh(desk, showing).stdout.strip()
    assert desk.do(q.Apply).paths == []
    desk.do(q.Cleanup)
    assert checkout(desk) == before


def test_a_stopped_merge_is_copied_as_files_that_the_agent_can_resolve(desk):
    sh(desk, "git switch -c other; echo 1 > b; git commit -am 1; git switch -; echo 2 > b; git commit -am 2")
    sh(desk, "git merge other")
    start(desk)
    assert "<<<<<<<" in (desk.work / "b").read_text()
    desk.turn(writes("b", "12\n"))
    assert desk.do(q.Apply).paths == ["b"]
    assert ((desk.repo / "b").read_text(), status(desk)) == ("12\n", ["UU b"])


def test_what_is_no_part_of_the_project_is_not_copied(desk):
    put(desk.repo / "keys.local", "ignored\n")
    put(desk.repo / "agent.config.json", "{}")
    sh(desk, "git init -q nested")
    with (desk.repo / "huge").open("wb") as file:
        file.truncate(uncommitted.LARGEST_UNTRACKED_FILE + 1)
    start(desk)
    assert sorted(snapshot(desk.work)) == [".gitignore", "a", "b"]
    assert desk.session.notes[-1].endswith("repositories of their own: huge, nested/.")


def test_clean_leaves_uncommitted_work_out_and_apply_still_respects_it(desk):
    user_edits(desk, 2, "mine")
    start(desk, clean=True)
    assert (desk.work / "a").read_text() == LINES
    desk.turn(agent_edits(15, "theirs"))
    desk.do(q.UpdateFromSource)
    assert (desk.work / "a").read_text() == lines(theirs=15)
    desk.do(q.Apply)
    assert (desk.repo / "a").read_text() == lines(mine=2, theirs=15)


@pytest.mark.parametrize(("name", "target"), [("feature", "feature"), ("v1", None), ("feature~0", None)])
def test_a_session_starts_from_any_name_and_only_a_branch_is_its_target(desk, name, target):
    sh(desk, "git switch -c feature; echo f > f; git add f; git commit -m F; git tag v1; git switch -")
    start(desk, start=name)
    assert (desk.session.target, (desk.work / "f").exists()) == (target, True)
    desk.turn(writes("g"))
    assert desk.do(q.Apply).paths == ["g"]


@pytest.mark.parametrize(
    "options",
    [
        {"start": "nowhere"},
        {"start": "--all"},
        {"start": ""},
        {"start": "a\0"},
        {"start": "trunk", "clean": True},
        {"clean": True, "live": True},
    ],
)
def test_a_starting_point_that_makes_no_sense_is_refused(desk, options):
    with refused("bad_request"):
        start(desk, **options)
    assert desk.ask(q.ListSessions()) == []


@pytest.fixture
def unborn(desk):
    shutil.rmtree(desk.repo / ".git")
    desk.git("init", "-q", "-b", "trunk")
    return start(desk)


def test_the_first_merge_into_a_repository_with_no_commit_begins_its_history(unborn):
    desk = unborn
    desk.turn(writes("c", "1\n"))
    desk.do(q.Merge)
    assert (desk.git("rev-list", "--count", "trunk"), desk.git("ls-tree", "--name-only", "trunk")) == (
        "1",
        "c",
    )
    desk.turn(writes("c", "2\n"))
    assert len(desk.do(q.Merge).notes) == 1
    assert (desk.git("rev-list", "--count", "trunk"), (desk.repo / "c").read_text()) == ("2", "2\n")
    assert status(desk) == ["?? .gitignore", "?? a", "?? b"]


@pytest.mark.parametrize("updates", [False, True])
def test_the_user_can_make_the_first_commit_meanwhile(unborn, updates):
    desk = unborn
    desk.turn(agent_edits(15, "theirs"))
    desk.commit_files({})
    if updates:
        desk.do(q.UpdateFromSource)
    desk.do(q.Merge)
    assert ((desk.repo / "a").read_text(), status(desk)) == (lines(theirs=15), [])
    assert len(desk.git("rev-list", "--max-parents=0", "trunk").split()) == 1


def test_a_plain_or_new_folder_becomes_a_repository_only_when_asked(desk):
    folder = desk.root / "new/project"
    with refused("not_a_repository") as refusal:
        desk.ask(q.NewSession(str(folder)))
    assert (refusal.value.remedy, folder.exists()) == ("init", False)
    desk.attend(desk.ask(q.NewSession(str(folder), init=True))).turn(writes("c"))
    desk.do(q.Apply)
    assert sorted(os.listdir(folder)) == [".git", "c"]


def crowded(desk):
    for number in range(starting_point.MOST_FILES_FOR_INIT + 1):
        if number == 0:
            first = put(desk.root / "crowded/0", "")
        else:
            os.link(first, first.with_name(str(number)))
    return first.parent


def with_a_repository(desk):
    sh(desk, "git init -q code/one", desk.root)
    return desk.root / "code"


@pytest.mark.parametrize(
    "folder",
    [
        lambda desk: desk.root / "user",
        lambda desk: desk.root,
        lambda desk: desk.repo / ".git",
        crowded,
        with_a_repository,
    ],
)
def test_no_repository_is_made_of_what_is_no_project(desk, folder):
    path = folder(desk)
    for init in (False, True):
        with refused("not_a_repository") as refusal:
            desk.ask(q.NewSession(str(path), init=init))
        assert refusal.value.remedy is None
    assert not (path / ".git").exists()


@pytest.fixture
def in_billing(desk):
    desk.commit_files(
        {"billing/a": "billing's\n", "billing/AGENTS.md": "In cents.", "AGENTS.md": "Be brief."}
    )
    return start(desk, "billing")


def test_the_model_works_in_the_folder_in_which_the_user_started(in_billing):
    desk = in_billing
    desk.turn(
        runs("cat a"),
        uses("file_read", path="a"),
        uses("grep", pattern="^(b|billing's)$", path=".."),
        writes("c"),
    )
    printed, read, found, _ = desk.results()[-4:]
    assert (printed["output"].strip(), read["content"].strip()) == ("billing's", "billing's")
    assert [match["file"] for match in found["matches"]] == ["../b", "a"]
    assert desk.committed() == ["billing/c"]


def test_it_is_told_of_that_folder_and_gets_each_instruction_file_once(in_billing):
    desk = in_billing
    desk.turn(uses("file_read", path="a"))
    heard = str(desk.model.requests[-1])
    assert "started you in billing/" in heard
    assert (heard.count("In cents."), heard.count("Be brief.")) == (1, 1)


def test_a_rule_on_a_path_holds_however_the_subfolder_spells_it(in_billing):
    desk = in_billing
    desk.configure(rules={"deny": ["file_read:b", "edit:billing/a"]})
    desk.turn(uses("file_read", path="../b"), writes("a"), uses("grep", pattern="^b$", path=".."))
    read, written, found = desk.results()[-3:]
    assert ("error" in read, "error" in written, found["matches"]) == (True, True, [])


def test_ignored_instructions_apply_as_in_the_checkout_and_lead_to_no_secret(desk):
    desk.commit_files(
        {".gitignore": "AGENTS.md\n*.local*\n", "CLAUDE.md": "Outranked.", "deep/x": "", "leaky/x": ""}
    )
    put(desk.repo / "opencode.json", '{"instructions": ["*.local*"]}')
    for name, text in {
        "AGENTS.md": "At the top.",
        "deep/AGENTS.md": "Further down.",
        "my.local.md": "Named.",
        "keys.local": "hunter2",
    }.items():
        put(desk.repo / name, text)
    (desk.repo / "leaky/AGENTS.md").symlink_to("../keys.local")
    start(desk).turn(uses("file_read", path="deep/x"), uses("file_read", path="leaky/x"))
    heard = desk.model.heard()
    assert [text in heard for text in ("At the top.", "Further down.", "Named.")] == [True] * 3
    assert [text in heard for text in ("Outranked.", "hunter2")] == [False] * 2


def test_commands_still_run_after_the_subfolder_was_moved(desk):
    desk.commit_files({"old/c": "c\n"})
    start(desk, "old")
    assert desk.shell("mv ../old ../new", "cat ../new/c")[1]["output"] == "c\n"
    desk.do(q.Undo)
    assert (desk.work / "old/c").exists()
