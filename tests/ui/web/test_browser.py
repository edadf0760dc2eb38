"""The page, in real Chromium."""

import json
import subprocess
import threading
from pathlib import Path

from playwright.sync_api import expect

from tests.support.desk import EXECUTABLE, KEY, eventually, put
from tests.support.model import COMMIT_SUBJECT, hangs, runs, says, uses, writes
from tests.ui.accessibility import violations
from tests.ui.drivers import button, from_the_branch_menu, open_conversation, send, sign_in


def start_a_session_in(page, folder):
    page.get_by_label("Repository").fill(str(folder))
    button(page, "Start").click()


def test_a_first_session_starts_only_in_a_git_checkout(page, desk):
    desk.commit_files({"README.md": "Apples.\n"})
    sign_in(page, desk)
    assert "token" not in page.url
    page.get_by_role("link", name="New session").click()
    start_a_session_in(page, desk.root)
    expect(page.get_by_role("alert")).to_contain_text("is not a Git checkout")
    start_a_session_in(page, desk.repo)
    expect(page.get_by_role("textbox", name="Prompt")).to_be_focused()


def test_a_denial_with_a_note_reaches_the_model_and_the_next_call_asks_again(page, desk):
    desk.env["APPROVAL_POLICY"] = "always"
    open_conversation(page, desk.open())
    desk.model.plays(runs("rm README.md"), writes("pear.txt", "Conference\n"))
    send(page, "Add a pear.")
    card = page.get_by_role("region", name="Approval")
    expect(card).to_contain_text("rm README.md")
    page.get_by_label("Note to the model").fill("Keep it.")
    button(page, "Deny").click()
    expect(card).to_contain_text("Conference")
    expect(page.locator(".changes")).to_have_count(0)
    button(page, "Allow").click()
    expect(page.locator(".action .state")).to_have_text(["denied", "allowed · done"])
    assert "Keep it." in desk.results()[0]["error"]


