"""Runs the commands of the README and of the first hour as they are written, and follows the links."""

import re
import shlex
import shutil
import signal
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from protocol import requests as q
from tests.support.desk import EXECUTABLE, PATIENCE_SECONDS, eventually, put
from tests.support.model import call, edits, hangs, runs, says, writes

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_BY_CI = {
    # These download packages, or run this test. Each has the text of its step in .ci/run.
    "uv tool install .": "with_uv uv tool install .",
    "pipx install .": "-m pipx install .",
    "scripts/test": "in_memory scripts/test",
}
IS_A_COMMAND = re.compile(r"(tinyharness|pipx|uv|git) |scripts/")


def tokens(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def commands(page):
    """The lines of the page's shell blocks and the commands in its prose, in order and without comments."""
    for token in tokens(page):
        if token.type == "code_inline" and IS_A_COMMAND.match(token.content):
            yield token.content
        elif token.type == "code_block" or (token.type == "fence" and token.info != "json"):
            lines = (re.sub(r"(^|\s+)# .*", "", line) for line in token.content.splitlines())
            yield from filter(None, lines)


class Reader:
    """Types a page's commands in order. The test says how each one begins, so none can be passed over."""

    def __init__(self, desk, terminal, page):
        self.desk, self.terminal, self.variables = desk, terminal, {}
        self.left = [line for line in commands(ROOT / page) if line not in RUN_BY_CI]

    def next(self, beginning):
        line = self.left.pop(0)
        assert line.startswith(beginning), f"The page has a command that this test does not run: {line}"
        return line

    def runs(self, beginning, exit_code=0):
        """Returns all that it printed. As in one shell, the folder and the variables last."""
        line, kept = self.next(beginning), self.desk.root / "variables"
        done = subprocess.run(
            ["bash", "-auc", f'{line}\ncode=$?; env -0 > "$0"; exit $code', kept],
            cwd=self.desk.cwd,
            env=self.variables | self.desk.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == exit_code, f"{line}\n{done.stdout}"
        self.variables = dict(pair.split("=", 1) for pair in kept.read_text().split("\0") if pair)
        self.desk.cwd = Path(self.variables["PWD"])
        return done.stdout

    def worktree(self, variable):
        return Path(self.desk.ask(q.Show(self.variables[variable])).worktree)

    def opens(self, beginning):
        """In a terminal, for a command that asks."""
        return self.terminal(*shlex.split(self.next(beginning))[1:])

    def tours(self, beginning):
        """The demo, which runs until Ctrl-C."""
        with subprocess.Popen(
            shlex.split(self.next(beginning)),
            cwd=self.desk.cwd,
            env=self.desk.env,
            stdout=subprocess.PIPE,
            text=True,
        ) as demo:
            try:
                assert_serves_the_page(demo.stdout.readline())
            finally:
                demo.send_signal(signal.SIGINT)
        assert self.desk.model.keys == []


def assert_serves_the_page(printed):
    link = re.search(r"http://127\.0\.0\.1:\d+\S*", printed)[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as response:
        assert response.headers.get_content_type() == "text/html"


@pytest.fixture
def reader(desk, terminal):
    desk.repo = desk.root / "user/code/orchard"
    desk.commit_files({"count.py": "PEARS = 1\n"})
    return lambda page: Reader(desk, terminal, page)


def installed_clone(desk):
    """A clone as `scripts/environment` leaves it. .ci/run has that script install for real."""
    clone = desk.root / "clone"
    shutil.copytree(ROOT / "scripts", clone / "scripts")
    for name in ("pyproject.toml", ".venv/installed-plain"):
        put(clone / name, (ROOT / "pyproject.toml").read_bytes())
    put(clone / ".venv/bin/tinyharness", f'#!/bin/sh\nexec "{EXECUTABLE}" "$@"\n', 0o755)
    return clone


def test_the_readme(desk, reader):
    you, model, count = reader("README.md"), desk.model, desk.repo / "count.py"
    del desk.env["APPROVAL_POLICY"]
    desk.cwd = installed_clone(desk)
    desk.start()
    assert_serves_the_page(you.runs("scripts/run"))
    you.tours("scripts/run demo")

    desk.cwd = desk.repo
    model.plays(writes("pear.txt"), says("Picked."))
    for command, is_live in (("tinyharness attach", False), ("tinyharness attach --live", True)):
        tty = you.opens(command)
        if is_live:
            tty.sees("0 for a new one")
            tty.enters("0")
        tty.is_in_state("idle").enters("Pick a pear")
        tty.chooses("y", "allow")
        tty.sees("Picked.")
        desk.ask(q.Wait(desk.ask(q.ListSessions())[0].id))
        assert (desk.repo / "pear.txt").exists() == is_live
        tty.close()
    model.plays(says("It parses a header."))
    assert "It parses a header." in you.runs("tinyharness -p")

    you.runs("session=$(tinyharness new")
    you.runs("tinyharness command")
    model.plays(edits("count.py", "1", "2"))
    you.runs("tinyharness send")
    assert "+PEARS = 2" in you.runs("tinyharness diff")
    assert count.read_text() == "PEARS = 1\n"
    you.runs("tinyharness apply")
    assert count.read_text() == "PEARS = 2\n"

    asked = len(model.requests)
    model.first(hangs(), says("It counts pears."))
    you.runs("tinyharness send")
    model.await_requests(asked + 1)
    you.runs("tinyharness kill-worker")
    assert "It counts pears." in you.runs("tinyharness wait")
    assert "agree" in you.runs("tinyharness verify")

    model.plays()
    assert "Stream" in you.runs("tinyharness doctor --provider")
    assert you.left == []


def test_the_first_hour(desk, reader):
    you, model, count = reader("docs/first-hour.md"), desk.model, desk.repo / "count.py"
    for name in ("BACKEND", "AGENT_MODEL", "APPROVAL_POLICY"):  # A newcomer has only a key.
        del desk.env[name]
    you.tours("tinyharness demo")

    tty = you.opens("tinyharness setup")
    for question in ("Which server", "Keep the key", "Which model", "How much may run"):
        tty.sees(question)
        tty.enters("")
    assert tty.exits() == 0, tty.text
    assert "scripted" in you.runs("tinyharness doctor")

    you.runs("cd ")
    you.runs("session=$(tinyharness new")
    model.plays(edits("count.py", "1", "2"), says("Fixed."))
    assert "+PEARS = 2" in you.runs("tinyharness send", exit_code=3)
    assert "Fixed." in you.runs("tinyharness approve")
    copy = you.worktree("session") / "count.py"
    assert (count.read_text(), copy.read_text()) == ("PEARS = 1\n", "PEARS = 2\n")

    assert "+PEARS = 2" in you.runs("tinyharness diff")
    you.runs("tinyharness undo")
    assert copy.read_text() == "PEARS = 1\n"
    you.runs("tinyharness redo")
    assert copy.read_text() == "PEARS = 2\n"
    assert_serves_the_page(you.runs("tinyharness"))

    you.runs("tinyharness apply")
    assert "+PEARS = 2" in you.runs("git diff")
    you.runs("tinyharness apply $session --undo")
    assert desk.git("status", "--porcelain") == ""
    you.runs("tinyharness merge")
    assert desk.git("show", "trunk:count.py") == "PEARS = 2"
    you.runs("tinyharness cleanup")
    assert not copy.exists()

    for beginning in ("docs=", "tests=", "tinyharness command $docs", "tinyharness command $tests"):
        you.runs(beginning)
    model.plays()
    both_have_begun = threading.Event()
    for session, file in (("$docs", "guide.md"), ("$tests", "test_empty.py")):
        asked = len(model.requests)
        model.first(says(both_have_begun, call("file_write", path=file, content="text\n")))
        you.runs(f"tinyharness send {session}")
        model.await_requests(asked + 1)
    assert you.runs("tinyharness sessions").count("working") == 2
    both_have_begun.set()
    for session in ("$docs", "$tests"):
        you.runs(f"tinyharness wait {session}")
        you.runs(f"tinyharness merge {session}")
    assert desk.git("ls-files").split() == ["count.py", "guide.md", "test_empty.py"]

    model.first(runs(shlex.split(you.left[0])[3].removeprefix("Run: ")))
    you.runs("tinyharness send")
    counted = you.worktree("tests") / "count.txt"
    eventually(lambda: counted.exists() and counted.read_text())
    you.runs("tinyharness kill-worker")
    shown = you.runs("tinyharness wait", exit_code=3)
    assert [
        word for word in ("sleep 100", "count.txt", "continue", "retry", "stop") if word not in shown
    ] == []
    you.runs("tinyharness recover")
    assert you.runs("cat ") == "once\n"
    assert "agree" in you.runs("tinyharness verify")

    assert "has stopped" in you.runs("tinyharness stop")
    assert you.left == []


@pytest.mark.parametrize("command", RUN_BY_CI)
def test_ci_runs_what_is_not_run_here(command):
    assert command in (*commands(ROOT / "README.md"), *commands(ROOT / "docs/first-hour.md"))
    assert RUN_BY_CI[command] in (ROOT / ".ci/run").read_text()


def anchors(page):
    found = list(tokens(page))
    titles = (found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for token in tokens(page):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_to_a_page_and_a_heading():
    known = {page: anchors(page) for page in PAGES}
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in known[file])
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set((ROOT / "docs").glob("*.md")) - {file for file, _ in links(ROOT / "README.md")} == set()


def test_every_page_that_the_code_names_exists():
    sources = (
        file for name in ("protocol", "supervisor", "worker", "ui") for file in (ROOT / name).rglob("*.py")
    )
    named = {name for file in sources for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []
