"""Writing a prompt in the page."""

import base64
import threading

from playwright.sync_api import expect

from tests.support.model import says
from tests.ui.accessibility import violations
from tests.ui.drivers import button, open_conversation, send

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
_TRANSFER = """([kind, text, bytes, type]) => {
  const data = new DataTransfer();
  if (text) data.setData("text/plain", text);
  else data.items.add(new File([new Uint8Array(bytes)], "pear", { type }));
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  const event = kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options);
  document.activeElement.dispatchEvent(event);
}"""


def transfer(page, kind, text="", media="image/png"):
    page.evaluate(_TRANSFER, [kind, text, list(PNG), media])


def prompt_of(page):
    return page.get_by_role("textbox", name="Prompt", exact=True)


def test_only_an_image_can_be_attached_and_it_can_be_removed(page, desk):
    open_conversation(page, desk.open())
    transfer(page, "drop", media="application/pdf")
    expect(page.get_by_role("alert")).to_contain_text("pear is not a PNG")
    for count, kind in enumerate(("paste", "drop"), 1):
        transfer(page, kind)
        expect(page.get_by_role("img", name="pear")).to_have_count(count)
    button(page, "Remove pear").first.click()
    expect(page.get_by_role("img", name="pear")).to_have_count(1)


def test_a_draft_with_an_image_and_a_long_paste_reaches_the_model_after_a_reload(page, desk):
    log = "\n".join(f"line {n}" for n in range(40))
    open_conversation(page, desk.open())
    page.keyboard.type("Look")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("here.")
    transfer(page, "paste", log)
    for index, kind in enumerate(("paste", "drop")):
        transfer(page, kind)
        page.get_by_role("img", name="pear").nth(index).wait_for()
    button(page, "Remove pear").first.click()
    expect(page.locator("#attachments[aria-busy]")).to_have_count(0)

    page.reload()
    page.get_by_text("Pasted text, 40 lines").first.click()
    page.get_by_role("textbox", name="Pasted text").fill(f"{log}\nedited")
    assert violations(page) == []
    button(page, "Send").click()
    expect(page.get_by_text("Done.")).to_be_visible()

    text, image = desk.model.requests[0]["messages"][-1]["content"]
    assert text["text"] == f"Look\nhere.\n\n{log}\nedited"
    assert image["image_url"]["url"].endswith(base64.b64encode(PNG).decode())
    expect(page.locator("#attachments")).to_be_empty()
    expect(page.locator(".turn").get_by_text("edited")).to_be_hidden()


def test_files_complete_and_the_arrows_recall_prompts_but_never_replace_a_draft(page, desk):
    desk.open({"src/Crate press.py": "", "docs/cider.md": "", "packing/crate/a.py": ""}).turn(prompt="First.")
    open_conversation(page, desk)
    prompt = prompt_of(page)
    prompt.fill("Read @crate")
    expect(page.get_by_role("option")).to_have_text(['@"src/Crate press.py"', "@packing/crate/a.py"])
    prompt.press("ArrowDown")
    prompt.press("Enter")
    prompt.press("ArrowUp")
    expect(prompt).to_have_value("Read @packing/crate/a.py ")
    prompt.press("Enter")
    expect(page.get_by_text("Done.")).to_have_count(2)
    expect(prompt).to_have_value("")

    latest = "Read @packing/crate/a.py "
    for key, shown in (("Up", latest), ("Up", "First."), ("Up", "First."), ("Down", latest), ("Down", "")):
        prompt.press(f"Arrow{key}")
        expect(prompt).to_have_value(shown)


def test_a_queued_prompt_can_be_withdrawn_and_the_keys_steer_and_stop(page, desk):
    open_conversation(page, desk.open())
    desk.model.first(says("Looking", threading.Event()))
    send(page, "Plant.")
    expect(page.get_by_text("Looking")).to_be_visible()
    send(page, "Water.")
    button(page, "Withdraw").click()
    expect(button(page, "Withdraw")).to_have_count(0)
    prompt_of(page).fill("By the wall.")
    prompt_of(page).press("Control+Enter")
    expect(page.locator(".steps .prompt")).to_have_text("By the wall.")
    page.keyboard.press("Control+.")
    assert desk.wait("interrupted", f"{desk.id}-1")
    assert len(desk.model.requests) == 1


def test_the_pickers_set_what_the_next_prompt_runs_with(page, desk):
    open_conversation(page, desk.open())
    button(page, "Model: scripted").click()
    page.keyboard.type("under")
    expect(page.get_by_role("option")).to_have_text(["understudy", "underas typed"])
    page.keyboard.press("Enter")
    expect(button(page, "Model: understudy")).to_be_visible()
    button(page, "full auto").click()
    page.get_by_role("option", name="Ask every time").click()
    expect(button(page, "ask every time")).to_be_visible()
    page.keyboard.press("Control+k")
    page.get_by_role("option", name="Switch the mode", exact=True).click()
    page.get_by_role("option", name="Read and search only").click()
    expect(page.locator("#settings")).to_contain_text("explore mode")

    send(page, "Look.")
    desk.model.await_requests(1)
    assert desk.model.requests[0]["model"] == "understudy"
    assert len(desk.model.requests[0]["tools"]) == 5


def test_the_meter_shows_the_context_and_the_cost_even_of_a_stopped_turn(page, desk):
    desk.configure(
        context={"modelContextTokens": 8000}, models={"understudy": {"inputUsd": 1000, "outputUsd": 0}}
    )
    desk.open().command("/model understudy")
    desk.command("/mode explore")
    open_conversation(page, desk)
    send(page, "Look.")
    expect(page.locator("#meter summary")).to_contain_text("% context · $0.07")
    page.locator("#meter summary").click()
    expect(page.get_by_role("row", name="Tool descriptions")).to_be_visible()
    expect(page.locator("#meter")).to_contain_text("compacted at 5,100")
    assert violations(page) == []

    desk.model.first(says("Half", threading.Event()))
    send(page, "Look again.")
    expect(page.get_by_text("Half")).to_be_visible()
    button(page, "Stop").click()
    spent = 0.07 + desk.wait("interrupted").usage.input_tokens * 1000 / 1e6
    expect(page.locator("#meter")).to_contain_text(f"context · ${spent:.2f}")
