"""The crash matrix for hooks and MCP calls. One session takes one turn for each point."""

import contextlib
import itertools

import pytest

from protocol import requests as q
from tests.supervisor.scheduler.director import Director, distinct
from tests.supervisor.scheduler.invariants import User
from tests.support.extensions import hook, orchard
from tests.support.model import assert_well_formed, uses

EVENTS = ("PreToolUse", "PostToolUse", "Stop")
MARK = "echo $SMALL_HARNESS_HOOK_EVENT $SMALL_HARNESS_TURN_ID >> marks.log"
# The rest of a turn's points are the main matrix's.
_THEIRS = (
    "operation_proposed",
    "intent_committed",
    "operation_ended",
    "heeded",
    "shell",
    "mcp",
    "sandbox.runner",
)


@pytest.mark.timeout(600)
def test_no_hook_and_no_server_call_is_lost_or_repeated(
    make_desk, forks_with_mcp, record_property, pytestconfig, sampled
):
    desk, numbers = make_desk(forks=forks_with_mcp), itertools.count(1)
    desk.configure(
        hooks=dict.fromkeys(EVENTS, hook(MARK)), mcpServers={"o": orchard()}, rules={"allow": ["mcp__*"]}
    )
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        user = User(desk.open({".gitignore": "*.log\n", "README.md": ""}))

        def play(*crashes):
            number = next(numbers)
            desk.model.plays(uses("mcp__o__sh", line=f"echo call {number} >> marks.log"))
            desk.command("/mcp restart")
            with director.watching(*crashes):
                user.ask(q.Send("Mark.", str(number), session=desk.id))
                turn = user.finish()
            assert turn.state == "completed", crashes
            assert not director.crashes, crashes
            marks = (desk.work / "marks.log").read_text().splitlines()
            for name in (*EVENTS, "call"):
                states = [
                    op.state
                    for op in turn.operations
                    if (op.summary.startswith(name) if name in EVENTS else op.tool)
                ]
                assert marks.count(f"{name} {number}") <= 1, f"repeated: {name}, {crashes}"
                assert len(states) <= 1, f"repeated: {name}, {crashes}"
                assert marks.count(f"{name} {number}") >= states.count("succeeded"), (
                    f"lost: {name}, {crashes}"
                )
                assert states or name == "PostToolUse", f"skipped: {name}, {crashes}"
            assert_well_formed(desk.model.requests[-1])

        play()
        play()
        crashes = director.acts[0] if pytestconfig.getoption("--every-crash") else distinct(director.acts[0])
        crashes = [
            crash for crash in crashes if crash.victim == "supervisor" and crash.point.label.endswith(_THEIRS)
        ]
        assert {"effect mcp", "effect shell", "journal hooks_heeded"} <= {
            crash.point.label for crash in crashes
        }
        crashes = sampled(crashes)
        for crash in crashes:
            play(crash)
        desk.assert_sound()
    record_property("crashes around hooks and MCP calls", len(crashes))
