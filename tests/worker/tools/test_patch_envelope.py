import pytest

from protocol.tools.outcome import ToolError
from worker.tools.patch_envelope import patched
from worker.tools.patching import File

TWINS = "def a():\n    x = 1\n\ndef b():\n    x = 1\n"


def applied(body, **files):
    found = {name: File(text, 0o644) for name, text in files.items()}
    result = patched(f"*** Begin Patch\n{body}\n*** End Patch\n", found.get)
    return {name: file and file.text for name, file in result.items()}


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("a\nb\nc\n", "@@\n a\n-b\n+B\n c", "a\nB\nc\n"),
        ("a\nb", "-b\n+B", "a\nB"),
        (TWINS, "@@ def b():\n-    x = 1\n+    x = 2", "def a():\n    x = 1\n\ndef b():\n    x = 2\n"),
        (
            TWINS,
            "@@\n-    x = 1\n+    x = 2\n@@\n-    x = 1\n+    x = 3",
            TWINS.replace("1", "2", 1).replace("1", "3"),
        ),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ("a\n", "@@\n+z", "a\nz\n"),
        ("a\nb\n", "@@ a\n+z", "a\nz\nb\n"),
        ("a\n\nb\n", " a\n\n-b\n+B", "a\n\nB\n"),
        ("if a:\n\tb \n", " if a:\n-    b\n+    c", "if a:\n\tc\n"),
        ("a\nb\n", "@@ -1,2 +1,2 @@\n-a\n+A\n\n@@\n-b", "A\n"),
        (TWINS, "\n@@ def a():\n-    x = 1\n+    x = 2", TWINS.replace("1", "2", 1)),
        ("def f():\n y\n def f():\n y\n", "@@  def f():\n- y\n+ z", "def f():\n y\n def f():\n z\n"),
        ("x\nx\nx\n", "@@ -2,1 +2,1 @@ def c():\n-x\n+y", "x\ny\nx\n"),
        ("a\n", "@@ -0,0 +1 @@\n+z", "z\na\n"),
        ("def f():\n a\n b\n", "@@ def f():\n- a\n+ A\n@@ def f():\n- b\n+ B", "def f():\n A\n B\n"),
    ],
)
def test_a_hunk_goes_where_its_lines_are(before, hunks, after):
    assert applied(f"*** Update File: f\n{hunks}", f=before) == {"f": after}


def test_files_are_added_moved_deleted_and_replaced():
    body = (
        "*** Add File: new\n+one\n+\n+two\n*** Update File: old\n*** Move to: moved\n@@\n-a\n+b\n"
        "*** Delete File: gone\n*** Delete File: again\n*** Add File: again\n+fresh"
    )
    assert applied(body, old="a\n", gone="", again="stale\n") == {
        "new": "one\n\ntwo\n",
        "old": None,
        "moved": "b\n",
        "gone": None,
        "again": "fresh\n",
    }


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("*** Add File: f\n+x", "f exists"),
        ("*** Add File: g\nx", "must begin with +"),
        ("*** Delete File: g", "no file g"),
        ("*** Update File: f\n-z", "Hunk 1 of f"),
        ("*** Update File: f\n@@ class Absent\n-a b", "no line 'class Absent'"),
        ("*** Update File: f\n-a\u00a0b", "NO-BREAK SPACE"),
        ("*** Update File: f\n*** Rename to: g", "must begin with a space"),
        ("-a", "must begin with `*** Add File:`"),
    ],
)
def test_a_bad_patch_is_refused_with_its_cause(body, told):
    with pytest.raises(ToolError) as refusal:
        applied(body, f="a b\n")
    assert told in str(refusal.value)


@pytest.mark.parametrize(
    ("hunks", "told"),
    [
        ("@@ def b():\n-    x = 1\n+    x = 2\n@@ def a():\n-    x = 1\n+    x = 3", "in order"),
        ("@@ -4,1 +4,1 @@\n-    x = 1\n+    x = 2", "several places"),
    ],
)
def test_a_hunk_is_never_put_at_a_place_that_was_not_meant(hunks, told):
    with pytest.raises(ToolError, match=told):
        applied(f"*** Update File: f\n{hunks}", f=f"{TWINS}\ndef c():\n    x = 1\n")


def test_a_patch_that_was_cut_off_is_refused():
    with pytest.raises(ToolError, match="End Patch"):
        patched("*** Begin Patch\n*** Add File: g\n+half", lambda _: None)