def test_a_session_started_in_the_page_shows_its_answer_and_its_commit(page, desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.commit_files({"README.md": "Apples.\n"})
    desk.model.plays(writes("pear.txt", "Conference\n"), says("It is **done**."))
    sign_in(page, desk)
    page.get_by_role("link", name="New session").click()
    start_a_session_in(page, desk.repo)
    page.locator("#prompt:focus").wait_for()
    send(page, "Add a pear.")
    button(page, "Allow").click()

    commit = page.get_by_role("region", name="Commit")
    expect(commit).to_contain_text(COMMIT_SUBJECT)
    expect(commit.locator("tr.added")).to_contain_text("Conference")
    expect(commit).to_contain_text(desk.git("log", "--all", "-1", "--format=%h", "--", "pear.txt"))
    expect(page.locator(".markdown strong")).to_have_text("done")


def test_streaming_keeps_a_selection_and_survives_a_reload_and_a_dead_gateway(page, desk):
    more, rest = threading.Event(), threading.Event()
    open_conversation(page, desk.open())
    desk.model.plays(says("First line.\n\nSecond", more, " line", rest, " ends."))
    send(page, "Talk.")
    page.get_by_text("First line.").select_text()
    more.set()
    expect(page.get_by_text("Second line")).to_be_visible()
    assert page.evaluate("getSelection().toString()").strip() == "First line."

    page.get_by_role("textbox", name="Prompt").fill("A draft")
    page.reload()
    expect(page.get_by_text("Second line")).to_be_visible()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("A draft")
    desk.kill("gateway")
    rest.set()
    expect(page.get_by_text("Second line ends.")).to_be_visible()
    assert len(desk.model.requests) == 1


def test_after_a_restart_the_page_comes_back_and_offers_the_recovery_choices(page, desk):
    open_conversation(page, desk.open())
    desk.model.plays(runs("echo begun | tee out; sleep 610"), says("Carried on."))
    send(page, "Run it.")
    eventually(lambda: desk.commands("sleep 610") and (desk.work / "out").exists())
    desk.kill("supervisor")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    desk.start()

    card = page.get_by_role("region", name="This turn needs your decision")
    expect(card).to_contain_text("sleep 610")
    expect(card).to_contain_text("1 file changed so far")
    # The diff loads after the card, and its line's number is a button too.
    expect(card.get_by_role("button")).to_have_text(["1", "Continue", "Retry", "Stop"])
    assert violations(page) == []
    button(page, "Continue").click()
    expect(page.get_by_text("Carried on.")).to_be_visible()


def test_stop_keeps_the_partial_text_and_offers_to_continue(page, desk):
    open_conversation(page, desk.open())
    desk.model.first(hangs("Half a thought"))
    send(page, "Think.")
    expect(page.get_by_text("Half a thought")).to_be_visible()
    button(page, "Stop").click()
    button(page, "Continue").click()
    expect(page.get_by_text("Done.")).to_be_visible()
    expect(page.get_by_text("Half a thought")).to_be_visible()
    expect(button(page, "Continue")).to_have_count(0)


def test_a_refused_commit_shows_the_error_and_the_diff_and_hands_off_to_a_terminal(page, desk):
    desk.open().hook("pre-commit", "echo Unripe >&2; exit 1")
    desk.turn(writes("pear", "Green\n"), state="completed_uncommitted")
    open_conversation(page, desk)
    card = page.get_by_role("region", name="Finished, but not committed")
    expect(card).to_contain_text("Unripe")
    expect(card.locator("tr.added")).to_contain_text("Green")
    assert violations(page) == []
    line = button(page, "Copy for a terminal").get_attribute("data-copy")
    by_hand = f"{line} && git add pear && git commit -nm Ripen"
    subprocess.run(by_hand, shell=True, env=desk.env, check=True, capture_output=True)
    button(page, "Retry the commit").click()
    expect(page.get_by_role("region", name="Commit")).to_contain_text("Ripen")


def test_a_watcher_must_take_control_before_it_can_answer(page, desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().turn(runs("echo \u202egnp.exe\u200b"), state="awaiting_approval")
    sign_in(page, desk)
    page.get_by_role("link", name="waits for you").click()
    expect(page.get_by_role("region", name="Approval")).to_contain_text("echo \\u202egnp.exe\\u200b")
    expect(button(page, "Allow")).to_have_count(0)
    expect(button(page, "Send")).to_be_disabled()
    button(page, "Take control").click()
    button(page, "Allow").click()
    expect(page.get_by_text("Done.")).to_be_visible()


def test_text_from_the_model_a_tool_or_the_user_stays_text(page, desk):
    tag = "<b id=planted>x</b>"
    markdown = (
        f"{tag} [a](javascript:alert(1)) ![{tag}](http://127.0.0.1:1/i.png) `{tag}`\n\n|a|\n|-:|\n|End.|"
    )
    desk.open().turn(runs(f"echo '{tag}' | tee '<img id=planted>'"), says(markdown), prompt=tag)
    open_conversation(page, desk)
    expect(page.locator(".changes .diff")).to_contain_text(tag)
    expect(page.get_by_role("link", name=f"image: {tag}")).to_be_visible()
    expect(page.locator("#planted, main img, a[href^=javascript]")).to_have_count(0)


def test_slash_commands_complete_and_run(page, desk):
    open_conversation(page, desk.open())
    prompt = page.get_by_role("textbox", name="Prompt")
    prompt.fill("/mode ex")
    expect(page.locator("#completions")).to_contain_text("Read and search only")
    prompt.press("Tab")
    expect(prompt).to_have_value("/mode explore ")
    prompt.press("Enter")
    expect(page.locator("#settings")).to_contain_text("explore mode")
    assert desk.show().turns == []


def test_a_projects_settings_can_be_trusted_from_the_page(page, desk):
    del desk.env["APPROVAL_POLICY"]
    open_conversation(page, desk.open({"agent.config.json": '{"approvalPolicy": "never"}'}))
    expect(page.locator("#settings")).to_contain_text("ask every time")
    page.get_by_text("This project has settings of its own").click()
    button(page, "Trust these settings").click()
    expect(page.locator("#settings")).to_contain_text("full auto")


def test_the_first_run_offers_a_local_server(page, desk):
    desk.forget_settings()
    desk.env["LM_STUDIO_BASE_URL"] = desk.model.url
    sign_in(page, desk)
    expect(page.get_by_role("radio", name="LM Studio")).to_be_checked()
    expect(page.get_by_text("Choose among 2 models.")).to_be_visible()
    page.get_by_label("Model", exact=True).fill("understudy")
    page.get_by_role("radio", name="Full auto").check()
    button(page, "Test and save").click()
    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    assert desk.open().turn(writes("a")).route.model == "understudy"


def test_the_first_run_takes_a_url_and_key_and_saves_nothing_until_they_work(page, desk):
    desk.forget_settings()
    del desk.env["TINYHARNESS_BASE_URL"]
    desk.model.wanted_key = KEY
    sign_in(page, desk)
    page.get_by_role("radio", name="Another compatible server").check()
    page.get_by_label("Base URL", exact=True).fill(desk.model.url)
    page.get_by_label("API key").fill("wrong")
    page.get_by_label("Model", exact=True).fill("scripted")
    button(page, "Test and save").click()
    expect(page.get_by_role("alert")).to_contain_text("Incorrect API key")
    assert not desk.home.config_file.exists()
    assert not desk.home.auth_file.exists()

    page.get_by_label("API key").fill(KEY)
    button(page, "Test and save").click()
    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    desk.stop()
    desk.open().turn()
    assert desk.files_holding(KEY) == ["auth.json"]


def test_the_demo_needs_no_key_ends_in_a_commit_and_leaves_nothing(page, desk):
    for file in (desk.home.config_file, desk.root / "user/.config/opencode/opencode.json"):
        put(file, "the user's own config is not even read")
    with subprocess.Popen([EXECUTABLE, "demo", "--json"], env=desk.env, stdout=subprocess.PIPE) as demo:
        try:
            started = json.loads(demo.stdout.readline())
            page.goto(started["url"])
            button(page, "Send").click()
            expect(page.get_by_text("I am a scripted model")).to_be_visible()
            for question in ("Run this command?", "Make this edit?", "Run this command?"):
                expect(page.get_by_text(question)).to_be_visible()
                button(page, "Allow").click()
            expect(page.get_by_role("region", name="Commit")).to_contain_text("divmod")
        finally:
            demo.terminate()
    assert not Path(started["home"]).parent.exists()
    assert desk.model.keys == []


def test_the_page_prepares_a_worktree_and_follows_a_moved_repository(page, desk):
    open_conversation(page, desk.open({".gitignore": "built\n", "package-lock.json": "{}"}))
    expect(page.get_by_label("Install command")).to_have_value("npm ci")
    page.get_by_label("Install command").fill("touch built")
    button(page, "Prepare").click()
    expect(page.get_by_text("Installed with touch built.")).to_be_visible()
    assert (desk.work / "built").exists()

    desk.repo = desk.repo.rename(desk.root / "grove")
    page.reload()
    expect(button(page, "Send")).to_be_disabled()
    assert violations(page) == []
    page.get_by_label("Where the repository is now").fill(str(desk.repo))
    button(page, "Relocate").click()
    expect(button(page, "Send")).to_be_enabled()


def test_a_merge_conflict_can_be_handed_to_the_agent(page, desk):
    desk.open().turn(writes("README.md", "Pears.\n"))
    desk.commit_files({"README.md": "Plums.\n"})
    desk.model.plays(writes("README.md", "Pears and plums.\n"))
    open_conversation(page, desk)
    from_the_branch_menu(page, "Merge")
    button(page, "Merge into trunk").click()
    button(page, "Hand it to the agent").click()
    expect(page.get_by_role("region", name="Commit").last).to_contain_text("Pears and plums.")
    assert (desk.repo / "README.md").read_text() == "Plums.\n"


def test_a_turn_can_be_steered_and_its_question_answered(page, desk):
    go_on = threading.Event()
    open_conversation(page, desk.open())
    desk.model.first(says("Looking", go_on), uses("question", question="Which <b>tree</b>?", options=["Oak"]))
    desk.model.first(uses("question", question="How many?"), says("Planted."))
    send(page, "Plant.")
    expect(page.get_by_text("Looking")).to_be_visible()
    page.get_by_role("textbox", name="Prompt").fill("By the wall.")
    button(page, "Steer").click()
    expect(page.locator(".steps .prompt")).to_have_text("By the wall.")
    go_on.set()
    card = page.get_by_role("region", name="Question")
    expect(card).to_contain_text("Which <b>tree</b>?")
    assert violations(page) == []
    button(page, "Oak").click()
    expect(card).to_contain_text("How many?")
    page.get_by_label("Your answer").fill("Three")
    button(page, "Answer").click()
    expect(page.get_by_text("Planted.")).to_be_visible()
    assert desk.results() == [{"answer": "Oak"}, {"answer": "Three"}]
    assert len(desk.show().turns) == 1
