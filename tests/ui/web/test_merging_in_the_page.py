"""Merge, Changes, a conflict and cleanup in the page."""

from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import runs, writes
from tests.ui.accessibility import violations
from tests.ui.conflicts import (
    ODD_BRANCH,
    ODD_NAME,
    ODD_NAME_SHOWN,
    assert_merged,
    diverge,
    stop_at_a_conflict,
)
from tests.ui.drivers import button, from_the_branch_menu, open_conversation, sign_in
from ui.web import diffs


def test_an_update_by_hand_shows_a_conflict_that_outlasts_a_cancelled_abort(page, desk):
    open_conversation(page, diverge(desk, "pear", "plum", ODD_NAME))
    panel = page.get_by_role("region", name="Conflict")
    from_the_branch_menu(page, "Update")
    button(page, "Resolve by hand").click()
    expect(panel).to_contain_text(f"The merge of {ODD_BRANCH} into {desk.branch} has conflicts in 3 files.")
    expect(panel).to_contain_text(f"{ODD_NAME_SHOWN} changed on both sides")
    assert violations(page) == []

    button(panel, "Abort").click()
    button(page, "Cancel").click()
    sign_in(page, desk)
    expect(page.locator(".badge")).to_have_text("conflict")


def test_a_conflict_is_settled_file_by_file(page, desk):
    open_conversation(page, stop_at_a_conflict(desk, "pear", "plum", ODD_NAME))
    panel = page.get_by_role("region", name="Conflict")
    button(panel.get_by_role("group", name=ODD_NAME_SHOWN), f"Take {desk.branch}").click()
    expect(panel).to_contain_text("conflicts in 2 files")
    expect(button(page, "Retry the commit")).to_have_count(0)
    put(desk.work / "pear", "By hand.\n")
    button(panel.get_by_role("group", name="pear"), "Done by hand").click()
    expect(panel).to_contain_text("conflicts in 1 file")
    button(panel, f"Take {ODD_BRANCH}").click()
    assert_merged(desk, {ODD_NAME: "Pears.", "pear": "By hand.", "plum": "Plums."})
    expect(page.locator(".asking, #turns img, #turns i")).to_have_count(0)
    expect(page.locator("#turns")).not_to_contain_text("xargs")


def test_a_conflict_that_undo_brought_back_can_be_aborted(page, desk):
    stop_at_a_conflict(desk, "pear").change(q.ResolveConflict, "theirs", (), state="completed")
    open_conversation(page, desk)
    panel = page.get_by_role("region", name="Conflict")
    desk.do(q.Undo)
    button(panel, "Abort").click()
    button(page.get_by_role("alertdialog"), "Abort").click()
    desk.watch(lambda update: update.session.state == "idle")
    expect(page.get_by_text("Done, with no new commit.")).to_be_visible()
    expect(panel).to_have_count(0)


def test_a_merge_names_its_branch_and_each_refusal_has_a_way_on(page, desk):
    desk.open().turn(writes("wrong"))
    desk.do(q.Undo)
    desk.turn(
        writes("sample", "<<<<<<< a\n=======\n>>>>>>> b\n"),
        runs("for n in 1 2; do echo > $n; git add $n; git commit -qm Add$n; done"),
    )
    desk.git("branch", "-m", ODD_BRANCH)
    desk.git("branch", "other")
    open_conversation(page, desk)
    expect(page.get_by_role("region", name="Commit").last).to_contain_text("Made 3 commits, ending with")
    button(page, "Timeline").last.click()
    button(page, "Close").click()

    from_the_branch_menu(page, "Update")
    button(page, "Choose a branch").click()
    page.get_by_role("combobox", name="Branch").select_option("other")
    button(page, "Use this branch").click()
    desk.watch(lambda update: update.session.target == "other")
    from_the_branch_menu(page, "Merge")
    page.get_by_text("Merge into another branch").click()
    page.get_by_role("combobox", name="Branch").select_option(ODD_BRANCH)
    button(page, "Use this branch").click()
    expect(page.get_by_role("region", name="Merge")).to_contain_text(f"3 commits for {ODD_BRANCH}")
    page.get_by_role("radio", name="Rebase").check()
    page.get_by_label("Keep the 2 commits of undone turns").check()
    assert violations(page) == []
    button(page, f"Merge into {ODD_BRANCH}").click()
    button(page, "Merge with the markers").click()
    expect(page.get_by_text(f"Merged into {ODD_BRANCH}")).to_be_visible()
    assert desk.git("rev-list", "--count", "other..HEAD") == "5"
    from_the_branch_menu(page, "Merge")
    expect(page.get_by_role("radio", name="Rebase")).to_be_checked()


def test_a_cleanup_that_would_lose_an_ignored_file_asks_twice(page, desk):
    desk.open({".gitignore": "*.local\n"}).turn(runs("echo > key.local; echo > pear"))
    desk.do(q.Merge)
    open_conversation(page, desk)
    from_the_branch_menu(page, "Clean up")
    expect(page.locator("#problem")).to_contain_text("key.local")
    button(page, "Clean up anyway").click()
    assert desk.work.exists()
    button(page.get_by_role("alertdialog"), "Clean up anyway").click()
    expect(page.get_by_text("The worktree was removed.")).to_be_visible()


def test_changes_names_every_file_once_however_large_the_diff(page, desk):
    desk.open({"old": "Apples.\n", "link": "A file.\n"})
    # The first file alone is more than a diff may hold.
    desk.shell("seq -s , 1500000 > 0; mv old née; ln -sf 0 link; echo > z")
    desk.commit_files({"z": "Theirs.\n"})
    open_conversation(page, desk)
    button(page, "Changes").click()
    panel = page.get_by_role("tabpanel")
    expect(panel.locator(".file > summary code")).to_have_text(["0", "link", "née", "z"])
    expect(panel).to_contain_text("4 files")
    expect(panel).to_contain_text("trunk has also changed z")


def test_a_diff_past_the_limit_is_still_named_and_counted():
    diff = (
        'diff --git a/old "b/n\\303\\251e"\nrename from old\nrename to "n\\303\\251e"\n'
        "diff --git a/a b/c b/a b/c\ndeleted file mode 100644\n@@ -1 +0,0 @@\n-text\n"
        "diff --git a/a b/c b/a b/c\nnew file mode 120000\n@@ -0,0 +1 @@\n+target\n"
    )
    found = [(file.name, file.label, file.count("added")) for file in diffs.parse(diff, limit=2)]
    assert found == [("née", "renamed from old", 0), ("a b/c", "deleted file, new symbolic link", 1)]
