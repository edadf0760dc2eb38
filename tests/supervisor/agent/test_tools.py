import json
import os

import pytest

from supervisor.agent.tools.shell_runner import LEFT_RUNNING
from tests.support.desk import eventually, put
from tests.support.model import edits, runs, uses, writes
from tests.support.needs import program

TREE = {
    ".gitignore": "build/\n",
    "src/pear.py": "import os\nPEAR = 1\n",
    "src/deep/plum.py": "pear = 2\n",
    "pear.md": "pear\n",
}


def test_reading_is_paged(desk):
    desk.open({"lines": "a\nb\nc\n"}).turn(
        uses("file_read", path="lines", limit=2),
        uses("file_read", path="lines", offset="3", limit=None),
        uses("file_read", path="lines", offset=9),
    )
    assert desk.results() == [
        {"content": "a\nb", "totalLines": 4, "truncated": True, "nextOffset": 3},
        {"content": "c\n", "totalLines": 4},
        {"error": "lines has only 4 lines."},
    ]


def test_reading_what_is_no_text_file_is_an_error_and_does_not_hang(desk):
    os.mkfifo(desk.open({"image": b"\x89PNG\0", "src/a": ""}).work / "pipe")
    desk.turn(*(uses("file_read", path=name) for name in ("pipe", "src", "image", "absent", "a\0b")))
    problems = [result["error"] for result in desk.results()]
    for problem, expected in zip(
        problems, ("not a file", "not a file", "binary", "no file", "NUL"), strict=True
    ):
        assert expected in problem


@pytest.mark.parametrize("searcher", ["rg", "git"])
def test_grep_honours_ignore_rules_globs_and_single_files(desk, searcher):
    desk.env["PATH"] = str(desk.root / "bin")
    (desk.root / "bin").mkdir()
    for name in {searcher, "git"}:
        (desk.root / "bin" / name).symlink_to(program(name))
    put(desk.open(TREE).work / "build/out.py", "pear\n")
    desk.turn(
        uses("grep", pattern=r"pear\b", glob="*.py", ignoreCase=True),
        uses("grep", pattern=r"\d", path="src/pear.py"),
        uses("grep", pattern="--help"),
        uses("grep", pattern="("),
    )
    wide, single, dashes, broken = desk.results()
    assert [(match["file"], match["line"]) for match in wide["matches"]] == [
        ("src/deep/plum.py", 1),
        ("src/pear.py", 2),
    ]
    assert single == {"matches": [{"file": "src/pear.py", "line": 2, "content": "PEAR = 1"}], "count": 1}
    assert dashes == {"matches": [], "count": 0}
    assert "parenthesis" in broken["error"]


def test_listing_and_globbing(desk):
    put(desk.open(TREE).work / "node_modules/x.py", "")
    put(desk.work / os.fsdecode(b"src/caf\xe9"), "")
    desk.turn(
        uses("list_dir", path="src"),
        uses("glob", pattern="**/*.py"),
        uses("glob", pattern="*.py", path="src"),
    )
    listing, everywhere, shallow = desk.results()
    assert listing == {
        "entries": ["caf\\xe9", "deep/", "pear.py"],
        "count": 3,
        "total": 3,
        "truncated": False,
    }
    assert everywhere["matches"] == ["src/pear.py", "src/deep/plum.py"]
    assert shallow["matches"] == ["pear.py"]


def test_glob_lists_ignored_files_only_when_nothing_else_matches(desk):
    desk.open({**TREE, ".gitignore": ".venv/\n*.log\n"})
    for name in (".venv/lib/site.py", "src/run.log", "src/untracked.py"):
        put(desk.work / name, "")
    desk.turn(
        uses("glob", pattern="**/*.{py,log}"),
        uses("glob", pattern="**/*.log"),
        uses("glob", pattern="**/*.py", path=".venv"),
    )
    assert [result["matches"] for result in desk.results()] == [
        ["src/pear.py", "src/untracked.py", "src/deep/plum.py"],
        ["src/run.log"],
        ["lib/site.py"],
    ]


def test_an_edit_keeps_every_other_byte_the_mode_and_the_link(desk):
    desk.open({"windows": b"\xef\xbb\xbfa\r\nb\r\nc", "latin": b"n=1\n#\xfc\n"})
    put(desk.work / "run.sh", "old\n", 0o755)
    (desk.work / "link.sh").symlink_to("run.sh")
    desk.turn(edits("windows", "a\nb", "x\ny"), edits("latin", "n=1", "n=2"), edits("link.sh", "old", "new"))
    assert (desk.work / "windows").read_bytes() == b"\xef\xbb\xbfx\r\ny\r\nc"
    assert (desk.work / "latin").read_bytes() == b"n=2\n#\xfc\n"
    assert (desk.work / "link.sh").is_symlink()
    assert ((desk.work / "run.sh").read_text(), os.access(desk.work / "run.sh", os.X_OK)) == ("new\n", True)
    assert desk.results()[2]["applied_snippet"] == "1: new"


def test_edits_apply_together_or_not_at_all(desk):
    both = [{"old_text": "one", "new_text": "1"}, {"old_text": "two", "new_text": "2"}]
    desk.open({"f": "one two two\n"}).turn(
        uses("file_edit", path="f", edits=both), edits("new/deep/g", "", "made")
    )
    assert "Edit 2: old_text occurs more than once" in desk.results()[0]["error"]
    assert (desk.work / "f").read_text() == "one two two\n"
    assert (desk.work / "new/deep/g").read_text() == "made"


def test_a_large_write_is_stored_as_a_blob_and_read_back_whole(desk):
    content = "é" * 200_000
    desk.open().turn(writes("big", content))
    desk.stop()
    desk.turn(
        uses("update_plan", steps=[{"step": "Pick", "status": "Completed"}, {"step": "Eat", "status": "?"}])
    )
    sent = desk.model.requests[-1]["messages"][2]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(sent)["content"] == content
    assert [step["status"] for step in desk.results()[-1]["steps"]] == ["done", "pending"]


def test_a_command_returns_when_its_shell_does_and_has_no_terminal(desk):
    desk.open().turn(runs("sleep 600 & echo up"), runs("cat; echo $PAGER; tty; exit 3"), runs("true"))
    assert desk.results() == [
        {"output": "up\n", "exitCode": 0, "note": LEFT_RUNNING},
        {"output": "cat\nnot a tty\n", "exitCode": 3},
        {"output": "(no output)", "exitCode": 0},
    ]
    assert desk.commands("sleep 600") == []


def test_a_timeout_ends_the_command_and_its_children_but_not_an_earlier_server(desk):
    desk.open().turn(
        runs("sleep 601 & echo $! > server"),
        runs("setsid sleep 602 & echo $! > child; echo begun; wait", timeout=1),
        runs("kill -0 $(cat server) && ! kill -0 $(cat child) 2> /dev/null"),
    )
    assert desk.results()[1] == {"output": "begun\n", "exitCode": -1, "timedOut": True}
    assert desk.results()[2]["exitCode"] == 0


def test_endless_output_keeps_its_head_and_tail_and_a_capped_file(desk):
    desk.open().turn(
        runs("echo head; yes | head -c 100000000; echo tail"), runs("cat $TMPDIR/*-output-* | wc -c")
    )
    flood, spilled = desk.results()
    assert flood["output"].startswith("head\n")
    assert flood["output"].endswith("tail\n")
    assert flood["truncated"]
    assert len(flood["output"]) < 30_000
    assert int(spilled["output"]) == 16 * 1024 * 1024
    eventually(lambda: not list(desk.home.data.glob("tmp/*/*-output-*")))
