"""How quick the page is. Each large case is measured beside a small one of its kind, in the same run."""

import contextlib
import statistics
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from bench.histories import CODE, SECTION, halt, lengthen
from protocol import requests as q
from tests.support.desk import Desk
from tests.support.model import says, writes
from tests.ui.drivers import QUIET_CHROMIUM, find_chromium, send

# `seen` resolves in the frame that first draws a text. `stall` is the longest gap between two frames.
PROBES = """
window.stall = 0;
let last;
requestAnimationFrame(function frame(now) {
  stall = Math.max(stall, now - (last ?? now));
  last = now;
  requestAnimationFrame(frame);
});
const latest = () => [...document.querySelectorAll(".markdown")].pop()?.lastElementChild?.textContent ?? "";
window.seen = (text) => new Promise(function look(resolve) {
  if (latest().includes(text)) resolve({ since: performance.now(), at: Date.now() });
  else requestAnimationFrame(() => look(resolve));
});
"""


def visit(page, desk):
    page.goto(desk.ask(q.GetStatus()).url.replace("/?", f"/sessions/{desk.id}?"), wait_until="commit")


def opening(page, desk, turns, runs, is_cold=False, start="/"):
    lengthen(desk, turns)
    for _ in range(runs + 1):
        if is_cold:
            desk.start()
            halt(desk)
        page.goto(desk.ask(q.GetStatus()).url.replace("/?", f"{start}?"))
        page.wait_for_timeout(1500)  # For the workers' forkserver, which takes a core while it starts.
        visit(page, desk)
        yield page.evaluate("seen('The end.')")["since"]


def first_opening(page, desk, turns, runs):
    return opening(page, desk, turns, runs, is_cold=True)


def unlisted_opening(page, desk, turns, runs):
    """The list reads its first session ahead. This one is reached without the list."""
    return opening(page, desk, turns, runs, is_cold=True, start="/new")


def streaming(page, desk, kilobytes, runs):
    """From the server's sending of a piece to its frame, after this much of the reply."""
    gates = [threading.Event() for _ in range(runs * 3 + 1)]
    pieces = (part for n, gate in enumerate(gates) for part in (gate, f" piece{n}."))
    desk.open().model.plays(says(SECTION * (kilobytes * 1000 // len(SECTION)), "So far.", *pieces))
    visit(page, desk)
    page.wait_for_selector("body.loaded")
    send(page, "Talk.")
    page.evaluate("seen('So far.')")
    for number, gate in enumerate(gates):
        page.evaluate(f"void (window.next = seen('piece{number}.'))")
        page.wait_for_timeout(200)
        sent = time.time() * 1000
        gate.set()
        yield page.evaluate("next")["at"] - sent


class _Pause(threading.Event):
    def wait(self, timeout=None):
        time.sleep(0.001)
        return True


def stall_in_a_reply(page, desk, kilobytes, runs):
    text = SECTION * (kilobytes * 1000 // len(SECTION))
    pieces = [part for n in range(0, len(text), 20) for part in (text[n : n + 20], _Pause())]
    for number in range(runs + 1):
        visit(page, desk.open())
        page.wait_for_selector("body.loaded")
        page.evaluate("stall = 0")
        desk.turn(says(*pieces, f"End {number}."))
        page.evaluate(f"seen('End {number}.')")  # Playwright's own selectors would stall a page this large.
        page.wait_for_timeout(300)
        yield page.evaluate("stall")


def stall_in_a_diff(page, desk, lines, runs):
    desk.open().turn(writes("a.py", "".join(map(CODE.format, range(lines // 2)))))
    desk.turn()
    for _ in range(runs + 1):
        visit(page, desk)
        page.wait_for_selector("body.loaded")
        page.evaluate("stall = 0; document.querySelector('[data-tab=changes]').click()")
        count = "document.querySelectorAll('#side-changes .lines').length"
        page.wait_for_function(f"() => {count} >= {lines // 100}", polling=200)
        page.evaluate("document.querySelector('#side-changes .diff').scrollTop = 1e9")
        page.wait_for_timeout(300)
        stall = page.evaluate("stall")
        expect(page.locator("#side-changes .lines")).to_have_count(lines // 100)
        yield stall


CASES = (
    ("Opening a session, turns", opening, 10, 1000),
    ("The same, first after a restart", first_opening, 10, 1000),
    ("The same, first and not read ahead", unlisted_opening, 10, 1000),
    ("A streamed piece on screen, KB before it", streaming, 1, 100),
    ("Longest stall in a streamed reply, KB", stall_in_a_reply, 1, 100),
    ("Longest stall in a diff, lines", stall_in_a_diff, 200, 20_000),
)


def measure(browser, case, size, runs):
    """The first sample warms up, and is dropped."""
    root = Path(tempfile.mkdtemp(prefix="tinyharness-bench-")).resolve()
    with contextlib.closing(Desk(root)) as desk, browser.new_context() as context:
        context.add_init_script(PROBES)
        return list(case(context.new_page(), desk, size, runs))[1:]


def main(options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(playwright), args=QUIET_CHROMIUM)
        for name, case, *sizes in (each for each in CASES if options.only in each[0]):
            samples = {size: measure(browser, case, size, options.runs) for size in sizes}
            small, large = map(statistics.median, samples.values())
            found = (
                f"{n:,}: {statistics.median(ms):.0f} ms ({min(ms):.0f}-{max(ms):.0f})"
                for n, ms in samples.items()
            )
            print(f"{name}  {'  '.join(found)}  ratio {large / small:.1f}", flush=True)
