"""No command uses up the machine's memory or the journal's disk."""

import os
import subprocess
import threading

import pytest

from supervisor.processes.watchdog import machine_memory
from tests.support.desk import eventually, is_gone
from tests.support.model import runs, says, writes
from tests.support.needs import need

HOLDS_MEMORY = "python3 -c \"import time; held = b'x' * {}; time.sleep(600)\""


@pytest.fixture
def tight(desk):
    """About 100 MiB is too much, whatever the machine's size."""
    desk.configure(limits={"memoryPercent": 100 * 100 * 2**20 / machine_memory()})
    return desk.open()


@pytest.fixture
def on_a_small_disk(scratch, make_desk):
    need(os.geteuid() == 0, "root, to mount a small disk")
    disk = scratch / "limited"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    desk = make_desk(state=disk / "state").open()
    yield desk
    if desk.client().is_running():  # Its socket is on the disk, so it could not be stopped afterwards.
        desk.stop()
    subprocess.run(["umount", "--lazy", disk], check=True)
    disk.rmdir()


def test_commands_that_together_hold_too_much_memory_are_ended_and_the_turn_goes_on(tight):
    one = HOLDS_MEMORY.format(60 * 2**20)
    ended, after = tight.shell(f"echo begun; {one} & {one}", "echo fine")
    assert ("of memory" in ended["error"], after["output"]) == (True, "fine\n")
    assert tight.commands("held") == []


def test_pages_that_processes_share_count_once(tight):
    forks = "import os, time; held = b'x' * 50 * 2**20; os.fork(); os.fork(); time.sleep(0.5)"
    assert tight.shell(f'python3 -c "{forks}"')[0]["exitCode"] == 0


def test_a_process_in_the_background_is_ended_and_the_model_and_the_user_are_told(tight):
    ended = threading.Event()
    waits = f"(until [ -e go ]; do sleep 0.02; done; {HOLDS_MEMORY.format(200 * 2**20)}) > /dev/null &"
    tight.begin(runs(waits), says("Waiting.", ended, *writes("a.txt").events[:1]))
    tight.await_text("Waiting.")
    waiting = tight.commands("held")
    (tight.work / "go").touch()
    eventually(lambda: all(map(is_gone, waiting)))
    # The script starts again after each message, and must not start the process again.
    tight.model.script = []
    ended.set()
    assert "of memory" in tight.wait("completed").asides[0].text
    assert "of memory" in tight.model.heard()


@pytest.mark.parametrize("fills", ["yes > big", "cat /dev/zero > big; sleep 600"])
def test_a_command_that_fills_the_disk_is_ended_and_the_service_goes_on(on_a_small_disk, fills):
    desk = on_a_small_disk
    ended, removed = desk.shell(fills, "rm big; echo done > a.txt")
    assert ("MiB were free on the disk" in ended["error"], removed["exitCode"]) == (True, 0)
    assert desk.committed() == ["a.txt"]
    desk.assert_sound()
