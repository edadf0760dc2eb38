import os
import stat
import subprocess

import pytest

from protocol import requests as q
from tests.supervisor.sandbox.lies import LIES
from tests.support.desk import eventually, is_gone, kill
from tests.support.model import call, runs, says, writes
from tests.support.needs import need


@pytest.mark.parametrize("lie", LIES)
def test_a_worker_that_lies_is_ended_and_nothing_comes_of_it(desk, lie):
    desk.instruments = [["tests.supervisor.sandbox.lies:tell", lie]]
    asked = call("list_dir") if lie == "unknown operation" else call("file_write", path="a", content="")
    turn = desk.open().turn(says("Writing.", asked), state="failed")
    assert LIES[lie][1] in turn.reason
    assert not any(operation.state == "succeeded" for operation in turn.operations)
    assert not (desk.work / "a").exists()
    desk.assert_sound()


@pytest.mark.parametrize(("level", "outcome"), [("full", "no no"), ("reduced", "no no"), ("none", "yes yes")])
def test_a_subverted_worker_can_neither_write_outside_nor_read_our_state(desk_at, level, outcome):
    desk = desk_at(level)
    desk.stop()
    targets = [str(desk.root / "outside"), str(desk.home.run / "token")]
    desk.instruments += [["tests.supervisor.sandbox.lies:skip_the_checks", *targets]]
    assert desk.open().turn().answer == outcome


def test_forkservers_share_nothing_with_a_turn_and_may_be_killed_under_it(plain_desk):
    desk = plain_desk.open()
    desk.begin(runs("touch began; until [ -e go ]; do sleep 0.01; done"), writes("a"))
    eventually((desk.work / "began").exists)
    forkservers, worker = desk.process("supervisor").children(), desk.process("worker")
    assert sorted(server.cmdline()[-1] for server in forkservers) == ["worker", "worker.sandbox.runner"]
    assert {file.path for file in worker.open_files()} & {
        file.path for server in forkservers for file in server.open_files()
    } == {str(desk.home.log_file)}
    for server in forkservers:
        kill(server)
    (desk.work / "go").touch()
    desk.wait("completed")
    desk.turn(writes("b"))
    family = desk.process("supervisor").children(recursive=True)
    desk.stop()
    assert all(map(is_gone, family))


def test_state_and_keys_are_private_whatever_the_umask(plain_desk):
    desk = plain_desk
    desk.home.state.mkdir(mode=0o755)
    assert desk.cli("start", umask=0).returncode == 0
    desk.ask(q.SaveSetup("openai", desk.model.url, "scripted", "never", store_key=True))
    desk.open().turn(writes("a"))
    assert desk.home.auth_file.exists()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) & 0o77 for path in desk.home.state.iterdir()}
    assert modes == dict.fromkeys(modes, 0)


def test_another_user_cannot_use_the_control_socket(make_desk):
    need(os.getuid() == 0, "root, to be another user")
    desk = make_desk()
    desk.start()
    desk.home.state.chmod(0o755)

    def may_write(path):
        check = ["test", "-w", path]
        return subprocess.run(check, cwd=desk.home.state, user=65534, extra_groups=[]).returncode == 0

    (desk.home.state / "open-to-all").touch()
    (desk.home.state / "open-to-all").chmod(0o666)
    assert may_write("open-to-all")
    assert not may_write("run/control.sock")
