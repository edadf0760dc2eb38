"""Eight sessions at once, turn after turn, while another thread kills their processes at random.

The seed fixes the victims and the pauses. Where a kill lands still depends on the machine's timing.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import http.client
import random
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from protocol import requests as q
from protocol.errors import Refusal
from tests.supervisor.scheduler import invariants
from tests.support.desk import Desk, kill
from tests.support.forkserver import ForkServer

SESSIONS = 8
TURNS_FOR_EACH_SESSION = 6
KINDS_OF_TURN = {"Mark": "plain", "Delegate": "with subagents", "Serve": "with a background process"}
VICTIMS = {"worker": 28, "supervisor": 8, "worker+supervisor": 2, "gateway": 1, "gateway+supervisor": 1}
"""How often each is chosen. A supervisor's death cuts off every session, and a worker's only one."""
RECORDS_BETWEEN_KILLS = 28
FAULTS = ("lost", "repeated", "other faults")
FAULTS_TO_STOP_AT = 5


def strike(desk, victims, dice):
    """Returns the roles that were really killed."""
    try:
        status = desk.client().ask(q.GetStatus())
        if "gateway" in victims:
            with contextlib.closing(
                http.client.HTTPConnection(urlsplit(status.url).netloc, timeout=30)
            ) as page:
                page.request("GET", "/")
                page.getresponse()
            status = desk.client().ask(q.GetStatus())
        pids = {role: getattr(status, f"{role}_pid") for role in victims}
        if "worker" in victims and status.workers:
            pids["worker"] = dice.choice(status.workers).pid
        found = {role: psutil.Process(pid) for role, pid in pids.items() if pid}
    except (Refusal, OSError, psutil.NoSuchProcess):
        return []
    for process in found.values():
        kill(process)
    return list(found)


def killer(desk, dice, done, wanted, tally):
    """Most of a turn is spent starting processes, so kills are timed from records and not from the clock."""

    counted = collections.defaultdict(lambda: (0, 0))

    def records():
        for trace in desk.home.state.glob("sessions/*/trace.jsonl"):
            size, _ = counted[trace]
            if (grown := trace.stat().st_size) != size:
                counted[trace] = grown, trace.read_bytes().count(b"\n")
        return sum(lines for _, lines in counted.values())

    while tally["kills"] < wanted:
        due = records() + dice.randint(1, RECORDS_BETWEEN_KILLS)
        pause = dice.expovariate(100)
        [victims] = dice.choices(list(VICTIMS), list(VICTIMS.values()))
        while records() < due:
            if done.wait(0.02):
                return
        time.sleep(pause)
        killed = strike(desk, victims.split("+"), dice)
        tally.update(killed + ["kills"] * bool(killed))


def one_session(user, dice, wanted, tally):
    counts = collections.Counter()
    for number in range(TURNS_FOR_EACH_SESSION):
        if tally["kills"] < wanted or not number:
            [verb] = dice.choices(list(KINDS_OF_TURN), (3, 1, 1))
            turn = user.see_through(f"turn{number}", verb)
            counts.update(["turns", f"turns {turn.state}", f"turns {KINDS_OF_TURN[verb]}"])
            if turn.state == "completed" and (kind := dice.choice([q.Apply, q.Merge, None])):
                user.bring_home(kind)
                counts["applies" if kind is q.Apply else "merges"] += 1
            counts["uncertain operations"] += sum(
                operation.state == "unknown" for operation in turn.operations
            )
    return counts


@contextlib.contextmanager
def kept_after_a_fault(forks):
    root = Path(tempfile.mkdtemp(prefix="tinyharness-soak-")).resolve()
    with contextlib.closing(Desk(root, forks)) as desk:
        try:
            yield desk
        except Exception as error:
            subprocess.run(["cp", "-a", root, f"{root}-kept"], capture_output=True)
            error.add_note(f"Its journals and files are in {root}-kept.")
            raise


def one_service(dice, wanted, tally, forks):
    with kept_after_a_fault(forks) as desk:
        desk.env["APPROVAL_POLICY"] = dice.choice(["always", "never"])
        users = invariants.users_of_one_service(desk, SESSIONS)
        done = threading.Event()
        thread = threading.Thread(
            target=killer, args=(desk, random.Random(dice.random()), done, wanted, tally)
        )
        thread.start()
        try:
            with concurrent.futures.ThreadPoolExecutor(SESSIONS) as pool:
                working = [
                    pool.submit(one_session, user, random.Random(dice.random()), wanted, tally)
                    for user in users
                ]
                counts = [future.result() for future in working]
        finally:
            done.set()
            thread.join()
        tally.update(sum(counts, collections.Counter()))
        invariants.check(*users)


def lane(seed, wanted, is_forked):
    with contextlib.closing(ForkServer()) if is_forked else contextlib.nullcontext() as forks:
        return sessions(seed, wanted, forks)


def sessions(seed, wanted, forks):
    dice, tally = random.Random(seed), collections.Counter()
    while tally["kills"] < wanted:
        try:
            one_service(dice, wanted, tally, forks)
        except Exception as error:
            traceback.print_exc()
            tally[
                next((kind for kind in ("lost", "repeated") if str(error).startswith(kind)), "other faults")
            ] += 1
            if sum(tally[kind] for kind in FAULTS) >= FAULTS_TO_STOP_AT:
                break
        print(f"lane {seed}: {tally['kills']} of {wanted} kills", flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--lanes", type=int, default=1, help="services that run side by side")
    parser.add_argument("--fork", action="store_true", help="skip the imports of each new process")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    shares = [len(range(n, options.kills, options.lanes)) for n in range(options.lanes)]
    with concurrent.futures.ProcessPoolExecutor(options.lanes) as pool:
        tally = sum(
            pool.map(
                lane,
                [f"{options.seed}.{n}" for n in range(options.lanes)],
                shares,
                [options.fork] * options.lanes,
            ),
            collections.Counter(),
        )
    faults = {kind: tally.pop(kind, 0) for kind in FAULTS}
    print(", ".join(f"{count} {what}" for what, count in [*sorted(tally.items()), *faults.items()]))
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
