"""The list of sessions in the page, and the sections of the settings."""

import threading

from playwright.sync_api import expect

from protocol import requests as q
from supervisor.config.files import read_json
from tests.support.desk import eventually
from tests.support.model import says, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, sign_in
from tests.ui.web.test_getting_around import NOTIFICATIONS
from ui.web import inbox


def test_projects_of_one_name_are_told_apart():
    names = inbox.project_names(["/a/shop/api", "/a/blog/api", "/b/blog/api", "/a/web", "/api"])
    assert list(names.values()) == ["shop/api", "a/blog/api", "b/blog/api", "web", "/api"]


def test_sessions_are_filtered_renamed_pinned_archived_and_deleted(page, desk):
    desk.open().turn(writes("a", "1\n2\n"), prompt="Prune")
    desk.do(q.Fork)
    for prompt in ("Graft", "Water"):
        desk.open().turn(says("Done."), prompt=prompt)
    sign_in(page, desk)
    titles = page.locator("#sessions strong")
    expect(page.locator("li:has(+ .fork)")).to_contain_text("ready to merge +2 −0")
    page.get_by_label("Filter").fill("GRA")
    expect(titles).to_have_text(["Graft"])
    page.get_by_label("Select Graft").check()
    button(page, "Rename").click()
    page.keyboard.type("Grape <b>")
    assert violations(page) == []
    page.keyboard.press("Enter")
    page.get_by_label("Select Grape <b>").check()
    button(page, "Pin").click()
    expect(page.get_by_role("heading", name="Pinned")).to_be_visible()
    page.get_by_label("Filter").fill("")
    page.get_by_label("Select Water").check()
    button(page, "Archive").click()
    expect(titles).to_have_text(["Grape <b>", "Prune", "Prune (fork)"])

    page.get_by_label("Select Grape").check()
    button(page, "Select all").click()
    button(page, "Delete").click()
    button(page, "Delete 3 sessions").click()
    expect(page.get_by_role("alert")).to_contain_text('Kept "Prune')
    expect(page.get_by_role("alert")).to_contain_text("Deleted 1 session")
    expect(titles.filter(has_text="Grape")).to_have_count(0)
    page.get_by_role("button", name="Archived").click()
    expect(titles).to_have_text(["Water"])


def test_another_sessions_answer_is_announced_until_it_is_opened(page, desk):
    page.add_init_script(f"{NOTIFICATIONS}; localStorage.notify = 'yes'")
    open_conversation(page, desk.open())
    expect(page.locator("nav [aria-current]")).to_be_visible()
    desk.open().begin(prompt="Graft")
    expect(page.locator("nav .badge.unread")).to_be_visible()
    assert page.title().startswith("(1) ")
    assert page.evaluate("told") == ["has answered"]
    page.get_by_role("link", name="Graft").click()
    expect(page.locator(".turn")).to_contain_text("Done.")
    expect(page.locator("nav [aria-current]")).not_to_contain_text("unread")


def test_each_section_of_the_settings_is_saved_alone_and_shows_its_own_errors(page, desk):
    desk.configure(rules={"deny": ["network"]})
    sign_in(page, desk.open())
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_label("Never allow")).to_have_value("network")
    page.get_by_label("Always ask").fill(" shell:git clean \n\n")
    page.get_by_label("Choose the model for each prompt").check()
    button(page, "Save the routing").click()
    expect(page.locator("#routing-form").get_by_role("alert")).to_contain_text("Name a model")
    button(page, "Save the rules").click()
    expect(page.locator("#rules-form")).to_contain_text("Saved.")
    page.get_by_label("Name", exact=True).fill("notes")
    page.get_by_label("Command line or address").fill("serve 'my notes'")
    page.get_by_label("Always allow").fill("shell:unsaved")
    button(page, "Add the server").click()
    server = page.get_by_role("form", name="Server notes")
    server.get_by_label("Use it").uncheck()
    button(server, "Save").click()
    expect(server).to_contain_text("Saved.")
    expect(page.get_by_label("Always allow")).to_have_value("shell:unsaved")
    assert violations(page) == []
    saved = read_json(desk.home.config_file).values
    assert saved["rules"] == {"allow": [], "ask": ["shell:git clean"], "deny": ["network"]}
    assert saved["mcpServers"] == {"notes": {"command": "serve", "args": ["my notes"], "enabled": False}}
    assert "modelSystem" not in saved


def test_a_slow_trial_can_be_cancelled(page, desk):
    sign_in(page, desk.open())
    page.get_by_role("link", name="Settings").click()
    desk.model.trial = says(threading.Event())
    button(page, "Test and save").click()
    eventually(lambda: desk.model.side_requests)
    button(page, "Cancel").click()
    expect(page.locator("#setup")).to_contain_text("Cancelled.")
    assert "modelOverride" not in read_json(desk.home.config_file).values
