"""Sessions at once, against a model that takes a second for each reply."""

import contextlib
import copy
import itertools
import statistics
import threading
import time
import uuid

from playwright.sync_api import sync_playwright

from bench.measuring import heading, repository, row, scratch, spread, timed
from bench.page import visit
from bench.products import TinyHarness
from protocol import requests as q
from tests.support.model import hangs, says, writes
from tests.ui.drivers import QUIET_CHROMIUM, find_chromium

MODEL_SECONDS = 1
STEPS = 5
MANY = 16


def _send(desks):
    for desk in desks:
        desk.client().ask(q.Send("Go on.", uuid.uuid4().hex, session=desk.id))


def _turns(desks):
    """Returns the turns, and the milliseconds until the last has ended."""
    began = time.perf_counter()
    _send(desks)
    turns = [desk.client().ask(q.Wait(desk.id)) for desk in desks]
    assert {turn.state for turn in turns} == {"completed"}
    return turns, (time.perf_counter() - began) * 1000


def _writing(product, steps):
    product.model.plays(*(writes(f"file{n}", uuid.uuid4().hex) for n in range(steps)), says("Done."))


def _step_costs(turns):
    """From the end of each reply to the record of the next request. The first step takes a checkpoint."""
    for turn in turns:
        steps = [attempt for attempt in turn.attempts if attempt.purpose == "turn"][1:]
        yield from ((later.at - earlier.ended_at) * 1000 for earlier, later in itertools.pairwise(steps))


def _memory_of_a_turn(product, desks):
    before = product.memory()
    product.model.plays(hangs())
    _send(desks)
    for desk in desks:
        desk.await_text("Thinking")
    running = product.memory()
    for desk in desks:
        desk.change(q.Cancel)
    return (running - before) / len(desks)


def _opening_the_page(browser, desk):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(desk.ask(q.GetStatus()).url)

        def opening():
            visit(page, desk)
            page.wait_for_selector("body.loaded")

        return [timed(opening) for _ in range(5)]


def _compare(name, few, many, aim=""):
    row(name, spread(few), spread(many), f"{statistics.median(many) / statistics.median(few):.2f}", aim)


def main(options):
    with (
        scratch() as root,
        contextlib.closing(TinyHarness(root / "home", repository(root / "repository"))) as product,
        sync_playwright() as playwright,
    ):
        product.desk.configure(provider={"concurrency": MANY})
        product.start()
        product.model.delay = MODEL_SECONDS
        desks = [copy.copy(product.desk).open() for _ in range(MANY + 1)]
        watched = desks.pop()
        heading("Median (range)", "One", "Many", "Ratio", "Aim")

        def turns(count, steps):
            _writing(product, steps)
            return _turns(desks[:count])

        turns(MANY, 1)
        one, four = zip(*((turns(1, 2)[1], turns(4, 2)[1]) for _ in range(options.runs)), strict=True)
        _compare("A turn with two writes, ms: 1 and 4 sessions", one, four, "1.3")
        alone, crowded = (list(_step_costs(turns(count, STEPS)[0])) for count in (1, MANY))
        _compare(f"Write step, ms: 1 and {MANY} sessions", alone, crowded)
        row(
            f"Memory for each running turn, MiB: {MANY} sessions",
            "",
            spread([_memory_of_a_turn(product, desks)]),
            "",
            "",
        )

        browser = playwright.chromium.launch(executable_path=find_chromium(playwright), args=QUIET_CHROMIUM)
        at_rest = _opening_the_page(browser, watched)
        working = threading.Thread(target=turns, args=(MANY, 3 * STEPS))
        working.start()
        time.sleep(3 * MODEL_SECONDS)
        _compare(
            f"Opening a session's page, ms: 0 and {MANY} at work",
            at_rest,
            _opening_the_page(browser, watched),
        )
        working.join()
