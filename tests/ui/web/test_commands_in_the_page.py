"""Each kind of result that a slash command can have, and a workflow, in the page."""

from playwright.sync_api import expect

from tests.support.model import hangs, runs, says, writes
from tests.support.projects import CHECKED, with_quick_tests
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send

TYPED_KEY = "sk-typed-0123456789abcdefghijklmnop"


def test_a_table_and_a_diff_are_drawn_as_a_commands_result(page, desk):
    desk.open().turn(writes("pear.txt", "<b>Conference</b>\n"), says("Picked."))
    open_conversation(page, desk)
    result = page.locator("#command-result")
    send(page, "/config")
    expect(result.get_by_role("row", name="approvalPolicy")).to_contain_text("never")
    send(page, "/diff")
    expect(result).to_contain_text("<b>Conference</b>")


def test_a_secret_that_a_command_asks_for_is_kept_only_in_auth_json(page, desk):
    open_conversation(page, desk.open())
    result = page.locator("#command-result")
    send(page, "/auth set openai")
    expect(result.locator("input[type=password]")).to_be_focused()
    assert violations(page) == []
    page.keyboard.type(f"{TYPED_KEY}\n")
    expect(result.get_by_role("row", name=desk.model.url)).to_contain_text("stored")
    assert TYPED_KEY not in page.content() + page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert desk.files_holding(TYPED_KEY) == ["auth.json"]


def test_a_shell_command_of_ones_own_runs_in_the_worktree(page, desk):
    open_conversation(page, desk.open())
    send(page, "!echo ripe > plum.txt")
    expect(page.get_by_text("plum.txt", exact=True).filter(visible=True).first).to_be_visible()
    assert (desk.work / "plum.txt").read_text() == "ripe\n"


def test_a_command_that_changed_only_ignored_files_can_be_undone(page, desk):
    open_conversation(page, desk.open({".gitignore": "cache\n"}))
    send(page, "!touch cache")
    button(page, "Undo").click()
    expect(button(page, "Redo")).to_be_visible()
    assert not (desk.work / "cache").exists()


def test_turns_that_the_model_no_longer_sees_are_marked_at_once(page, desk):
    desk.open()
    for _ in range(3):
        desk.turn(says("Picked."))
    open_conversation(page, desk)
    desk.command("/path fork idea")
    desk.turn(says("Pruned."))
    desk.command("/path switch main")
    expect(page.get_by_text("other path", exact=True)).to_have_count(1)
    desk.command("/new")
    expect(page.get_by_text("earlier conversation", exact=True)).to_have_count(3)
    assert violations(page) == []


def test_a_workflow_shows_its_round_outlives_the_page_and_can_be_stopped(page, desk):
    with_quick_tests(desk).open(CHECKED)
    desk.model.plays(runs("echo bad > f"), hangs("Trying"))
    open_conversation(page, desk)
    send(page, "/fix all")
    expect(page.get_by_text("/fix · Round 1 of 5")).to_be_visible()
    page.reload()
    expect(page.get_by_text("/fix · Round 1 of 5")).to_be_visible()
    expect(page.get_by_text("Trying")).to_be_visible()
    button(page, "Stop").click()
    expect(page.get_by_text("/fix · Round 1 of 5")).to_have_count(0)
    assert "Stopped by you" in desk.report("failed")
    assert violations(page) == []
