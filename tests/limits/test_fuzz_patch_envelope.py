"""The `*** Begin Patch` format."""

import difflib

from hypothesis import example
from hypothesis import strategies as st

from tests.limits.fuzzing import fuzz, or_a_clear_error, texts
from worker.tools.patch_envelope import patched
from worker.tools.patching import File

LINES = ["a", "  a", "\ta", "b", "", " ", "@@", "+a", "*** End Patch", "é\u2028a"]
contents = st.lists(st.sampled_from(LINES), max_size=6)
bodies = texts(
    "@@ + -",
    *(f"*** {action} File: {name}\n" for action in ("Add", "Update", "Delete") for name in ("a", "b", "")),
    *("*** Move to: b\n", "*** End of File\n", "@@ a\n", "@@ -1 +1 @@\n", "@@ -0,0 +1 @@\n", "@@ -"),
    *("-a\n", "+b\n", " a\n", "-\ta\n", "+    b\n", "-\n", "+\n"),
)


def joined(lines, mark=""):
    return "".join(f"{mark}{line}\n" for line in lines)


def applied(body, content):
    return patched(f"*** Begin Patch\n{body}*** End Patch", {"a": File(joined(content), 0o644)}.get)


@fuzz(st.sampled_from(["", "*** Update File: a\n"]), bodies, contents)
def test_any_envelope_gives_files_or_a_clear_error(header, body, content):
    with or_a_clear_error():
        files = applied(f"{header}{body}\n", content)
        assert files
        assert all(file is None or file.mode == 0o644 for file in files.values())


@fuzz(contents, contents)
def test_a_whole_diff_gives_the_new_text(before, after):
    hunk = list(difflib.unified_diff(before, after, n=9, lineterm=""))[3:]
    files = applied(f"*** Update File: a\n@@\n{joined(hunk)}*** Add File: b\n{joined(after, '+')}", before)
    assert files["a"].text == files["b"].text == joined(after)


@example("<<", False)
@example(" ", True)
@fuzz(
    st.sampled_from(["\n", " ", "<<", "*** End Patch\n", "*** Add File: a", "@@ -1 +1"]),
    st.booleans(),
    share=5,
)
def test_a_long_run_of_one_piece_is_read_in_time(piece, is_inside):
    with or_a_clear_error():
        run = piece * 100_000
        patch = f"*** Begin Patch\n*** Update File: a{run}b\n*** End Patch" if is_inside else f"{run}!"
        assert patched(patch, {}.get)
