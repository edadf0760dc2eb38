"""What the service holds while nobody uses it."""

from protocol import requests as q
from tests.support.desk import eventually
from tests.support.model import writes


def workers_of(desk):
    children = desk.process("supervisor").children(recursive=True)
    return [child for child in children if child.status() != "zombie" and child.cmdline()[-1:] == ["worker"]]


def test_an_unused_service_holds_no_worker_and_still_runs_the_next_turn(desk):
    desk.forks = None
    assert desk.json("start")["gateway_pid"] is None
    assert workers_of(desk) == []

    desk.open()
    eventually(lambda: len(workers_of(desk)) == 2)
    desk.turn(writes("a"))


def test_the_spare_worker_ends_once_the_service_is_no_longer_used(desk):
    desk.instruments = [["tests.support.impatience:shorten_the_time_that_workers_are_kept_ready"]]
    desk.open().turn(writes("a"))
    supervisor = desk.process("supervisor")
    pid_files = desk.home.run / "children"

    eventually(lambda: not any(pid_files.iterdir()))
    desk.turn(writes("b"))
    assert desk.committed() == ["b"]
    assert desk.ask(q.GetStatus()).supervisor_pid == supervisor.pid
