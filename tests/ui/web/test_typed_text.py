"""Nothing that is typed in the page is lost or taken for something else, and no notice outlives its truth."""

import threading

from playwright.sync_api import expect

from protocol import requests as q
from tests.support.model import says, uses, writes
from tests.ui.drivers import button, open_conversation, send, sign_in
from tests.ui.web.test_composer import PNG, prompt_of, transfer
from tests.ui.web.test_getting_around import palette

_PASTE_BOTH = """bytes => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", "A pear");
  clipboardData.items.add(new File([new Uint8Array(bytes)], "pear", { type: "image/png" }));
  document.activeElement.dispatchEvent(new ClipboardEvent("paste", { bubbles: true, clipboardData }));
}"""


def test_a_draft_is_shared_by_tabs_and_outlives_a_command_from_the_palette(page, desk):
    open_conversation(page, desk.open())
    other = page.context.new_page()
    other.goto(page.url)
    prompt_of(other).fill("Half a thought")
    expect(prompt_of(page)).to_have_value("Half a thought")
    page.bring_to_front()
    palette(page, "Rename")
    page.keyboard.press("Enter")
    page.keyboard.type("Pruning\n")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Pruning")
    expect(prompt_of(page)).to_have_value("Half a thought")


def test_text_that_only_looks_special_is_sent_as_it_was_typed(page, desk):
    open_conversation(page, desk.open({"observer.py": ""}))
    said = page.locator("[data-said]")
    prompt_of(page).fill("Use @observer")
    expect(page.get_by_role("option")).to_be_visible()
    page.keyboard.type("\nNext")
    expect(prompt_of(page)).to_have_value("Next")
    for count, text in enumerate(("/api returns 500", "!important: be brief"), 2):
        send(page, text)
        button(page, "Send it as a prompt").click()
        expect(said).to_have_count(count)
        expect(prompt_of(page)).to_have_value("")
    expect(said).to_have_text(["Use @observer", "/api returns 500", "!important: be brief"])


def test_a_paste_is_not_left_out_and_a_sent_image_is_shown(page, desk):
    open_conversation(page, desk.open())
    transfer(page, "paste", "pear " * 500)
    send(page, "/session title")
    button(page, "Run it with the pasted text").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("pear pear")
    prompt_of(page).focus()
    page.evaluate(_PASTE_BOTH, list(PNG))
    expect(page.get_by_role("img", name="pear")).to_be_visible()
    send(page, "Look.")
    expect(page.get_by_role("img", name="An image that was sent")).to_have_js_property("naturalWidth", 1)


def test_the_prompt_box_answers_a_question_that_waits(page, desk):
    open_conversation(page, desk.open())
    desk.model.plays(uses("question", question="Which **fruit**?"))
    send(page, "Plant.")
    expect(page.get_by_role("region", name="Question").locator("strong")).to_have_text("fruit")
    expect(button(page, "Answer")).to_be_enabled()
    send(page, "Quince")
    expect(page.get_by_text("Done.")).to_be_visible()
    assert "Quince" in desk.model.results()[0]
    assert len(desk.show().turns) == 1


def test_a_withdrawn_prompt_does_not_take_the_place_of_the_last_turn(page, desk):
    desk.open().hook("pre-commit", "exit 1")
    open_conversation(page, desk)
    ending = threading.Event()
    desk.model.plays(writes("pear"), says("Nearly", ending))
    send(page, "Plant.")
    expect(page.get_by_text("Nearly")).to_be_visible()
    send(page, "Water.")
    button(page, "Withdraw").click()
    expect(button(page, "Withdraw")).to_have_count(0)
    ending.set()
    button(page, "Retry the commit").click()
    expect(page.get_by_text("Tried 2 times")).to_be_visible()
    expect(button(page, "Retry the commit")).to_be_visible()


def test_undo_is_offered_for_a_turn_that_is_no_longer_on_the_page(page, desk):
    desk.open().turn(writes("pear"))
    for _ in range(10):
        desk.turn(says("Nothing."))
    open_conversation(page, desk)
    button(page, "Undo").click()
    expect(button(page, "Redo")).to_be_visible()
    assert not (desk.work / "pear").exists()


def test_a_failure_is_counted_and_forgotten_once_the_service_is_back(page, desk):
    open_conversation(page, desk.open())
    desk.stop()
    for said in ("does not answer", "(2 times)"):
        send(page, "Plant.")
        expect(page.get_by_role("alert")).to_contain_text(said)
    desk.start()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_search_finds_a_title_and_lands_on_the_words(page, desk):
    filler = "Nothing here.\n\n" * 80
    desk.open().turn(says(f"{filler}The medlar is ripe.\n\n{filler}"))
    desk.turn(writes("long.txt", filler))
    desk.ask(q.Rename(desk.id, "Autumn chores"))
    assert [hit.session for hit in desk.ask(q.Recall("autumn"))] == [desk.id]
    sign_in(page, desk)
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").fill("medlar")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="medlar").click()
    expect(page.locator(".file")).to_have_count(1)
    expect(page.get_by_text("The medlar is ripe.")).to_be_in_viewport()
