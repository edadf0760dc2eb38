"""Finding a project, a session or an action in the page, and being told when one waits."""

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import KEY, put
from tests.support.model import runs, says, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send, sign_in
from tests.worker.provider.test_subscription import issuer  # noqa: F401

NOTIFICATIONS = """
document.hasFocus = () => false;
window.told = [];
window.Notification = class {
  static requestPermission = async () => "granted";
  constructor(title, { body }) { told.push(body); }
};
"""


def palette(page, text):
    page.keyboard.press("Control+k")
    page.keyboard.type(text)
    expect(page.get_by_role("option", selected=True)).to_contain_text(text)


def test_the_list_puts_what_waits_first_and_the_palette_goes_there(page, desk):
    desk.env["APPROVAL_POLICY"] = "always"
    waiting = desk.open().turn(runs("rm README.md"), prompt="Prune", state="awaiting_approval")
    desk.open().turn(says("Done."), prompt="Graft")
    sign_in(page, desk)
    rows = ["Prune orchard · just now waits for you", "Graft orchard · just now idle"]
    expect(page.get_by_role("listitem")).to_have_text(rows)
    expect(page).to_have_title("● 1 needs you · TinyHarness")
    assert violations(page) == []

    page.get_by_role("link", name="Graft").click()
    expect(page.get_by_role("navigation").get_by_role("listitem")).to_have_text(rows)
    palette(page, "Dark theme")
    assert violations(page) == []
    page.keyboard.press("Enter")
    palette(page, "Prune")
    page.keyboard.press("Enter")
    expect(page.locator(f"#turn-{waiting.id}")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_path_completes_and_a_recent_project_starts_an_empty_conversation(page, desk):
    desk.open()
    sign_in(page, desk)
    page.get_by_role("link", name="New session", exact=True).click()
    expect(button(page, "Browse…")).to_be_hidden()
    page.get_by_label("Repository").fill(f"{desk.root}/OR")
    expect(page.get_by_role("option")).to_have_text([f"{desk.repo}/Git"])
    assert violations(page) == []
    page.keyboard.press("Tab")
    expect(page.get_by_label("Repository")).to_have_value(f"{desk.repo}/")

    page.get_by_role("button", name="orchard").click()
    expect(page.get_by_role("heading", name="What should change in orchard?")).to_be_visible()
    expect(page.get_by_role("textbox", name="Prompt")).to_be_focused()
    page.get_by_text("Details", exact=True).click()
    expect(page.get_by_text(desk.ask(q.ListSessions())[0].branch)).to_be_visible()


def test_what_the_desktops_picker_chooses_is_validated(page, desk):
    desk.commit_files({"README.md": "Apples.\n"})
    choice = put(desk.root / "choice", f"{desk.root}\n")
    put(desk.root / "desktop/zenity", f"#!/bin/sh\ncat '{choice}'\n", 0o755)
    desk.env |= {"DISPLAY": "none", "PATH": f"{desk.root}/desktop:{desk.env['PATH']}"}
    sign_in(page, desk)
    page.get_by_role("link", name="New session").click()
    button(page, "Browse…").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a Git checkout")
    assert desk.ask(q.ListSessions()) == []
    put(choice, f"{desk.repo}\n")
    button(page, "Browse…").click()
    expect(page.get_by_role("heading", name="What should change in orchard?")).to_be_visible()


def ask_for_a_wide_file_on_a_narrow_page(page, desk):
    desk.env["APPROVAL_POLICY"] = "always"
    page.add_init_script(NOTIFICATIONS)
    page.set_viewport_size({"width": 360, "height": 700})
    open_conversation(page, desk.open())
    palette(page, "Turn notifications on")
    page.keyboard.press("Enter")
    desk.model.plays(writes("wide.py", f"x = '{'w' * 300}'\n"), says("As you wish."))
    send(page, "Write.")
    page.get_by_role("region", name="Approval").wait_for()


def deny_by_keyboard(page, note):
    page.keyboard.press("Control+j")
    page.keyboard.type(note)
    page.keyboard.press("Enter")


def test_an_approval_fits_a_narrow_page_and_is_answered_by_keyboard(page, desk):
    ask_for_a_wide_file_on_a_narrow_page(page, desk)
    assert violations(page) == []
    assert page.evaluate("[document.body, scroller].every((element) => element.scrollWidth <= innerWidth)")
    deny_by_keyboard(page, "Too wide.")
    expect(page.locator(".decided")).to_contain_text("denied")
    expect(page.get_by_text("Your note: Too wide.")).to_be_visible()
    expect(page.get_by_role("textbox", name="Prompt")).to_be_focused()


def test_a_page_in_the_background_says_when_it_waits_and_when_it_is_done(page, desk):
    ask_for_a_wide_file_on_a_narrow_page(page, desk)
    expect(page).to_have_title("● Write. · TinyHarness")
    deny_by_keyboard(page, "Too wide.")
    expect(page).to_have_title("✓ Write. · TinyHarness")
    assert page.evaluate("told") == ["Waiting for you to allow or deny file_write.", "As you wish."]


def test_more_tabs_than_a_browser_has_connections_all_stay_live(page, desk):
    open_conversation(page, desk.open())
    # Further streams from one page count against the same limit, and cost less than tabs.
    opened = page.evaluate(
        """(address) => Promise.all([...Array(7)].map(() =>
             new Promise((resolve) => {
               new WebSocket(address, ["tinyharness", localStorage.pageKey]).onmessage = () => resolve(true);
             })))""",
        page.url.replace("http:", "ws:").replace("/sessions/", "/parts/sessions/") + "/events",
    )
    send(page, "Hello.")
    expect(page.get_by_text("Done.")).to_be_visible()
    assert opened == [True] * 7


@pytest.mark.usefixtures("issuer")
def test_settings_sign_in_and_forget_keys_without_ever_showing_one(page, desk):
    desk.env |= {"GROQ_API_KEY": KEY, "GROQ_BASE_URL": f"{desk.dead_url}/groq"}
    sign_in(page, desk)
    page.get_by_role("link", name="Settings").click()
    button(page, "Sign in to a ChatGPT subscription").click()
    expect(page.get_by_text("Signed in", exact=True)).to_be_visible()
    expect(page.locator("button[aria-busy]")).to_have_count(0)
    assert violations(page) == []
    assert KEY not in page.content()
    for left in (1, 0):
        with page.expect_navigation():
            page.get_by_role("button", name="Forget").first.click()
        expect(page.get_by_role("button", name="Forget")).to_have_count(left)
    assert desk.files_holding("refresh-token") == []
