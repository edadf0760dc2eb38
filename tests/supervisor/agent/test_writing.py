"""Several files at once, stale overwrites, and what the model hears after an edit."""

import sys

import pytest

from tests.supervisor.scheduler.director import Crash, Director, Point
from tests.support.desk import put, snapshot
from tests.support.model import call, edits, says, uses, writes

FILES = {"a.py": "x = 1\r\ny = 2\r\n", "gone": "Bye.\n", "old": "Same.\n"}
PATCH = """\
--- a/a.py
+++ b/a.py
@@ -1,9 +1,9 @@
 x = 1
-y = 2
+y = 3
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-Bye.
diff --git a/old b/moved/new
rename from old
rename to moved/new
diff --git a/run b/run
new file mode 100755
--- /dev/null
+++ b/run
@@ -0,0 +1 @@
+true"""


@pytest.fixture
def patching(desk):
    desk.configure(tools=["apply_patch", "batch_edit"], rules={"deny": ["file_write:*.pem"]})
    return desk


def test_a_patch_edits_removes_renames_and_creates_after_one_approval(patching):
    desk = patching
    desk.env["APPROVAL_POLICY"] = "always"
    assert (
        "+y = 3"
        in desk.open(FILES).turn(uses("apply_patch", patch=PATCH), state="awaiting_approval").pending.preview
    )
    desk.allow("completed")
    assert desk.committed() == ["a.py", "gone", "moved/new", "old", "run"]
    assert (desk.work / "a.py").read_bytes() == b"x = 1\r\ny = 3\r\n"
    assert (desk.work / "run").stat().st_mode & 0o100


def creating(name):
    header = f"\ndiff --git a/{name} b/{name}\nnew file mode 100644\n"
    return f"{header}--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n"


def test_a_patch_with_any_bad_part_changes_nothing(patching):
    desk = patching.open(FILES)
    (desk.work / "link").symlink_to(desk.repo)
    before, source = snapshot(desk.work), snapshot(desk.repo)
    bad = {
        PATCH.replace("-Bye.", "-Hello."): "does not apply",
        PATCH + creating("../out"): "plain and relative",
        PATCH + creating("link/out"): "outside the workspace",
        PATCH + creating("key.pem"): "file_write:*.pem",
        PATCH + creating("x").replace("100644", "120000"): "only make files",
        "Please fix it.": "No valid patches",
    }
    desk.turn(*(uses("apply_patch", patch=patch) for patch in bad))
    for result, words in zip(desk.results(), bad.values(), strict=True):
        assert words in result["error"]
    assert (snapshot(desk.work), snapshot(desk.repo)) == (before, source)


def test_a_patch_that_is_cut_off_says_how_far_it_got(patching):
    desk, director = patching, Director([Crash("worker", Point("effect rename", "after", 1))])
    desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
    director.armed = True
    turn = desk.open(FILES).turn(uses("apply_patch", patch=PATCH), state="needs_attention")
    assert turn.operations[0].finding.startswith("a.py is as intended. gone is as it was before.")
    assert not list(desk.work.rglob(".tinyharness*"))
    desk.stop()
    director.close()


def test_a_batch_only_checks_by_default_and_always_asks_before_it_writes(patching):
    desk = patching.open(FILES)
    operations = [
        {
            "filePath": "a.py",
            "operation": {"type": "insert", "position": {"afterLine": {"line": 1}}, "content": "z = 0"},
        },
        {"filePath": "a.py", "operation": {"type": "replace", "old_string": "z = 0", "new_string": "z = 9"}},
        {"filePath": "old", "operation": {"type": "delete", "pattern": "."}},
    ]
    missing = {"filePath": "gone", "operation": {"type": "delete", "pattern": "Hello"}}
    tries = (
        {"operations": operations},
        {"operations": [*operations, missing], "dryRun": False},
        {"operations": operations, "dryRun": False},
    )
    desk.turn(*(uses("batch_edit", **arguments) for arguments in tries), state="awaiting_approval")
    assert desk.status() == []
    desk.allow("completed")
    dry, failed, done = desk.results()
    assert (dry["dryRun"], dry["preview"]["totalFiles"], done["successful"]) == (True, 2, ["a.py", "old"])
    assert "Operation 4, on gone" in failed["error"]
    assert (desk.work / "a.py").read_bytes() == b"x = 1\r\nz = 9\r\ny = 2\r\n"


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(desk):
    read = uses("file_read", path="old")
    desk.open(FILES).turn(read, writes("old", "One.\n"), writes("old", "Two.\n"))
    put(desk.work / "old", "Two. Mine.\n")
    desk.stop()
    desk.turn(edits("old", "Two", "Three"), writes("old", "Lost.\n"), read, writes("old", "Seen.\n"))
    assert "changed since you read it" in desk.results()[-3]["error"]
    assert desk.results()[-2]["content"] == "Three. Mine.\n"
    assert (desk.work / "old").read_text() == "Seen.\n"


def test_only_new_syntax_errors_are_reported(desk):
    desk.open({"a.py": "def f():\n    return (1)\n", "b.go": "package b\nfunc (\nvar x = 1\n"})
    desk.turn(edits("a.py", "(1)", "(1"), edits("b.go", "x = 1", "x = 2"), writes("c.rs", "fn main() {}\n"))
    broken, already_broken, fine = desk.results()
    assert broken["syntaxErrors"][0].startswith("a.py:")
    assert "syntaxErrors" not in already_broken | fine


def test_formatters_and_linters_run_confined_after_the_replys_edits_and_only_findings_are_told(desk):
    ruff = f"{sys.executable} -m ruff"
    linters = {"*.py": f"{ruff} check -n --select F {{file}}", "*.txt": "touch $(echo ~)/out"}
    desk.configure(formatters={"*.py": f"{ruff} format -n {{file}}"}, linters=linters)
    name = "a; touch b.py"
    second = call("file_edit", 1, path=name, edits=[{"old_text": "x=1", "new_text": "x=y"}])
    desk.open().model.first(
        says(call("file_write", path=name, content="x=1"), second),
        writes("ok.py", "x = 1\n"),
        writes("t.txt"),
    )
    turn = desk.turn()
    assert desk.git("show", f"{turn.commit}:{name}") == "x = y"
    assert desk.committed() == [
        name,
        "ok.py",
        "t.txt",
    ]
    told = desk.model.latest()
    assert f"changed {name}" in told
    assert "Undefined name `y`" in told
    assert "./ok.py" not in told
    assert [operation.kind for operation in turn.operations].count("check") == 5
    assert not (desk.root / "user/out").exists()


def test_a_projects_formatter_needs_trust(desk):
    desk.open({"agent.config.json": '{"formatters": {"*": "touch ran"}}'}).turn(writes("a"))
    assert desk.committed() == ["a"]
