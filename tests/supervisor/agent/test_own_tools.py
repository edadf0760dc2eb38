import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.config.own_tools import definitions, folders
from tests.support.desk import KEY, eventually, put, snapshot
from tests.support.extensions import notices
from tests.support.model import says, uses

MANUAL = Path(__file__).parents[3] / "docs/own-tools.md"
EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", MANUAL.read_text(), re.DOTALL))
SH = '''
import subprocess
ACCESS = {}
def sh(line: str) -> str:
    """Run a line."""
    print("This is no part of the result.")
    return subprocess.getoutput(line)
'''


def give(desk, **files):
    for name, text in files.items():
        put(desk.home.config / "tools" / ".".join(name.rsplit("_", 1)), text)


def offered(desk):
    tools = (tool["function"] for tool in desk.model.requests[-1]["tools"])
    return {tool["name"]: tool for tool in tools if tool["name"].startswith("my__")}


def test_the_manuals_examples_are_picked_up_without_a_restart_and_a_write_is_committed_and_undone(desk):
    desk.open({"src/a.py": "x = 1\n# TODO: prune\n"}).turn()
    before = desk.everything()
    give(desk, todos_py=EXAMPLES["python"], stamp_json=EXAMPLES["json"], stamp_sh=EXAMPLES["sh"])
    desk.turn(uses("my__todos", pattern="src/*.py", limit="5"), uses("my__stamp", number="1.2"))
    assert desk.model.results()[-2:] == ['["src/a.py:2: # TODO: prune"]', "It is now 1.2.\n"]
    assert offered(desk)["my__todos"]["parameters"] == {
        "type": "object",
        "properties": {
            "pattern": {"type": "string", "description": "A glob, such as src/**/*.py"},
            "limit": {"type": "integer", "default": 20},
        },
        "required": ["pattern"],
    }
    assert desk.committed() == ["VERSION"]
    desk.do(q.Undo)
    assert desk.everything() == before
    desk.assert_sound()


@pytest.mark.parametrize("access", [[], ["write"], ["network"]], ids=str)
def test_the_sandbox_holds_a_tool_to_what_it_declares(desk, access):
    give(desk, sh_py=SH.format(access))
    desk.configure(rules={"allow": ["my__*"]})
    put(desk.root / "user/diary", "Dear diary")
    source = snapshot(desk.open().repo)
    port = desk.model.url.split(":")[2].removesuffix("/v1")
    code = f'import socket; socket.create_connection(("127.0.0.1", {port})); print("re" + "ached")'
    connects = f"python -ISc '{code}'"
    desk.command(f"/ports allow {port}")
    desk.turn(
        uses("my__sh", line=f"touch pear {desk.repo}/out; cat ~/diary; env; sleep 619 >/dev/null 2>&1 &")
    )
    assert (desk.work / "pear").exists() == ("write" in access)
    assert snapshot(desk.repo) == source
    assert desk.commands("sleep 619") == []
    assert not any(text in desk.model.heard() for text in ("Dear diary", KEY, "no part of the result"))
    desk.turn(uses("my__sh", line=connects))
    assert ("reached" in desk.model.results()[-1]) == bool(access)


def test_it_asks_by_what_it_declares_and_obeys_rules_and_the_plan_agent(desk):
    tools = {
        name: SH.format(access).replace("def sh", f"def {name}")
        for name, access in {"look": [], "change": ["write"], "call": ["network"]}.items()
    }
    give(desk, **{f"{name}_py": text for name, text in tools.items()})
    desk.env["APPROVAL_POLICY"] = "always"
    calls = [uses(f"my__{name}", line="true") for name in tools]
    assert desk.open().turn(*calls, state="awaiting_approval").pending.tool == "my__change"
    assert "network" in desk.allow("awaiting_approval").pending.risk
    desk.allow("completed")
    assert desk.turn(*calls, allow_tools=True, state="awaiting_approval").pending.tool == "my__call"
    desk.deny("completed")

    desk.configure(rules={"deny": ["edit", "network", "my__look"]})
    assert [operation.state for operation in desk.turn(*calls).operations] == ["denied"] * 3
    desk.configure()
    desk.turn(says("A plan."), agent="plan")
    assert list(offered(desk)) == ["my__call", "my__look"]


def test_a_broken_tool_spoils_only_itself_and_none_is_imported_to_be_listed(desk):
    marker = desk.root / "imported"
    give(
        desk,
        sh_py=SH.format([]),
        torn_py="def torn(:",
        nosy_py=f'open({str(marker)!r}, "w")\ndef nosy():\n    "Pry."',
        slow_py='import time\nTIMEOUT_SEC = 0.5\ndef slow():\n    "Wait."\n    time.sleep(620)',
    )
    calls = (
        uses("my__nosy"),
        uses("my__slow"),
        uses("my__sh", line=7.5),
        uses("my__sh"),
        uses("my__sh", line="echo well"),
    )
    [notice] = notices(desk.open().turn(*calls))
    assert "torn.py, line 1" in notice
    nosy, slow, mistyped, missing, well = desk.results()
    assert "Error" in nosy["error"]
    assert not marker.exists()
    assert "after 0.5 s" in slow["error"]
    assert "Bad argument line" in mistyped["error"]
    assert "line is missing" in missing["error"]
    assert well == {"output": "well"}
    assert notices(desk.turn(says("Done."))) == []
    assert "torn.py" in desk.command("/tools")
    assert "torn.py" in desk.cli("doctor").stdout


def test_an_argument_that_allows_none_gets_it_when_it_is_null_or_missing(desk):
    give(desk, show_py='def show(a: str | None, b: int | None = 5):\n    "Show."\n    return repr((a, b))')
    desk.open().turn(uses("my__show", a=None, b=None), uses("my__show"))
    assert desk.model.results() == ["(None, 5)"] * 2
    assert not offered(desk)["my__show"]["parameters"].get("required")


TYPED = """
from __future__ import annotations
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from collections.abc import Sequence
    from decimal import Decimal
    from pathlib import Path
def show(value: {}) -> Decimal:
    return repr(value)
"""


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("str | Path", "a", "'a'"),
        ("Path | list[Path]", ["a"], "[PosixPath('a')]"),
        ("list[str] | list[int]", [1], "[1]"),
        ("int | str", "5", "'5'"),
        ("int | None", "5", "5"),
        ("dict[str, Sequence[Path | int]]", {"a": ["b", 1]}, "{'a': [PosixPath('b'), 1]}"),
        (
            "int | list[str | Path]",
            "a",
            "Bad argument value: Expected `int`, got `str`. Expected `array`, got `str`\n",
        ),
    ],
)
def test_an_argument_gets_the_member_of_a_union_that_fits(tmp_path, kind, value, said):
    file = put(tmp_path / "show.py", TYPED.format(kind))
    command = [sys.executable, "-m", "worker.own_tool", file, "show"]
    done = subprocess.run(
        command, input=json.dumps({"value": value}), text=True, capture_output=True, check=False
    )
    assert done.stdout + done.stderr == said


def test_a_projects_tools_come_from_the_checkout_and_are_trusted_by_their_hash(desk):
    name = ".tinyharness/tools/greet.py"
    greet = 'from _words import WORD\ndef greet() -> str:\n    "Greet."\n    return WORD + "{}"'
    desk.open({name: greet.format(""), ".tinyharness/tools/_words.py": "WORD = 'Hello'"}).turn()
    assert offered(desk) == {}
    assert any(name in line for line in desk.json("trust", desk.repo)["settings"])
    put(desk.work / name, greet.format(" from the worktree"))
    desk.turn(uses("my__greet"))
    assert desk.model.results()[-1] == "Hello"

    desk.turn(uses("question", question="Now?"), uses("my__greet"), state="awaiting_answer")
    put(desk.repo / ".tinyharness/tools/_words.py", "WORD = 'Changed'")
    desk.change(q.AnswerQuestion, "Yes", state="completed")
    assert desk.model.results()[-1] == "Hello"
    desk.turn(says("Done."))
    assert offered(desk) == {}


