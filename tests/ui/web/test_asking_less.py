"""One card for a reply's edits, answers that last, and Settings that saves only what was changed."""

from playwright.sync_api import expect

from protocol import requests as q
from supervisor.config.files import read_json
from tests.support.model import call, runs, says
from tests.ui.accessibility import violations
from tests.ui.drivers import button

EDITS = says(
    call("file_edit", 0, path="README.md", edits=[{"old_text": "Apples", "new_text": "Pears"}]),
    call("file_write", 1, path="new.txt", content="Plums.\n"),
)


def ask(page, desk, *answers):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().model.plays(*answers)
    desk.command("/approvals always")
    desk.ask(q.Send("Tend the orchard.", "key", session=desk.id), "browser")
    page.goto(desk.ask(q.GetStatus()).url)
    page.get_by_role("link", name="orchard").first.click()
    return page.get_by_role("region", name="Approval")


def test_one_click_allows_all_the_edits_that_the_card_shows(page, desk):
    card = ask(page, desk, EDITS)
    for text in ("Make these 2 edits?", "Pears.", "Plums."):
        expect(card).to_contain_text(text)
    assert violations(page) == []
    button(page, "Allow").click()
    expect(button(page, "Undo")).to_be_visible()
    assert desk.committed() == ["README.md", "new.txt"]


def test_a_card_can_stop_the_asking_for_the_project(page, desk):
    expect(ask(page, desk, runs("touch a"), EDITS)).to_contain_text("stay confined and can be undone")
    button(page, "Full auto").click()
    expect(button(page, "Undo")).to_be_visible()
    expect(button(page, "full auto")).to_be_visible()


def test_settings_saves_the_level_alone_and_keeps_the_address_from_the_environment(page, desk):
    page.goto(desk.open().ask(q.GetStatus()).url)
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_role("radio", name="OpenAI http")).to_be_checked()
    expect(page.get_by_text("can write nowhere else")).to_be_visible()
    page.get_by_role("radio", name="Auto-accept edits").check()
    button(page, "Save the level").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert read_json(desk.home.config_file).values == {"approvalPolicy": "commands-only"}
    page.get_by_role("radio", name="OpenRouter").check()
    expect(page.get_by_label("Base URL")).to_have_value(desk.dead_url)
