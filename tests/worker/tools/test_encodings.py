"""The writing tools keep a file's encoding and line ends, or refuse."""

import contextlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.text import decode
from protocol.tools.apply_patch import ApplyPatch
from protocol.tools.batch_edit import BatchEdit, Change, FileChange
from protocol.tools.file_edit import Edit, FileEdit
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from tests.support.desk import put
from worker.tools import plans, reading
from worker.tools.attributes import Attributes
from worker.tools.saving import Original

WESTERN, JAPANESE = "Le café est très apprécié.", "設定ファイルを表示する"
SAVED = [
    (WESTERN, "utf-8"),
    (f"\ufeff{WESTERN}", "utf-8"),
    (f"\ufeff{WESTERN}", "utf-16-le"),
    (f"\ufeff{WESTERN}", "utf-16-be"),
    (f"\ufeff{WESTERN}", "utf-32-le"),
    (f"\ufeff{WESTERN}", "utf-32-be"),
    (WESTERN, "cp1252"),
    (JAPANESE, "cp932"),
]


@pytest.fixture
def work(tmp_path):
    subprocess.run(["git", "init", "-q", "--template=", tmp_path], check=True)
    return tmp_path


def after(work, tool):
    return plans.plan(tool, work)[-1].after


def edit(old, new):
    return FileEdit("a", (Edit(old, new),))


def ways_to_change(first, old, new):
    return [
        FileWrite("a", f"{first}\n{new}\nend"),
        edit(f"{old}\nend", f"{new}\nend"),
        BatchEdit((FileChange("a", Change("replace", old_string=old, new_string=new)),)),
        ApplyPatch(f"--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n {first}\n-{old}\n+{new}\n end\n"),
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(("first", "encoding"), SAVED)
def test_every_tool_sees_the_clean_text_and_changes_only_what_was_meant(work, first, encoding, end):
    content = end.join([first, "old", "end"]).encode(encoding)
    put(work / "a", content)
    line = first.removeprefix("\ufeff")
    assert reading.file_read(FileRead("a"), content, Attributes())["content"] == f"{line}\nold\nend"
    for tool in ways_to_change(line, "old", line):
        (plan,) = plans.plan(tool, work)
        assert plan.after == end.join([first, line, "end"]).encode(encoding), tool
        assert plan.hunks == ["@@ -1,3 +1,3 @@", f" {line}", "-old", f"+{line}", " end"]


def test_mixed_line_ends_stay_with_their_lines(work):
    put(work / "a", b"first\nold\r\nend")
    for tool in ways_to_change("first", "old", "new"):
        assert after(work, tool) == b"first\nnew\r\nend"


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=8), st.data())
def test_among_mixed_line_ends_no_line_that_stays_gets_another(ends, data):
    lines = [f"{number}{end}" for number, end in enumerate(ends)]
    kept = [line for line in lines if data.draw(st.booleans())]
    wanted = [
        f"{text}\n" for line in kept for text in ["new"] * data.draw(st.integers(0, 2)) + [line.strip()]
    ]
    content = "".join(lines).encode()
    saved = Original("a", content, decode(content)).bytes_for("".join(wanted)).decode()
    assert [line for line in saved.splitlines(keepends=True) if line.strip() != "new"] == kept


@given(st.binary(max_size=20), st.binary(max_size=20), st.sampled_from(["x", "é", "ό", "表", "\ufffd"]))
def test_whatever_is_guessed_no_other_byte_changes_and_no_new_bytes_are_invented(head, tail, new):
    head, tail = (part.replace(b"@", b"") for part in (head, tail))
    content = head + b" @ " + tail
    original = Original("a", content, decode(content))
    if " @ " not in original.decoded.text:
        return
    with contextlib.suppress(ToolError):
        saved = original.bytes_for(original.decoded.text.replace("@", new))
        written = saved.removeprefix(head + b" ").removesuffix(b" " + tail)
        assert written == new.encode() or (original.decoded.is_guess and written in content)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    decoded = decode(text.encode())
    assert (decoded.stored, decoded.encoding) == (text, "utf-8")


