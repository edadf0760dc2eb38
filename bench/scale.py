"""How our own costs grow: with history, sessions, files, turns and time."""

import contextlib
import json
import os
import random
import re
import sqlite3
import statistics
import time
import urllib.request
from functools import partial
from pathlib import Path

import psutil

from bench import peers
from bench.histories import halt, lengthen, multiply
from bench.measuring import add_ignored, heading, repository, row, scratch, spread, timed
from bench.products import TinyHarness
from bench.quality import read, session_of
from protocol import requests as q
from protocol.settings import CheckpointSettings
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.store import Store
from supervisor.recall import store as recall_store
from supervisor.recall.search import Filters, search
from tests.support.desk import put
from tests.support.model import runs

SIZES, IDLE_SECONDS = (100, 1000), 60


@contextlib.contextmanager
def _product(*, big=False):
    with (
        scratch() as root,
        contextlib.closing(TinyHarness(root / "home", repository(root / "repository", big=big))) as product,
    ):
        # So that no history is compacted.
        product.desk.configure(models={"scripted": {"contextTokens": 100_000_000}})
        yield product


def _growth(name, small, large, aim=""):
    row(name, spread(small), spread(large), f"{statistics.median(large) / statistics.median(small):.1f}", aim)


def history(count):
    steps, sizes = [], []
    for turns in SIZES:
        with _product() as product:
            lengthen(product.desk, turns)
            product.start()
            steps.append([peers.sample(peers.write_step, product) for _ in range(count)])
            sizes.append([len(json.dumps(product.model.requests[-1])) / 1000])
    _growth("Write step, ms: 100 and 1,000 turns", *steps, "1.5, or as the request")
    _growth("Its request, KB", *sizes)


def _cold_start(desk):
    halt(desk)
    return timed(partial(desk.json, "start"))


def _in_turn(measure, desks, count):
    """The sizes alternate, so a machine that drifts affects both alike."""
    return zip(*([measure(desk) for desk in desks] for _ in range(count)), strict=True)


def sessions(count):
    with _product() as few, _product() as many:
        desks = few.desk, many.desk
        for desk, size in zip(desks, SIZES, strict=True):
            multiply(desk, size)
            assert len(desk.ask(q.ListSessions())) == size
        _growth("`start`, ms: 100 and 1,000 sessions", *_in_turn(_cold_start, desks, count), "1.5")
        time.sleep(3)
        lists = _in_turn(
            lambda desk: timed(partial(desk.cli, "sessions", "--json", check=True)), desks, count
        )
        _growth("`sessions`, ms", *lists, "1.5")


def long_use(_):
    memory, journal = [], []
    with _product() as product:
        product.start()
        product.open()
        for turns in (50, 450):
            for _ in range(turns):
                peers.whole_turn(product)
            time.sleep(peers.REST_SECONDS)
            memory.append([product.memory()])
            journal.append([_bytes_of(Path(product.desk.session.journal)) / 1000])
    _growth("Memory, MiB: 50 and 500 turns of one session", *memory, "1.0")
    _growth("Journal, KB", *journal, "10")


def many_sessions(_):
    """Only the latest few stay in memory, so any growth here is a leak."""
    memory = []
    with _product() as product:
        product.start()
        for count in (10, 40):
            for _ in range(count):
                product.open()
                for _ in range(10):
                    peers.whole_turn(product)
            time.sleep(peers.REST_SECONDS)
            memory.append([product.memory()])
    _growth("Memory, MiB: 100 and 500 turns, ten to a session", *memory, "1.0")


def _bytes_of(database):
    """Without its log, which is reused."""
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


def big_repository(count):
    def first_checkpoint(number):
        with contextlib.closing(Store(product.root / f"store-{number}")) as store:
            capture = Capture(store, "first", CheckpointSettings(), lambda: None)
            return timed(lambda: capture.take(product.folder, "", b""))

    def undo(number):
        product.model.plays(runs(f"for file in src/a0/b0/*; do echo {number} >> $file; done"))
        product.turn()
        assert len(product.desk.committed()) == 10
        return timed(product.undo)

    with _product(big=True) as product:
        product.start()
        product.open()
        add_ignored(product.folder)
        row("First checkpoint, big, ms", "", spread(list(map(first_checkpoint, range(count)))), "", "5,000")
        row("Undo of ten files, big, ms", "", spread(list(map(undo, range(count)))), "", "1,500")


