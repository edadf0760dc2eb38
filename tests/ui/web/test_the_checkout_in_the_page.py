"""Starting from whatever the user has, and bringing the work home, in the page."""

from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import runs, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, from_the_branch_menu, open_conversation, send, sign_in


def new_session_page(page, desk, folder):
    desk.open()
    sign_in(page, desk)
    page.get_by_role("link", name="New session").first.click()
    page.get_by_role("combobox", name="Repository").fill(str(folder))
    page.keyboard.press("Escape")


def test_a_new_folder_becomes_a_live_project_in_one_step(page, desk):
    new_session_page(page, desk, desk.root / "grove")
    page.get_by_role("radio", name="The checkout, live").check()
    button(page, "Start").click()
    assert violations(page) == []
    button(page, "Run git init, and start").click()
    desk.model.plays(writes("pear"))
    expect(page.locator("body.loaded")).to_be_visible()
    send(page, "Pick.")
    expect(page.locator("main")).to_contain_text("Applied to your checkout: pear.")
    assert (desk.root / "grove/pear").exists()


def test_a_session_can_start_from_a_branch(page, desk):
    new_session_page(page, desk, desk.repo)
    desk.git("branch", "older")
    page.get_by_role("radio", name="A commit").check()
    page.get_by_label("Branch, tag or commit").fill("older")
    button(page, "Start").click()
    expect(page.locator("body.loaded")).to_be_visible()
    assert desk.ask(q.ListSessions())[0].target == "older"


def built_on_a_draft(page, desk):
    desk.commit_files({"README.md": ""})
    put(desk.repo / "draft", "Mine.\n")
    desk.open().turn(runs("echo Theirs. >> draft"))
    open_conversation(page, desk)


def test_a_merge_that_needs_the_users_work_offers_apply_which_can_be_undone(page, desk):
    built_on_a_draft(page, desk)
    from_the_branch_menu(page, "Merge")
    button(page, "Merge into trunk").click()
    button(page, "Apply instead").click()
    expect(page.locator("#notices")).to_contain_text("Applied to your checkout: draft.")
    assert (desk.repo / "draft").read_text() == "Mine.\nTheirs.\n"
    from_the_branch_menu(page, "Undo apply")
    expect(page.locator("#notices")).to_contain_text("Taken back in your checkout: draft.")
    assert (desk.repo / "draft").read_text() == "Mine.\n"


def test_the_users_work_is_merged_once_its_file_is_ticked(page, desk):
    built_on_a_draft(page, desk)
    from_the_branch_menu(page, "Merge")
    page.get_by_role("checkbox", name="draft").check()
    assert violations(page) == []
    button(page, "Merge into trunk").click()
    expect(page.locator("#notices")).to_contain_text("Merged into trunk")
    assert desk.git("show", "trunk:draft") == "Mine.\nTheirs."


def test_a_conflicting_apply_can_be_handed_to_the_agent(page, desk):
    built_on_a_draft(page, desk)
    put(desk.repo / "draft", "Mine.\nLater.\n")
    from_the_branch_menu(page, "Apply")
    desk.model.plays(runs("sed -i '/^[<=>]/d' draft"))
    button(page, "Hand it to the agent").click()
    desk.watch(lambda update: any(turn.id.endswith("-2") for turn in update.turns))
    desk.wait("completed", f"{desk.id}-2")
    from_the_branch_menu(page, "Apply")
    expect(page.locator("#notices")).to_contain_text("Applied to your checkout: draft.")
    assert (desk.repo / "draft").read_text() == "Mine.\nTheirs.\nLater.\n"