@pytest.mark.parametrize(
    ("content", "attributes", "new", "cause"),
    [
        (b"old caf\xe9\n", "", "ü", "only a guess, so the bytes for 'ü' (U+00FC)"),
        (b"old caf\xe9\n", "", "\ufffd", "U+FFFD"),
        (b'<?xml version="1.0" encoding="ISO-8859-1"?>\nold\n', "", "é", "`a encoding=NAME`"),
        (b"old caf\xe9\n", "encoding=cp1252", "表", "cannot hold '表'"),
        (b"old\n", "encoding=shift_jis", "¥", "cannot hold '¥'"),
        (b"old caf\xe9\n", "encoding=utf-8", "x", "bytes that would change"),
        (b"old \xfb\xfc\n", "encoding=cp932", "x", "bytes that would change"),  # One of two codes for 髙.
        ("old\n".encode("utf-16")[:-1], "", "x", "bytes that would change"),
        (b"old\0\1\2 and more", "", "x", "binary"),
        ("old and more".encode("utf-16-le"), "", "x", "UTF-16 without a BOM"),
        (b"old\n", "encoding=klingon", "x", "cannot be read as klingon"),
        (b"old\n", "encoding=cp037", "x", "cannot be read as cp037"),
        (b"old\n", "encoding=utf-16", "x", "cannot be read as utf-16"),
    ],
)
def test_what_cannot_be_saved_for_certain_is_refused_with_the_cause(work, content, attributes, new, cause):
    put(work / "a", content)
    put(work / ".gitattributes", f"a {attributes}\n")
    for tool in (edit("old", new), FileWrite("a", new)):
        with pytest.raises(ToolError) as refusal:
            plans.plan(tool, work)
        assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("attributes", "content", "saved"),
    [
        ("encoding=windows-1252", b"plain\n", b"\xfc\n"),
        ("working-tree-encoding=UTF-16LE-BOM eol=crlf", None, b"\xff\xfe\xfc\0\r\0\n\0"),
        ("working-tree-encoding=UTF-16BE", None, b"\0\xfc\0\n"),
        ("working-tree-encoding=UTF-16", b"\xfe\xff\0a", b"\xfe\xff\0\xfc\0\n"),
        ("encoding=utf-16le", b"a\0", b"\xfc\0\n\0"),
        ("eol=crlf", b"plain\n", "ü\n".encode()),
        ("", b"\x0c\nplain\n", "ü\n".encode()),
    ],
)
def test_gitattributes_settle_what_the_file_leaves_open(work, attributes, content, saved):
    put(work / ".gitattributes", f"a {attributes}\n")
    if content:
        put(work / "a", content)
    assert after(work, FileWrite("a", "ü\n")) == saved


@pytest.mark.parametrize("place", [".gitattributes", "deep/.gitattributes"])
def test_a_change_to_gitattributes_holds_from_the_next_call(work, place):
    put(work / "deep/other", "")
    for encoding in ("utf-8", "windows-1252", "cp850"):
        assert after(work, FileWrite("deep/a", "plain\n")) == b"plain\n"
        put(work / place, f"a encoding={encoding}\n")
        assert after(work, FileWrite("deep/a", "ü\n")) == "ü\n".encode(encoding)


def test_a_new_file_is_written_as_it_is_given(work):
    assert after(work, FileWrite("a", "\ufeffé\r\nb\n")) == "\ufeffé\r\nb\n".encode()


def test_a_renamed_file_keeps_its_encoding(work):
    put(work / "a", "é\r\nold\r\n".encode("utf-16"))
    put(work / "b", b"\0\xff")
    rename = "diff --git a/{0} b/{1}\nrename from {0}\nrename to {1}\n".format
    patch = f"{rename('a', 'x')}--- a/a\n+++ b/x\n@@ -1,2 +1,2 @@\n é\n-old\n+new\n{rename('b', 'y')}"
    written = {plan.name: plan.after for plan in plans.plan(ApplyPatch(patch), work)}
    assert written == {"a": None, "b": None, "x": "é\r\nnew\r\n".encode("utf-16"), "y": b"\0\xff"}


def test_a_page_is_cut_between_characters():
    content = ("😀" * (reading.PAGE_CHARACTERS + 1)).encode("utf-16")
    page = reading.file_read(FileRead("a"), content, Attributes())["content"]
    assert page == "😀" * reading.PAGE_CHARACTERS + " [the line goes on]"