def ignored_files(_):
    def cpu_ms(action):
        before = sum(product.server.cpu_times()[:4])
        action()
        return (sum(product.server.cpu_times()[:4]) - before) * 1000

    def turn(command):
        product.model.plays(runs(command))
        product.turn()

    def stored():
        return sum(map(_bytes_of, product.desk.home.state.glob("checkpoints/*.db"))) / 1000

    with _product() as product:
        product.start()
        product.open()
        turn("mkdir ignored; head -c 100000000 /dev/urandom > ignored/large")
        before = stored()
        assert before > 100_000
        turn("echo >> ignored/large")
        row("Stored for one byte more in a 100 MB file, KB", "", f"{stored() - before:,.0f}", "", "2,000")
        twenty = "for f in {1..20}; do echo $d $f > $d/$f; done"
        script = f"cd ignored; for d in {{1..2500}}; do mkdir $d; {twenty}; done"
        making = cpu_ms(lambda: turn(script))
        undoing = cpu_ms(product.undo)
        assert not (product.folder / "ignored/1").exists()
        _growth(
            "The service's CPU, ms: making 50,000 ignored files, and undoing that", [making], [undoing], ""
        )


def dirty_start(count):
    def start(*, dirty):
        desk.git("reset", "-q", "--hard")
        desk.git("clean", "-qfd")
        for name in (
            ("README.md", "src/a0/b0/file0.py", "src/a9/b900/file9000.py", "notes.txt") if dirty else ()
        ):
            put(desk.repo / name, "Half done.\n")
        desk.git("add", "README.md")
        os.sync()
        return timed(product.open)

    with _product(big=True) as product:
        desk = product.desk
        product.start()
        start(dirty=False)
        clean, dirty = _in_turn(lambda is_dirty: start(dirty=is_dirty), (False, True), count)
    row(
        "`new`, big, ms: clean, and with four dirty files",
        spread(clean),
        spread(dirty),
        f"{statistics.median(dirty) / statistics.median(clean):.2f}",
        "1.2",
    )


def idle(_):
    def seconds_used():
        return sum(
            sum(each.cpu_times()[:4]) for each in (product.server, *product.server.children(recursive=True))
        )

    with _product() as product:
        product.start()
        product.open()
        peers.whole_turn(product)
        with contextlib.suppress(OSError):  # Any request starts the gateway.
            urllib.request.urlopen(product.desk.ask(q.GetStatus()).url).close()
        assert psutil.pid_exists(product.desk.ask(q.GetStatus()).gateway_pid)
        time.sleep(3)
        before = seconds_used()
        time.sleep(IDLE_SECONDS)
        row(
            "Idle for a minute, % of a core",
            "",
            f"{(seconds_used() - before) / IDLE_SECONDS * 100:.2f}",
            "",
            "0.5",
        )


def recall(_):
    """A turn is two messages. All are remixed from the same few, so that every word is a common one."""
    items, chance, times = read("recall.jsonl"), random.Random(0), []
    with scratch() as root:
        store = recall_store.Store(root / "recall.db")
        for numbers in (range(50), range(50, 500)):
            for number in numbers:
                turns = [{part: chance.choice(items)[part] for part in items[0]} for _ in range(100)]
                store.put_session(session_of(f"s{number}", turns), "")
            times.append([timed(partial(search, store.database, it["query"], Filters(), 10)) for it in items])
    _growth("Recall, ms: 10,000 and 100,000 messages", *times, "50 ms")


def main(options):
    heading("Median (range)", "Small", "Large", "Ratio", "Aim")
    for case in (
        history,
        sessions,
        long_use,
        many_sessions,
        big_repository,
        ignored_files,
        dirty_start,
        idle,
        recall,
    ):
        if re.search(options.only, case.__name__):
            case(options.runs)
