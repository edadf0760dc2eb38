"""The side panel: reviewing changes, reading files, the terminal and the preview."""

import base64
import re
import threading

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import eventually, put
from tests.support.model import edits, says, uses, writes
from tests.support.needs import need
from tests.support.servers import fetch, link, serves
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, side_panel
from tests.ui.web.test_composer import PNG

ROWS = "".join(f"row_{n} = {n}\n" for n in range(1, 61))


@pytest.fixture
def edited(desk):
    """One turn has changed lines 10 and 40 of a file, and added another file."""
    desk.open({"src/rows.py": ROWS}).turn(
        edits("src/rows.py", "row_10 = 10", "row_10 = 100"),
        edits("src/rows.py", "row_40 = 40", "row_40 = 400"),
        writes("NOTES.md", "# Pears\n\n<b>Ripe</b>\n"),
        says("See `rows.py:40`."),
    )
    return desk


def test_a_review_expands_splits_and_remembers_what_was_viewed(page, edited):
    open_conversation(page, edited)
    panel = side_panel(page, "Changes")
    expect(panel.get_by_role("list", name="Changed files").get_by_role("button")).to_have_text(
        ["NOTES.md+3 −0", "rows.py+2 −2"]
    )
    expect(panel.locator("mark")).to_have_text(["10", "100", "40", "400"])
    for name in ("Show 6 more lines", "Show 23 more lines", "Show more lines"):
        button(panel, name).click()
    numbers = panel.locator('[data-path="src/rows.py"] tr:not(.removed) button')
    expect(numbers).to_have_text([str(n) for n in range(1, 61)])
    assert violations(page) == []

    button(panel, "Split").click()
    expect(panel.locator(".split tr", has_text="= 400")).to_have_text("40−row_40 = 4040+row_40 = 400")
    panel.get_by_label("Viewed").first.check()
    page.get_by_role("separator").press("ArrowLeft")
    page.reload()
    expect(panel.locator(".file.viewed:not([open])")).to_have_attribute("data-path", "NOTES.md")
    expect(page.get_by_role("separator")).to_have_attribute("aria-valuenow", "50")
    assert violations(page) == []

    edited.turn(edits("NOTES.md", "Pears", "Plums"))
    expect(panel.get_by_text("Plums")).to_be_visible()
    panel.get_by_label("Changes of").select_option(f"{edited.id}-2")
    expect(panel.locator(".file > summary code")).to_have_text(["NOTES.md"])


def test_a_hunk_and_a_file_are_reverted_and_undone_and_the_rest_is_merged(page, edited):
    open_conversation(page, edited)
    panel = side_panel(page, "Changes")
    button(panel, "Revert this hunk").nth(1).click()
    expect(panel.locator("mark")).to_have_text(["10", "100"])
    button(panel, "Revert the file").first.click()
    expect(panel.locator(".file > summary code")).to_have_text(["src/rows.py"])
    button(page, "Undo").click()
    expect(panel.locator(".file > summary code")).to_have_text(["NOTES.md", "src/rows.py"])
    panel.get_by_text("Merge into trunk…").click()
    button(panel, "Merge into trunk").click()
    expect(panel.get_by_text("no commits that trunk lacks")).to_be_visible()
    assert (edited.repo / "src/rows.py").read_text() == ROWS.replace("= 10\n", "= 100\n")
    assert (edited.repo / "NOTES.md").exists()


def test_comments_from_two_tabs_add_up_and_survive_a_reload(page, edited):
    open_conversation(page, edited)
    side_panel(page, "Changes")
    other = page.context.new_page()
    other.goto(page.url)
    for tab, line in ((page, 9), (other, 39)):
        button(tab.get_by_role("tabpanel"), f"Comment on line {line}").click()
        tab.keyboard.type(f"About {line}\n")
    comments = ["For the next prompt: About 9", "For the next prompt: About 39"]
    expect(page.locator("#side .commented")).to_have_text(comments)
    other.reload()
    expect(other.locator("#side .commented")).to_have_text(comments)
    button(other, "Send").click()
    expect(page.locator(".commented, .chip")).to_have_count(0)


def test_a_half_typed_comment_stays_while_newer_changes_arrive(page, edited):
    open_conversation(page, edited)
    panel = side_panel(page, "Changes")
    button(panel, "Comment on line 9").click()
    page.keyboard.type("Half")
    edited.turn(writes("later.txt"))
    expect(panel.locator("summary").get_by_text("later.txt")).to_be_visible()
    expect(panel.get_by_role("textbox")).to_be_focused()
    page.keyboard.type(" a thought\n")
    expect(panel.locator(".commented")).to_have_text("For the next prompt: Half a thought")


