"""What a person does in each client, and what they see there. A new client adds a class to `DRIVERS`."""

import shutil

from playwright.sync_api import expect

from protocol import requests as q
from tests.support.desk import eventually
from ui import words

QUIET_CHROMIUM = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium(playwright):
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)


def sign_in(page, desk):
    page.goto(desk.ask(q.GetStatus()).url)


def open_conversation(page, desk):
    sign_in(page, desk)
    page.get_by_role("link", name="orchard").click()
    expect(page.locator("body.loaded")).to_be_visible()


def button(page, name):
    """A click waits until it is enabled. Playwright's own retries can scroll its card out of view."""
    found = page.get_by_role("button", name=name, exact=True)
    found.click = found.and_(found.page.locator(":not(:disabled)")).click
    return found


def side_panel(page, tab):
    if not page.get_by_role("complementary").is_visible():
        button(page, "Changes").click()
    page.get_by_role("tab", name=tab).click()
    return page.get_by_role("tabpanel", name=tab)


def from_the_branch_menu(page, name):
    page.locator("#branch-menu > summary").click()
    button(page.locator("#branch-menu"), name).click()


def send(page, text):
    page.get_by_role("textbox", name="Prompt", exact=True).fill(text)
    button(page, "Send").click()


class CommandLine:
    another_kind = "browser"

    def __init__(self, desk, _request):
        self._desk = desk
        self._printed = ""

    def _run(self, command, *arguments):
        done = self._desk.cli(command, self._desk.id, *arguments)
        self._printed = done.stdout + done.stderr

    def new_session(self):
        self._desk.json("new", self._desk.repo)

    def come_back(self):
        self._printed = ""
        assert self._desk.id in self._desk.cli("sessions").stdout

    def sees(self, text):
        eventually(lambda: text in self._printed or text in self._desk.cli("show", self._desk.id).stdout)

    def sees_diff(self, line):
        assert line in self._desk.cli("diff", self._desk.id).stdout

    def send(self, prompt):
        self._run("send", prompt, "--no-wait")

    def allow(self, take_control=False):
        self._run("approve", *["--take-control"] * take_control)

    def cannot_answer(self):
        self._run("approve")
        assert "Take control" in self._printed

    def deny(self):
        self._run("deny")

    def stop(self):
        self._run("cancel")

    def recover(self, choice):
        self._run("recover", choice)

    def retry_commit(self):
        self._run("commit")

    def have_the_commit_fixed(self):
        self.send(words.FIX_THE_COMMIT)

    def undo(self):
        self._run("undo")

    def undo_the_rest(self):
        self._run("undo", "--skip-conflicts")

    def redo(self):
        self._run("redo")

    def merge(self):
        self._run("merge")

    def clean_up(self):
        self._run("cleanup")