def test_a_projects_tools_are_said_to_wait_until_it_is_trusted(desk):
    waiting = "The project's tools wait for `tinyharness trust`."
    desk.open({".tinyharness/tools/sh.py": SH.format([])})
    desk.cwd = desk.repo
    assert waiting in desk.command("/tools")
    assert waiting in desk.cli("doctor").stdout
    desk.json("trust", desk.repo)
    assert waiting not in desk.command("/tools")


@pytest.mark.parametrize(("access", "state"), [([], "completed"), (["write"], "needs_attention")])
def test_after_a_crash_a_tool_that_reads_runs_again_and_one_that_writes_is_put_to_the_user(
    desk, access, state
):
    give(desk, sh_py=SH.format(access))
    desk.open().begin(
        uses("my__sh", line="echo >> $TMPDIR/runs; [ $(wc -l < $TMPDIR/runs) = 2 ] || sleep 621")
    )
    eventually(lambda: [found for found in desk.commands("sleep 621") if found.name() == "sleep"])
    desk.kill("supervisor")
    turn = desk.wait(state)
    assert [operation.state for operation in turn.operations] == (
        ["uncertain"] if access else ["cancelled", "succeeded"]
    )


def test_tools_travel_in_a_profile_and_wait_for_trust(desk):
    give(desk, stamp_json=EXAMPLES["json"], stamp_sh=EXAMPLES["sh"])
    archive = desk.root / "profile.tar.gz"
    desk.json("profile", "export", archive)
    change = desk.json("profile", "import", archive, "--into", "other")
    assert change["untrusted"] == ["tools/stamp.json", "tools/stamp.sh"]
    desk.json("profile", "use", "other")
    desk.open().turn()
    assert offered(desk) == {}
    desk.json("profile", "trust", "other")
    desk.turn(uses("my__stamp", number="3"))
    assert desk.committed() == ["VERSION"]


def found_in(tmp_path, files):
    for name, content in files.items():
        put(tmp_path / name, content)
    return definitions.in_folders([folders.read(tmp_path, within=tmp_path)])


@pytest.mark.parametrize(
    "save", [lambda text: text.encode("utf-8-sig"), lambda text: f"\n{text}".replace("\n", "\r\n")]
)
def test_files_as_people_save_them_give_the_same_tools(tmp_path, save):
    files = {"todos.py": EXAMPLES["python"], "stamp.json": EXAMPLES["json"]}
    clean = found_in(tmp_path / "a", files | {"stamp.sh": ""})
    saved = {name.replace(".py", ".PY"): save(text) for name, text in files.items()}
    other = found_in(tmp_path / "b", saved | {"stamp.sh": ""})
    assert len(clean.by_name) == 2
    assert [own.tool for own in other.by_name.values()] == [own.tool for own in clean.by_name.values()]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.py": "def a(x): 'Doc.'"}, "x needs a type"),
        ({"a.py": "def a(x: int): pass"}, "needs a docstring"),
        ({"a.py": "def a(x: Pear): 'Doc.'"}, "must be made of"),
        ({"a.py": "def b(): 'Doc.'\ndef c(): 'Doc.'"}, "function with the file's name"),
        ({"a.py": "ACCESS = ['wirte']\ndef a(): 'Doc.'"}, "wirte"),
        ({"a.py": "ACCESS = list('x')\ndef a(): 'Doc.'"}, "write this value out"),
        ({"a.py": "def a(): 'Doc.'".encode("utf-16")}, "not Python in UTF-8"),
        ({"a.json": json.dumps({"description": "D", "acess": []}), "a": ""}, "acess"),
        ({"a.json": json.dumps({"description": "D"})}, "give its `command`"),
        ({"a b.json": json.dumps({"description": "D", "command": ["true"]})}, "a tool's name"),
        ({"a.json": json.dumps({"description": "D"}), "a.sh": "#!/bin/sh\r\n"}, "CRLF"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, cause):
    tools, [problem] = found_in(tmp_path, files)
    assert tools == {}
    assert cause in problem


def test_a_projects_link_to_a_file_outside_it_is_left_out(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/_key").symlink_to(put(tmp_path / "key", "secret"))
    folder = folders.read(tmp_path / "tools", within=tmp_path / "tools")
    assert folder.hashes == {}
    assert "outside the project" in folder.problems[0]