def test_an_image_is_shown_before_and_after(page, desk):
    desk.open().shell(f"echo {base64.b64encode(PNG).decode()} | base64 -d > logo.png")
    open_conversation(page, desk)
    panel = side_panel(page, "Changes")
    expect(panel.get_by_role("figure").first).to_contain_text("No image")
    expect(panel.get_by_role("img", name="After")).to_have_js_property("naturalWidth", 1)


def test_files_open_from_the_tree_and_from_an_answer_as_they_were_before_a_running_turn(page, edited):
    open_conversation(page, edited)
    page.get_by_role("link", name="rows.py:40").click()
    panel = page.get_by_role("tabpanel", name="Files")
    expect(panel.locator("tr.found")).to_have_text("40row_40 = 400")
    expect(panel.locator("tr.found")).to_be_in_viewport()
    button(panel, "NOTES.md").click()
    expect(panel.get_by_role("heading", name="Pears")).to_be_visible()
    expect(panel.get_by_text("<b>Ripe</b>")).to_be_visible()
    assert violations(page) == []

    ending = threading.Event()
    edited.begin(writes("NOTES.md", "# Plums\n"), says("Wait", ending))
    edited.await_text("Wait")
    button(panel, "NOTES.md").click()
    expect(panel).to_contain_text("As it was before")
    expect(panel.get_by_role("heading", name="Pears")).to_be_visible()
    ending.set()
    expect(panel.get_by_role("heading", name="Plums")).to_be_visible()


def test_a_tool_row_opens_its_file_at_the_line(page, desk):
    desk.open({"rows.py": ROWS}).turn(uses("file_read", path="rows.py", offset=55))
    open_conversation(page, desk)
    page.locator(".action > summary").click()
    button(page, "Open in Files").click()
    expect(page.locator("tr.found")).to_have_text("55row_55 = 55")


@pytest.fixture
def serving(desk):
    need(desk.ask(q.GetStatus()).sandbox.level == "full", "a machine that gives the full sandbox")
    desk.open().turn(serves())
    link(desk)
    return desk


def test_the_terminal_is_in_the_worktree_reaches_the_server_and_outlives_a_reload(page, serving):
    put(serving.work / "fetch.sh", fetch())
    put(serving.work / ".venv/pyvenv.cfg", "")
    put(serving.work / ".venv/bin/bash", "#!/bin/sh\necho planted\n", 0o755)
    open_conversation(page, serving)
    panel = side_panel(page, "Terminal")
    screen = panel.frame_locator("iframe").locator(".xterm-rows")
    expect(screen).to_contain_text(re.compile("[$#] "))
    page.keyboard.type("sh fetch.sh > fetched; echo $((6 * 7))\n")
    expect(screen.get_by_text("42", exact=True)).to_be_visible()
    assert "Apples." in (serving.work / "fetched").read_text(), screen.inner_text()
    page.reload()
    screen.get_by_text("42", exact=True).click()
    page.keyboard.type("exit\n")
    expect(button(panel, "Start a shell")).to_be_visible()


def test_the_preview_is_loaded_on_request_and_cannot_touch_the_page(page, serving):
    open_conversation(page, serving)
    panel = side_panel(page, "Preview")
    expect(panel.get_by_role("log")).to_contain_text("Serving on 5173")
    assert violations(page) == []
    assert len(page.frames) == 1
    page.evaluate("document.cookie = 'other_server=quince'")
    button(panel, "Show port 5173").click()
    own = link(serving).replace("127.0.0.1", f"{serving.id}.localhost")
    frame = eventually(lambda: page.wait_for_timeout(0) or page.frame(url=own))
    assert frame.evaluate("[document.body.innerText.trim(), document.cookie]") == ["Apples.", ""]
    reading = "() => { try { return parent.localStorage.pageKey } catch (error) { return error.name } }"
    assert frame.evaluate(reading) == "SecurityError"


def test_a_conversation_loads_under_100_kb_of_script_and_style(page, desk):
    open_conversation(page, desk.open())
    files = page.evaluate("performance.getEntriesByType('resource').map(r => [r.name, r.decodedBodySize])")
    assert 50_000 < sum(size for name, size in dict(files).items() if "/static" in name) < 100_000