class Browser:
    another_kind = "terminal"

    def __init__(self, desk, request):
        self._desk = desk
        self._page = request.getfixturevalue("page")

    def _press(self, name):
        def answers_it(response):
            return "/api/" in response.url and not response.url.endswith(("/warm-up", "/sessions", "/show"))

        with self._page.expect_response(answers_it):
            button(self._page, name).click()

    def _choose(self, name):
        self._page.locator("#branch-menu > summary").click()
        self._press(name)

    def new_session(self):
        sign_in(self._page, self._desk)
        self._page.get_by_role("link", name="New session").click()
        self._page.get_by_label("Repository").fill(str(self._desk.repo))
        self._press("Start")
        expect(self._page.locator("body.loaded")).to_be_visible()

    def come_back(self):
        open_conversation(self._page, self._desk)

    def sees(self, text):
        expect(self._page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def sees_diff(self, line):
        expect(self._page.get_by_role("region", name="Commit").last).to_contain_text(line)

    def send(self, prompt):
        self._page.get_by_role("textbox", name="Prompt", exact=True).fill(prompt)
        self._press("Send")

    def allow(self, take_control=False):
        if take_control:
            self._press("Take control")
        self._press("Allow")

    def cannot_answer(self):
        expect(button(self._page, "Take control")).to_be_visible()
        expect(button(self._page, "Allow")).to_have_count(0)

    def deny(self):
        self._press("Deny")

    def stop(self):
        self._press("Stop")

    def recover(self, choice):
        self._press(choice.capitalize())

    def retry_commit(self):
        self._press("Retry the commit")

    def have_the_commit_fixed(self):
        self._press("Let the agent fix it")

    def undo(self):
        self._press("Undo")

    def undo_the_rest(self):
        self._press("Undo the rest")

    def redo(self):
        self._press("Redo")

    def merge(self):
        from_the_branch_menu(self._page, "Merge")
        self._press("Merge into trunk")

    def clean_up(self):
        self._choose("Clean up")


class Terminal:
    another_kind = "browser"

    def __init__(self, desk, request):
        self._desk = desk
        self._open = request.getfixturevalue("terminal")
        desk.cwd = desk.repo

    def _command(self, line, outcome):
        def count(shown):
            return sum(map(shown.count, outcome))

        self._tty.is_in_state("idle")
        before = count(self._tty.text)
        self._tty.enters(line)
        self._tty.until(lambda shown: count(shown) > before)

    def _answer(self, key, label):
        waiting = self._desk.wait()
        self._tty.chooses(key, label)
        eventually(lambda: self._desk.wait() != waiting)

    def new_session(self):
        self._tty = self._open("attach").is_in_state("idle")

    def come_back(self):
        self._tty.close()
        self._tty = self._open("--continue")

    def sees(self, text):
        self._tty.sees(text)

    sees_diff = sees

    def send(self, prompt):
        self._tty.enters(prompt)
        eventually(lambda: any(turn.prompt == prompt for turn in self._desk.show().turns))

    def allow(self, take_control=False):
        if take_control:
            self._tty.chooses("t", "take control")
        self._answer("y", "allow")

    def cannot_answer(self):
        self._tty.sees("The browser controls this turn.")
        assert "[y]" not in self._tty.text

    def deny(self):
        self._answer("n", "deny")

    def stop(self):
        self._tty.is_in_state("running").types("\x03")

    def recover(self, choice):
        self._answer(choice[0], choice)

    def retry_commit(self):
        self._tty.chooses("r", "retry the commit")

    def have_the_commit_fixed(self):
        self._tty.chooses("f", "let the agent fix it")

    def undo(self):
        self._command("/undo", ("Undid", "also changed"))

    def undo_the_rest(self):
        self._command("/undo --skip-conflicts", ["Undid"])

    def redo(self):
        self._command("/redo", ["Redid"])

    def merge(self):
        self._command("/merge", ["Merged"])

    def clean_up(self):
        self._command("/cleanup", ["removed"])


class Editor:
    another_kind = "terminal"

    def __init__(self, desk, request):
        self._desk = desk
        self._open = request.getfixturevalue("editor")

    def _command(self, line):
        assert self._editor.prompt(line) == "end_turn"

    def _answer(self, label):
        self._editor.question(label)
        waiting = self._desk.wait()
        self._editor.chooses(label)
        eventually(lambda: self._desk.wait() != waiting)

    def new_session(self):
        self._editor = self._open()
        self._editor.new_session()

    def come_back(self):
        self._editor.close()
        self._editor = self._open()
        (listed,) = self._editor.call("list_sessions", cwd=str(self._desk.repo)).sessions
        self._editor.load(listed.session_id)

    def sees(self, text):
        self._editor.sees(text)

    sees_diff = sees

    def send(self, prompt):
        self._editor.begin(prompt)
        eventually(lambda: any(turn.prompt == prompt for turn in self._desk.show().turns))

    def allow(self, take_control=False):
        if take_control:
            self._editor.chooses("Take control")
        self._answer("Allow")

    def cannot_answer(self):
        self._editor.question("Take control")
        assert self._editor.labels == ["Take control", "Not now"]

    def deny(self):
        self._answer("Deny")

    def stop(self):
        assert self._editor.cancel() == "cancelled"

    def recover(self, choice):
        self._answer(f"{choice.capitalize()}: {words.CHOICES[choice]}")

    def retry_commit(self):
        self._answer("Retry the commit")

    def have_the_commit_fixed(self):
        self._answer("Let the agent fix it")

    def undo(self):
        self._command("/undo")

    def undo_the_rest(self):
        self._command("/undo --skip-conflicts")

    def redo(self):
        self._command("/redo")

    def merge(self):
        self._command("/merge")

    def clean_up(self):
        self._command("/cleanup")


class Telegram:
    another_kind = "terminal"

    def __init__(self, desk, request):
        self._desk = desk
        desk.stop()
        self._phone = request.getfixturevalue("connect")()

    def _press(self, label):
        assert self._phone.presses(label) in (label, "")

    def new_session(self):
        # Only a recent project is offered, so there must be a session in it already.
        earlier = self._desk.ask(q.NewSession(str(self._desk.repo)))
        self._phone.says("/new")
        self._phone.presses("orchard")
        self._phone.asks(f"/sessions delete {earlier.id} --yes", "Deleted")

    def come_back(self):
        self._desk.start()

    def sees(self, text):
        self._phone.sees(text)

    def sees_diff(self, line):
        self._phone.says("/diff")
        assert line in self._phone.gets("changes.diff").decode()

    def send(self, prompt):
        self._phone.says(prompt)

    def allow(self, take_control=False):
        if take_control:
            self._press("Take control")
        self._press("Allow")

    def cannot_answer(self):
        assert list(self._phone.sees("The terminal controls this turn.").buttons) == ["Take control"]

    def deny(self):
        self._press("Deny")

    def stop(self):
        self._phone.says("/stop")

    def recover(self, choice):
        self._press(f"{choice.capitalize()}: {words.CHOICES[choice]}")

    def retry_commit(self):
        self._press("Retry the commit")

    def have_the_commit_fixed(self):
        self._press("Let the agent fix it")

    def undo(self):
        self._press("Undo")

    def undo_the_rest(self):
        self._press("Undo the rest")

    def redo(self):
        self._press("Redo")

    def merge(self):
        self._phone.asks("/merge", "Merged")

    def clean_up(self):
        self._phone.says("/cleanup")


DRIVERS = {
    "command-line": CommandLine,
    "terminal": Terminal,
    "browser": Browser,
    "editor": Editor,
    "telegram": Telegram,
}
