"""Every client can edit and resend, retry and fork, and can answer a subagent."""

import re

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.crowd import by_prompt
from tests.support.model import says, uses, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send


@pytest.fixture
def felled(desk):
    desk.open().turn(writes("quince"), prompt="Plant a quince.")
    desk.turn(writes("stump"), prompt="Fell the medlar.")
    desk.model.plays(writes("twigs"))
    return desk


def files(desk):
    return sorted(path.name for path in desk.work.glob("[a-z]*"))


def test_the_page_edits_and_resends_and_takes_a_rewind_back(page, felled):
    open_conversation(page, felled)
    button(page, "Edit and resend").last.click()
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Fell the medlar.")
    assert (files(felled), violations(page)) == (["quince"], [])
    button(page, "Take the rewind back").click()
    expect(page.locator(".rewound")).to_have_count(0)
    assert files(felled) == ["quince", "stump"]


def test_the_page_retries_and_forks(page, felled):
    open_conversation(page, felled)
    button(page, "Retry").last.click()
    expect(page.get_by_role("region", name="Commit").last).to_contain_text("twigs")
    assert files(felled) == ["quince", "twigs"]
    button(page, "Fork").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("(fork)")
    expect(page.locator(".turn")).to_have_count(1)


def test_the_page_compares_models_and_keeps_one(page, felled):
    open_conversation(page, felled)
    send(page, "/try scripted understudy -- Prune it.")
    expect(button(page, "Compare")).to_be_visible()
    for name in felled.show().variants:
        felled.ask(q.Wait(name))
    button(page, "Compare").click()
    second = page.get_by_role("region", name="understudy")
    expect(second).to_contain_text("twigs")
    assert violations(page) == []
    button(second, "Keep this one").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("understudy: Prune it.")


@pytest.fixture
def delegating(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    task = uses("task", task="See to apples.", edits=True)
    by_prompt(desk, {"orchard": [task, says("Seen to.")], "apples": [writes("apple")]})
    return desk.open()


def test_the_page_answers_a_subagent_and_opens_it(page, delegating):
    open_conversation(page, delegating)
    send(page, "Tend the orchard.")
    expect(page.get_by_role("region", name="Approval")).to_contain_text("From the subagent")
    button(page, "Allow").click()
    expect(page.get_by_role("region", name="Commit")).to_contain_text("apple")
    page.get_by_role("link", name="Open the subagent").click()
    expect(page.locator("#turns")).to_contain_text("Done with apples.")
    expect(page.get_by_role("link", name="Open the parent")).to_have_attribute(
        "href", re.compile(delegating.id)
    )


def test_the_terminal_gets_the_prompt_back_to_edit(felled, terminal):
    tty = terminal("attach", felled.id).is_in_state("idle")
    tty.enters("/rewind")
    tty.sees("Went back to before")
    tty.enters(" Gently.")
    felled.model.await_requests(5)
    assert felled.wait("completed").prompt == "Fell the medlar. Gently."


def test_the_terminal_answers_a_subagent(delegating, terminal):
    tty = terminal("attach", delegating.id).is_in_state("idle")
    tty.enters("Tend the orchard.")
    tty.sees("From the subagent")
    delegating.allow("completed")
    tty.sees("Seen to.")


def test_an_editor_answers_a_subagent(delegating, editor):
    zed = editor()
    zed.new_session()
    zed.begin("Tend the orchard.")
    zed.chooses("Allow")
    assert zed.stop_reason() == "end_turn"
    assert "Seen to." in zed.text


def test_a_phone_answers_a_subagent_and_gets_a_prompt_back(delegating):
    def ask(request):
        return delegating.ask(request, "telegram")

    ask(q.Send("Tend the orchard.", "key", session=delegating.id))
    ask(q.AnswerApproval(True, ask(q.Wait(delegating.id)).pending.id, session=delegating.id))
    delegating.wait("completed")
    assert ask(q.RunCommand("/rewind", session=delegating.id)).draft == "Tend the orchard."
