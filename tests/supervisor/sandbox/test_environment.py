"""What a command is given: variables, a folder to start in, temporary files and skills."""

import pytest

from protocol import requests as q
from protocol.records import SessionCreated
from supervisor.sandbox import variables
from tests.support.desk import put, refused
from tests.support.model import edits, runs, uses, writes

URL = "postgres://shop:s3cr3t-0123456789abcdef@localhost/shop"
ORIGIN = SessionCreated("s", "/code/shop", "", None, "", "", "/work/shop-s")


@pytest.mark.parametrize(
    ("name", "value", "given"),
    [
        ("RUSTFLAGS", "-D warnings", "-D warnings"),
        ("CMAKE_GENERATOR", "Ninja", "Ninja"),
        ("PYTHONPATH", "/code/shop/src:/code/shop2:/code/shop", "/work/shop-s/src:/code/shop2:/work/shop-s"),
        ("GOPROXY", "https://me:0123456789abcdef@proxy.example.invalid", None),
        ("MAVEN_OPTS", "-Xmx1g -Ddb.password=pears4ever", None),
        ("DATABASE_URL", "postgres:///shop", None),
        ("VIRTUAL_ENV", "/code/shop/.venv", None),
        ("CARGO_TARGET_DIR", "/elsewhere", None),
    ],
)
def test_which_variables_a_command_gets_unasked(name, value, given):
    assert variables.of_toolchains({name: value}, ORIGIN).get(name) == given


def test_a_variable_is_passed_by_name_for_the_project_and_its_secret_is_redacted(desk):
    desk.open().env |= {"DATABASE_URL": URL, "JAVA_HOME": "/opt/pear"}
    assert desk.shell("echo $JAVA_HOME $DATABASE_URL")[0]["output"] == "/opt/pear\n"
    assert "withheld" in desk.model.latest()
    desk.command("/env DATABASE_URL")
    [result] = desk.open().shell("echo $DATABASE_URL ${#DATABASE_URL}")
    assert result["output"] == f"postgres://shop:(redacted)@localhost/shop {len(URL)}\n"
    assert desk.files_holding("s3cr3t") == []
    desk.command("/env forget DATABASE_URL")
    assert desk.shell("echo x$DATABASE_URL")[0]["output"] == "x\n"


def test_the_browser_gets_a_variable_only_from_a_shell_in_the_same_project(desk):
    def seen():
        desk.attend(desk.ask(q.NewSession(str(desk.repo)), "browser"))
        desk.model.plays(runs("echo x$STAGE"))
        desk.ask(q.Send("Look.", "key", session=desk.id), "browser")
        desk.ask(q.Wait(desk.id), "browser")
        return desk.model.results()[-1]

    desk.env |= {"STAGE": "other", "PWD": str(desk.root)}
    desk.open().command("/env STAGE")
    assert seen() == "x\n"
    desk.env |= {"STAGE": "ours", "PWD": str(desk.repo)}
    desk.ask(q.GetStatus())
    assert seen() == "xours\n"


@pytest.mark.parametrize("name", ["TOKEN=pears", "PATH", "GIT_DIR"])
def test_a_value_or_one_of_our_own_names_cannot_be_passed(desk, name):
    with refused("bad_request"):
        desk.open().command(f"/env {name}")


def test_workdir_is_where_a_command_starts_and_where_rules_look(desk):
    desk.open({"web/a": "a\n", "opencode.json": '{"permission": {"read": {"web/a": "deny"}}}'})
    desk.turn(
        runs("basename $PWD", workdir="web"),
        runs("true", workdir="absent"),
        runs("true", workdir="/usr"),
        runs("cat a", workdir="web"),
    )
    expected = ["web\n", "no folder absent", "must be in the workspace", "deny this"]
    assert [part in result for part, result in zip(expected, desk.model.results(), strict=True)] == [True] * 4


def test_temporary_files_need_no_approval_and_last_as_long_as_the_session(confined, level):
    desk = confined.open()
    desk.env["APPROVAL_POLICY"] = "always"
    name = "/tmp/orchard-notes.txt" if level == "full" else "$TMPDIR/orchard-notes.txt"
    turn = desk.turn(writes(name, "one\n"), edits(name, "one", "two"), uses("file_read", path=name))
    assert (desk.model.results()[-1], turn.commit) == ("1\ttwo", None)
    desk.stop()
    assert desk.shell(f"cat {name}")[0]["output"] == "two\n"
    desk.do(q.Cleanup)
    assert list(desk.home.data.rglob("orchard-notes.txt")) == []


def test_a_link_in_the_temporary_folder_leads_no_write_outside(confined):
    outside = put(confined.root / "outside", "Mine.\n")
    confined.open().turn(runs(f"ln -s {outside} $TMPDIR/link"), writes("$TMPDIR/link"))
    assert "outside the workspace" in confined.results()[1]["error"]
    assert outside.read_text() == "Mine.\n"


def test_the_script_of_the_users_own_skill_runs_once_the_skill_is_loaded(confined):
    folder = confined.home.profile() / "skills/tally"
    put(folder / "SKILL.md", "---\ndescription: Counts\n---\nRun `sh scripts/tally.sh`.\n")
    put(folder / "scripts/tally.sh", "expr 7000 + 7\n")
    run = runs(f"sh {folder}/scripts/tally.sh")
    confined.open().turn(
        run,
        uses("skill", skill="tally"),
        run,
        uses("file_read", path=f"{folder}/scripts/tally.sh"),
        runs(f"ls {confined.home.state}/sessions/{confined.id}/journal.db && cat $_"),
    )
    before, loaded, after, read, journal = confined.model.results()
    assert f"folder is {folder}" in loaded
    assert ("7007" in before, after, read) == (False, "7007\n", "1\texpr 7000 + 7")
    assert "Exit code" in journal


def test_python_never_runs_stale_bytecode(desk):
    show = "python -c 'import pear; print(pear.N)'"
    desk.open({"pear.py": "N = 1\n"}).turn(
        runs(f"touch -d @1 pear.py; {show}; sed -i s/1/2/ pear.py; touch -d @1 pear.py; {show}"),
        edits("pear.py", "2", "3"),
        runs(f"touch -d @1 pear.py; {show}"),
    )
    assert desk.model.results()[::2] == ["1\n2\n", "3\n"]


@pytest.mark.parametrize(
    ("command", "is_hinted"),
    [
        ("sh failing.sh 2>&1 | tail -3", True),
        ("sh failing.sh; echo done", True),
        ("cat failing.sh | head", False),
    ],
)
def test_the_hint_that_the_network_was_off_survives_a_pipe(desk, command, is_hinted):
    desk.open({"failing.sh": "echo 'Could not resolve host: example.invalid'; exit 1\n"})
    assert ("sandbox" in desk.shell(command)[0]) == is_hinted
