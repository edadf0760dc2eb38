"""Sessions at once: what they share, and what they must not."""

import hashlib
import threading

import pytest
import trio
import trio.testing

from protocol import requests as q
from protocol.settings import CheckpointSettings
from supervisor.base.capacity import Capacity
from supervisor.checkpoints import store as stores
from supervisor.checkpoints.capture import Capture
from tests.support.crowd import Meeting, by_prompt
from tests.support.desk import eventually, put
from tests.support.model import call, fails, hangs, says


def send_to_new_sessions(desk, *prompts):
    sessions = [desk.open().id for _ in prompts]
    for session, prompt in zip(sessions, prompts, strict=True):
        desk.ask(q.Send(prompt, "key", session=session))
    return sessions


def endings(desk, sessions):
    return [desk.ask(q.Wait(session)).state for session in sessions]


def test_sessions_of_one_project_run_and_commit_at_once(desk):
    meeting = Meeting(4)
    names = ["apple", "pear", "plum", "quince"]
    by_prompt(desk, {name: [says(meeting, call("file_write", path=name, content="\n"))] for name in names})
    sessions = send_to_new_sessions(desk, *names)
    assert endings(desk, sessions) == ["completed"] * 4
    for session, name in zip(sessions, names, strict=True):
        assert desk.attend(desk.ask(q.Show(session))).committed() == [name]
        desk.assert_sound()


def test_sessions_of_one_project_are_made_at_once(desk):
    desk.open()
    made = []
    threads = [
        threading.Thread(target=lambda: made.append(desk.ask(q.NewSession(str(desk.repo))))) for _ in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({session.worktree for session in made}) == 8


@pytest.mark.parametrize(
    "settings", [{"provider": {"concurrency": 1}}, {"providers": {"openai": {"concurrency": 1}}}]
)
def test_a_request_waits_for_its_endpoint_and_says_for_whom(desk, settings):
    desk.configure(**settings)
    go_on = threading.Event()
    by_prompt(desk, {"slow": [says(go_on, "Slow.")]})
    [slow] = send_to_new_sessions(desk, "A slow one")
    desk.model.await_requests(1)
    [quick] = send_to_new_sessions(desk, "A quick one")
    waiting = desk.watch(lambda update: update.turns and update.turns[-1].progress).turns[-1]
    assert waiting.progress.endswith('first answers "A slow one".')
    assert (waiting.attempts, len(desk.model.requests)) == ([], 1)
    go_on.set()
    assert endings(desk, [slow, quick]) == ["completed"] * 2


def test_an_endpoint_is_free_while_a_command_runs(desk):
    desk.configure(provider={"concurrency": 1})
    by_prompt(desk, {"slow": [says(call("shell", command="touch began; sleep 900"))]})
    send_to_new_sessions(desk, "A slow one")
    eventually((desk.work / "began").exists)
    assert endings(desk, send_to_new_sessions(desk, "A quick one")) == ["completed"]


@pytest.mark.parametrize(("properties", "at_once"), [({"total_slots": 2}, 2), (None, 1)])
def test_a_local_server_gets_as_many_requests_as_it_has_slots(desk, properties, at_once):
    desk.forget_settings()
    desk.configure(
        backend="shed", providers={"shed": {"baseUrl": desk.model.url, "local": True, "model": "m"}}
    )
    desk.model.routes |= {"/props": properties} if properties else {}
    desk.model.plays(hangs())
    send_to_new_sessions(desk, *["Think."] * at_once)
    desk.model.await_requests(at_once)
    send_to_new_sessions(desk, "Wait.")
    desk.watch(lambda update: update.turns and "first answers" in (update.turns[-1].progress or ""))
    assert len(desk.model.requests) == at_once


def test_a_rate_limit_holds_back_other_sessions_too(desk):
    by_prompt(desk, {"first": [fails(429, "Rate limit reached.", Retry_After="50")]})
    other = desk.open().session
    send_to_new_sessions(desk, "The first")
    desk.watch(lambda update: update.turns and "Trying again" in (update.turns[-1].reason or ""))
    desk.attend(other).begin(prompt="Another")
    desk.watch(lambda update: update.turns and "rate limit" in (update.turns[-1].progress or ""))
    assert len(desk.model.requests) == 1


async def test_places_go_in_the_order_of_asking_and_fewer_after_a_rate_limit(autojump_clock):
    capacity = Capacity()
    began = []

    async def request(name):
        async with capacity.place(name, 4, lambda _: None):
            began.append((name, trio.current_time()))
            await trio.sleep(1)
            if name == "a":
                capacity.note_a_rate_limit(10)

    async with trio.open_nursery() as nursery:
        for name in "abcdefgh":
            nursery.start_soon(request, name)
            await trio.testing.wait_all_tasks_blocked()
            await trio.sleep(0.01)
    assert [name for name, _ in sorted(began, key=lambda entry: entry[::-1])] == list("abcdefgh")
    assert [round(at) for _, at in began] == [0, 0, 0, 0, 11, 11, 12, 12]


def test_a_days_ceiling_holds_when_turns_race(desk):
    desk.configure(budget={"dayTokens": 70})
    go_on = threading.Event()
    desk.model.plays(says(go_on, "Spent."))
    sessions = send_to_new_sessions(desk, "One", "Two", "Three")

    def waiting():
        return sum("ceiling" in (desk.ask(q.Show(name)).turns[0].progress or "") for name in sessions)

    eventually(lambda: waiting() == 2)
    go_on.set()
    assert sorted(endings(desk, sessions)) == ["completed", "interrupted", "interrupted"]
    assert len(desk.model.requests) == 1


def test_status_lists_every_worker_and_one_is_killed_by_its_session(desk):
    go_on = threading.Event()
    desk.model.plays(says(go_on, "Done."))
    sessions = send_to_new_sessions(desk, "One", "Two")
    desk.model.await_requests(2)
    status = desk.json("status")
    assert {worker["session"] for worker in status["workers"]} == set(sessions)
    assert status["worker_pid"] == status["workers"][0]["pid"]
    assert "nothing was killed" in desk.cli("kill-worker", desk.open().id).stderr
    desk.json("kill-worker", sessions[1][:8])
    go_on.set()
    assert [desk.ask(q.Wait(session)).resumes for session in sessions] == [0, 1]


def test_a_long_checkpoint_lets_another_sessions_through(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_TURN_SECONDS", 0)
    store = stores.Store(tmp_path / "objects.db")
    large = bytes(3 * stores.LARGE_BYTES)
    put(tmp_path / "slow/large", large)
    put(tmp_path / "quick/small", "Small.")
    quick_is_done = threading.Event()

    def take_the_quick_one():
        Capture(store, "quick", CheckpointSettings(), lambda: None).take(tmp_path / "quick", "head", b"")
        quick_is_done.set()

    other = threading.Thread(target=take_the_quick_one)
    seen_unfinished = []

    def between_parts():
        """The other starts once a part of the large file has been written."""
        if not other.ident and store.database.execute("SELECT 1 FROM objects").fetchone():
            other.start()
        while other.ident and not quick_is_done.is_set():
            store.let_others_in()
        seen_unfinished.append(quick_is_done.is_set() and not store.has(hashlib.sha256(large).digest()))

    Capture(store, "slow", CheckpointSettings(), between_parts).take(tmp_path / "slow", "head", b"")
    other.join()
    assert any(seen_unfinished)
    with store.reading():
        assert store.get(hashlib.sha256(large).digest()) == large
    store.close()
