"""A click or a key that was meant for something else decides nothing in the page."""

import pytest
from playwright.sync_api import expect

from protocol import requests as q
from tests.support.model import delta, runs, uses, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send

LONG_TEXT = "".join(f"Line {number}\n" for number in range(300))
# Clicks in the first frame that draws the button, sooner than anyone could read its card.
CLICK_ON_SIGHT = """(label) => { window.clicked = new Promise(function look(resolve) {
  const found = [...document.querySelectorAll("button")].find((button) => button.textContent === label);
  if (found) resolve(found.click());
  else requestAnimationFrame(() => look(resolve));
}); }"""


@pytest.fixture
def decisions(page):
    """The requests that the page has begun to send, apart from those that only read or prompt."""
    page.add_init_script("""
        window.sent = [];
        const realFetch = fetch;
        window.fetch = (address, options) => (sent.push(String(address)), realFetch(address, options));
    """)
    harmless = ("send", "sessions", "show", "complete", "warm-up")

    def so_far():
        names = [path.removeprefix("/api/") for path in page.evaluate("sent") if path.startswith("/api/")]
        return [name for name in names if name not in harmless]

    return so_far


def ask_for(page, desk, *calls):
    desk.env["APPROVAL_POLICY"] = "always"
    open_conversation(page, desk.open())
    desk.model.plays(*calls)
    send(page, "Pick.")


def second_click(page, label):
    """The second half of a double click, however late it comes."""
    expect(button(page, label)).to_be_enabled()
    button(page, label).hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def search_the_palette(page, text):
    page.keyboard.press("Control+k")
    page.keyboard.type(text)
    expect(page.locator("#palette [role=status]")).to_be_empty()


def test_a_double_click_on_allow_leaves_the_next_call_waiting(page, desk, decisions):
    ask_for(page, desk, runs("touch pear"), runs("rm README.md"))
    button(page, "Allow").click()
    expect(page.get_by_role("region", name="Approval")).to_contain_text("rm README.md")
    second_click(page, "Allow")
    assert decisions() == ["answer-approval"]


def test_a_double_click_on_undo_does_not_redo(page, desk, decisions):
    desk.open().turn(writes("pear"))
    open_conversation(page, desk)
    button(page, "Undo").click()
    second_click(page, "Redo")
    assert decisions() == ["undo"]


@pytest.mark.parametrize(
    ("call", "label"),
    [(runs("rm README.md"), "Allow"), (uses("question", question="Fell it?", options=["Fell"]), "Fell")],
    ids=["approval", "question"],
)
def test_a_button_that_has_only_just_appeared_takes_no_click(page, desk, decisions, call, label):
    desk.env["APPROVAL_POLICY"] = "always"
    open_conversation(page, desk.open())
    desk.model.plays(call)
    page.evaluate(CLICK_ON_SIGHT, label)
    send(page, "Pick.")
    page.evaluate("clicked")
    expect(button(page, label)).to_be_enabled()
    assert decisions() == []


@pytest.mark.parametrize(
    ("call", "start"),
    [(writes("pear.txt", LONG_TEXT), "pear.txt"), (runs(f"cat <<END\n{LONG_TEXT}END"), "Run this command?")],
    ids=["write", "command"],
)
@pytest.mark.parametrize("size", [(1280, 720), (360, 640)], ids=["desktop", "phone"])
def test_a_long_call_is_on_screen_with_its_button(page, desk, call, start, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    ask_for(page, desk, call)
    card = page.get_by_role("region", name="Approval")
    expect(button(page, "Allow")).to_be_in_viewport(ratio=0.99)
    expect(card.get_by_text(start).first).to_be_in_viewport(ratio=0.99)
    assert violations(page) == []


def test_queued_prompts_do_not_push_an_approval_out_of_view(page, desk):
    ask_for(page, desk, runs("rm README.md"))
    for number in range(5):
        # Send does nothing until the prompt before has been taken.
        expect(page.get_by_role("textbox", name="Prompt")).to_have_value("")
        send(page, f"Later {number}.")
    expect(button(page, "Withdraw")).to_have_count(5)
    expect(page.get_by_role("region", name="Approval")).to_be_in_viewport(ratio=0.99)


def test_a_key_on_an_allow_that_is_scrolled_away_only_brings_it_back(page, desk, decisions):
    call = runs("rm README.md")
    call.events.insert(0, delta(content="Hmm.\n\n" * 80))
    ask_for(page, desk, call)
    expect(button(page, "Allow")).to_be_enabled()
    button(page, "Allow").focus()
    page.evaluate("scroller.scrollTop = 0")
    page.keyboard.press("Space")
    expect(page.get_by_role("region", name="Approval")).to_be_in_viewport(ratio=0.99)
    assert decisions() == []


def test_a_button_at_the_end_of_a_card_that_overflows_can_be_pressed(page, desk):
    page.set_viewport_size({"width": 800, "height": 450})
    desk.open().hook("pre-commit", "exit 1")
    desk.turn(writes("pear"), state="completed_uncommitted")
    open_conversation(page, desk)
    page.get_by_text("Commit outside the sandbox").click()
    with page.expect_response("**/api/commit"):
        button(page, "Commit unconfined").click()


def test_going_to_a_question_puts_the_focus_on_no_answer(page, desk, decisions):
    ask_for(page, desk, uses("question", question="Which tree?", options=["Oak"]))
    expect(button(page, "Oak")).to_be_enabled()
    page.keyboard.press("Control+j")
    page.keyboard.type("the elm")
    expect(page.get_by_label("Your answer")).to_have_value("the elm")
    assert decisions() == []


def test_tab_in_the_palette_only_moves(page, desk, decisions):
    open_conversation(page, desk.open())
    search_the_palette(page, "theme")
    page.keyboard.press("Tab")
    expect(page.get_by_role("option", selected=True)).to_contain_text("Dark theme")
    assert decisions() == []


def test_a_word_of_an_actions_description_does_not_find_it(page, desk):
    open_conversation(page, desk.open())
    search_the_palette(page, "save")
    expect(page.get_by_role("option").filter(has_text="close the session")).to_have_text([])


@pytest.mark.parametrize("label", ["Update", "Abandon", "Clean up"])
def test_enter_twice_in_the_palette_does_nothing_to_the_branch(page, desk, decisions, label):
    open_conversation(page, desk.open())
    search_the_palette(page, label)
    page.keyboard.press("Enter")
    expect(
        page.get_by_role("alertdialog", name=f"{label}?").get_by_role("button", name=label)
    ).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alertdialog")).to_be_hidden()
    assert decisions() == []


def test_a_merge_from_the_palette_runs_once_it_is_confirmed(page, desk, decisions):
    desk.open().turn(writes("pear"))
    open_conversation(page, desk)
    search_the_palette(page, "Merge")
    page.keyboard.press("Enter")
    expect(button(page, "Merge into trunk")).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert decisions() == []

    search_the_palette(page, "Merge")
    page.keyboard.press("Enter")
    expect(button(page, "Merge into trunk")).to_be_enabled()
    assert violations(page) == []
    button(page, "Merge into trunk").press("Enter")
    expect(page.get_by_text("Merged into")).to_be_visible()
    assert (desk.repo / "pear").exists()


def test_a_held_enter_opens_a_picker_and_picks_nothing(page, desk, decisions):
    open_conversation(page, desk.open())
    button(page, "full auto").focus()
    page.keyboard.down("Enter")
    expect(page.get_by_role("option").first).to_be_visible()
    page.keyboard.down("Enter")
    assert decisions() == []
    assert desk.ask(q.GetSettings(desk.id)).approval_policy == "never"
