"""Routing, search, proposals, profiles and other tools' offers, in the page."""

import json

from playwright.sync_api import expect

from protocol import requests as q
from tests.supervisor.agent.test_routing import HARD, routed
from tests.support.desk import put
from tests.support.model import runs, says
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send


def test_a_route_is_shown_and_one_click_pins_another_model(page, desk):
    open_conversation(page, routed(desk))
    send(page, HARD)
    expect(page.get_by_text("Routed to high (high): the prompt says")).to_be_visible()
    button(page, "Pin low").click()
    expect(button(page, "Model: low")).to_be_visible()
    send(page, HARD)
    button(page, "Route again").click()
    expect(button(page, "Model: routed")).to_be_visible()
    assert [request["model"] for request in desk.model.requests] == ["high", "low"]


def test_a_hit_opens_at_its_turn(page, desk):
    first = desk.open().turn(says("The <b>quince</b> is by the gate."))
    for _ in range(11):
        desk.turn(says("Nothing new.\n\n" * 5))
    open_conversation(page, desk)
    page.get_by_role("link", name="Search").click()
    page.wait_for_url("**/recall")
    page.get_by_label("State").select_option("completed")
    page.get_by_role("searchbox").fill("where is the quince?")
    button(page, "Search").click()
    hit = page.get_by_role("link", name="The <b>quince</b> is by the gate.")
    expect(hit).to_be_visible()
    assert violations(page) == []
    hit.click()
    expect(page.locator(f"#turn-{first.id}")).to_be_in_viewport()
    send(page, "/recall quince")
    expect(page.get_by_role("link", name=first.id)).to_be_visible()


def open_settings(page, desk):
    page.goto(desk.ask(q.GetStatus()).url)
    page.get_by_role("link", name="Settings").click()
    page.wait_for_url("**/setup")


def test_an_inherited_setting_and_a_profile_each_take_one_click(page, desk):
    put(desk.root / "user/.config/opencode/opencode.json", '{"permission": {"bash": {"git *": "allow"}}}')
    put(desk.home.profile("work") / "config.json", "{}")
    open_settings(page, desk.open())
    for name in ("Accept permission", "Use work"):
        with page.expect_event("load"):
            button(page, name).click()
    expect(button(page, "Use default")).to_be_visible()
    assert desk.ask(q.ListInherited())[0].state == "accepted"
    assert violations(page) == []


def test_settings_save_the_tiers_that_they_offer(page, desk):
    desk.model.listing = [{"id": "small"}, {"id": "large"}]
    open_settings(page, desk.open())
    page.get_by_role("radio", name="OpenAI http").check()
    expect(page.get_by_text("Choose among 2 models.")).to_be_visible()
    expect(page.get_by_label("Model", exact=True)).to_have_value("scripted")
    page.get_by_label("Model", exact=True).fill("large")
    page.get_by_label("low to small, medium to large").check()
    button(page, "Test and save").click()
    expect(page.get_by_role("alert").first).to_contain_text("unset AGENT_MODEL.")
    assert json.loads(desk.home.config_file.read_text())["modelSystem"]["coders"]["low"]["model"] == "small"


def test_a_proposal_shows_its_evidence_and_is_accepted_in_one_click(page, desk):
    for _ in range(3):
        desk.open().turn(runs("make"))
    open_settings(page, desk)
    page.get_by_role("link", name="Proposals").click()
    page.wait_for_url("**/proposals")
    page.get_by_text("Evidence").click()
    expect(page.get_by_role("link", name="exit code")).to_have_count(3)
    assert violations(page) == []
    button(page, "Accept").click()
    expect(button(page, "Revert")).to_be_visible()
    assert "`make` keeps failing" in desk.command("/remember")
