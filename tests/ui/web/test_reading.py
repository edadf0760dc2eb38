"""Reading a conversation and reviewing its changes, in the page."""

import threading

from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import delta, edits, fails, runs, says, uses, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send


def test_a_comment_on_the_sessions_diff_goes_into_the_next_prompt(page, desk):
    desk.open({"a.py": "def pick():\n    return 1\n"}).turn(edits("a.py", "1", "2"))
    desk.turn(writes("long.txt", "".join(f"line {n}\n" for n in range(1, 251))))
    desk.commit_files({"theirs.txt": "Not this session's.\n"})
    desk.do(q.UpdateFromSource)
    open_conversation(page, desk)
    button(page, "Changes").click()
    panel = page.get_by_role("tabpanel", name="Changes")
    expect(panel.locator("tr.added")).to_have_count(251)
    expect(panel.locator(".file code")).to_have_text(["a.py", "long.txt"])
    expect(panel.locator("tr.added .k")).to_have_text("return")

    button(panel, "Comment on line 1").first.focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Why two?")
    panel.locator("summary").get_by_text("long.txt").click()
    assert violations(page) == []
    button(page, "Add to the prompt").click()
    page.keyboard.press("Escape")
    send(page, "Explain.")
    desk.model.await_requests(5)
    assert desk.model.latest().endswith("Explain.\n\na.py:2\n>     return 2\nWhy two?")


CODE = 'if a < b:\n    print("pear")  # Ripe.\n'


def open_a_varied_turn(page, desk):
    """It has a retry, a plan, a command whose step is opened, an edit, reasoning, a link and code."""
    desk.open().model.first(fails(503, "Busy."))
    plan = [{"step": "Look", "status": "done"}, {"step": "Pick"}]
    answer = says(delta(reasoning_content="Hmm."), f"See https://example.invalid/a\n```python\n{CODE}```")
    desk.turn(
        uses("update_plan", steps=plan),
        runs("echo $((6 * 7))"),
        edits("README.md", "Apples", "Pears"),
        answer,
    )
    open_conversation(page, desk)
    page.get_by_text("echo $((6 * 7))").click()


def test_each_kind_of_step_is_drawn_in_its_own_way(page, desk):
    open_a_varied_turn(page, desk)
    expect(page.get_by_role("list", name="Plan").get_by_role("listitem")).to_have_text(
        ["Look: done", "Pick: pending"]
    )
    expect(page.get_by_role("link", name="example.invalid")).to_have_attribute("target", "_blank")
    expect(page.get_by_text("Hmm.")).to_be_hidden()
    expect(page.locator(".action .counts").last).to_have_text("+1 −1")
    expect(page.locator(".output")).to_have_text("42")


def test_code_and_the_worktrees_path_can_be_taken_to_an_editor(page, desk):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_a_varied_turn(page, desk)
    button(page, "Copy the code").click()
    expect(page.locator(".copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == CODE
    page.get_by_text("Details", exact=True).click()
    button(page, "Copy the worktree's path").click()
    expect(page.locator("#details .copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == str(desk.work)
    expect(page.get_by_role("link", name="VS Code")).to_have_attribute("href", f"vscode://file{desk.work}")
    assert violations(page) == []


def test_the_timeline_lists_a_retry_and_times_the_commit(page, desk):
    open_a_varied_turn(page, desk)
    button(page, "Timeline").click()
    outcomes = page.get_by_role("dialog").locator("tbody td:nth-child(2)")
    expect(outcomes).to_contain_text(["failed", "complete, a retry", "succeeded"])
    expect(page.get_by_role("row", name="Commit succeeded")).to_contain_text(" s")
    assert violations(page) == []


WAITING_COMMAND = "echo begun | tr a-z A-Z; until [ -e go ]; do sleep .02; done"


def test_a_running_commands_output_is_live_whether_its_step_is_folded_or_open(page, desk):
    open_conversation(page, desk.open())
    desk.model.plays(runs(WAITING_COMMAND))
    send(page, "Grow.")
    expect(page.locator(".tail")).to_have_text("BEGUN")
    page.get_by_text("echo begun").click()
    expect(page.locator(".tail")).to_be_hidden()
    expect(page.locator(".output")).to_have_text("BEGUN")
    put(desk.work / "go", "")


def test_scrolling_follows_new_text_only_at_the_end(page, desk):
    more, rest = threading.Event(), threading.Event()
    open_conversation(page, desk.open())
    paragraphs = "Leaf.\n\n" * 60
    desk.model.plays(
        runs(WAITING_COMMAND),
        says(paragraphs, "One.\n\n", more, paragraphs, "Two.\n\n", rest, paragraphs, "Three."),
    )
    send(page, "Grow.")
    page.locator(".tail", has_text="BEGUN").wait_for()
    page.get_by_text("echo begun").click()
    page.locator(".output", has_text="BEGUN").wait_for()
    page.keyboard.press("Control+j")
    put(desk.work / "go", "")
    expect(page.get_by_text("One.")).to_be_in_viewport()

    page.get_by_role("main").hover()
    page.mouse.wheel(0, -100_000)
    expect(page.locator(".output")).to_be_in_viewport()
    more.set()
    expect(page.get_by_text("Two.")).to_be_attached()
    expect(page.locator(".output")).to_be_in_viewport()
    button(page, "↓ Latest").click()
    rest.set()
    expect(page.get_by_role("region", name="Commit")).to_be_in_viewport()
    expect(page.get_by_text("Leaf.")).to_have_count(180)


def test_a_long_session_opens_on_its_latest_turns_and_shows_earlier_ones_in_order(page, desk):
    desk.open()
    for number in range(12):
        desk.turn(prompt=f"Prompt {number}")
    open_conversation(page, desk)
    expect(page.locator(".prompt")).to_have_text([f"Prompt {n}" for n in range(2, 12)])
    button(page, "Show earlier turns (2)").click()
    expect(page.locator(".prompt")).to_have_text([f"Prompt {n}" for n in range(12)])
    expect(page.locator(".prompt").nth(2)).to_be_in_viewport()
