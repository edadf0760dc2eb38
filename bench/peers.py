"""TinyHarness beside OpenCode and pi. Their samples alternate, so a machine that drifts affects all alike."""

import contextlib
import itertools
import re
import statistics
import subprocess
import time
from pathlib import Path

from bench import chart
from bench.measuring import add_ignored, heading, repository, row, scratch, spread, timed
from bench.products import OpenCode, Pi, TinyHarness

STEPS, REST_SECONDS, IDLE_SECONDS = 10, 1.5, 5
_numbers = itertools.count()


def _write(product):
    return product.write(f"new{next(_numbers)}.txt", "Text.\n")


def _steps(product, call):
    product.model.plays(*(call() for _ in range(STEPS)))
    product.turn()
    assert len(product.model.times) == STEPS + 1
    return statistics.median(product.model.gaps())


def write_step(product):
    return _steps(product, lambda: _write(product))


def shell_step(product):
    return _steps(product, lambda: product.shell(f"echo {next(_numbers)}"))


def first_request(product):
    began = time.perf_counter()
    product.turn()
    return (product.model.times[0][0] - began) * 1000


def whole_turn(product, delay=0):
    product.model.plays(_write(product))
    product.model.delay = delay
    return _timed_turn(product) - 2000 * delay


def _timed_turn(product):
    taken = timed(product.turn)
    product.check()
    return taken


def four_at_once(product):
    def all_four():
        for session in sessions:
            product.begin(session)
        for session in sessions:
            product.wait(session)

    sessions = [product.open() for _ in range(4)]
    time.sleep(REST_SECONDS)
    product.model.delay = 1
    return timed(all_four)


def slow_turn(product):
    return whole_turn(product, 1)


def warm_one_shot(product):
    return timed(product.one_shot)


def cold_one_shot(product):
    product.stop()
    time.sleep(0.5)
    return timed(product.one_shot)


def version(product):
    return timed(lambda: product.run("--version"))


def attach(product):
    def tmux(*words):
        command = ["tmux", "-S", product.root / "tmux", *words]
        return subprocess.run(
            command, cwd=product.repository, env=product.env, capture_output=True, text=True
        ).stdout

    def until_usable():
        tmux("new-window", *product.attach())
        while product.prompt_sign not in tmux("capture-pane", "-p"):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    deadline = time.monotonic() + 30
    product.open()
    tmux("new-session", "-d", "-x", "120", "-y", "40", "cat")
    try:
        return timed(until_usable)
    finally:
        tmux("kill-server")


def idle_memory(product):
    time.sleep(IDLE_SECONDS)
    return product.memory()


def ready_memory(product):
    product.open()
    return idle_memory(product)


def memory(product):
    product.open()
    for _ in range(50):
        whole_turn(product)
    time.sleep(REST_SECONDS)
    return product.memory()


# Each with the largest share of OpenCode's figure that we aim for.
UNUSED = (
    ("Memory with no session, MiB", idle_memory, 0.5),
    ("Memory with a new session, MiB", ready_memory, None),
)
SMALL = (
    ("Write step", write_step, 0.12),
    ("Shell step", shell_step, 0.15),
    ("Prompt to first request", first_request, None),
    ("Turn with no tool", _timed_turn, 0.4),
    ("Turn with one write", whole_turn, None),
    ("Four sessions at once, 1 s a reply", four_at_once, 1),
    ("Terminal to a usable prompt", attach, None),
    ("`--version`", version, None),
    ("One-shot run, warm", warm_one_shot, 0.5),
    ("Memory after that and 50 turns, MiB", memory, 0.35),
    ("One-shot run, cold", cold_one_shot, 0.6),
)
BIG = (
    ("Write step, big", write_step, None),
    ("Shell step, big", shell_step, None),
    ("Turn with one write, big, less the model's 2 s", slow_turn, 1),
    ("One-shot run, warm, big", warm_one_shot, None),
)


def sample(case, product):
    product.model.plays()
    product.model.times.clear()
    product.model.delay = 0
    time.sleep(REST_SECONDS)
    return case(product)


def _compare(cases, options, *, big):
    with scratch() as root, contextlib.ExitStack() as running:
        products = []
        for kind in (TinyHarness, OpenCode, Pi):
            # pi keeps no snapshots, and so can work in the same checkout.
            checkout = (
                products[-1].repository
                if kind is Pi
                else repository(root / f"{kind.name}-repository", big=big)
            )
            products.append(
                product := running.enter_context(contextlib.closing(kind(root / kind.name, checkout)))
            )
            product.start()
            if cases[0] in UNUSED:
                continue
            product.open()
            if big and kind is not Pi:
                add_ignored(product.folder)
            whole_turn(product)
        for name, case, aim in cases:
            among = products if case in (write_step, shell_step, version) else products[:2]
            rounds = [
                [sample(case, product) for product in among]
                for _ in range(1 if "MiB" in name else options.runs)
            ]
            samples = list(zip(*rounds, strict=True))
            ours, theirs = map(statistics.median, samples[:2])
            verdict = "" if aim is None else f"{aim:.2f}" + (", **missed**" if ours / theirs > aim else "")
            if case in (write_step, shell_step) and ours > statistics.median(samples[2]):
                verdict += ", **slower than pi**"
            verdict = verdict.removeprefix(", ")
            row(name, *map(spread, samples), *[""] * (3 - len(samples)), f"{ours / theirs:.2f}", verdict)
            yield name, ours, theirs


def main(options):
    heading("Median ms (range)", "TinyHarness", "OpenCode", "pi", "Share", "Aim")
    results = []
    for cases, big in ((UNUSED, False), (SMALL, False), (BIG, True)):
        if chosen := [case for case in cases if re.search(options.only, case[0])]:
            results += _compare(chosen, options, big=big)
    if not options.only:
        (Path(__file__).parents[1] / "docs/images/speed.svg").write_text(chart.draw(results))
