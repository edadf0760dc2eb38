import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.text import decode
from protocol.tools.outcome import ToolError
from worker.tools import editing
from worker.tools.patching import File, patched
from worker.tools.saving import Original

BOM = b"\xef\xbb\xbf"
noise = st.text(st.characters(codec="utf-8", exclude_characters="@\0\r\ufeff"), max_size=30).map(str.encode)
depths = st.lists(st.integers(0, 3), min_size=1, max_size=5)
units = st.sampled_from([b"\t", b"  ", b"    "])


def replace(content, old, new):
    original = Original("a", content, decode(content))
    return original.bytes_for(editing.replace(original.decoded.text, old.decode(), new.decode()))


@given(noise, noise, noise, noise)
def test_an_exact_edit_keeps_every_other_byte(before, old, new, after):
    old, new = (b"@" + text.replace(b"\n", b"") + b"@" for text in (old, new))
    assert replace(before + old + after, old, new) == before + new + after


@given(depths, depths, units, units, st.sampled_from([b"\n", b"\r\n"]), st.booleans(), noise)
def test_a_loose_edit_is_in_the_files_own_style_or_is_refused(
    old, added, unit, quoted_unit, newline, at_end, before
):
    def text(depths, name, unit, ending):
        return [unit * depth + b"@%s%d@" % (name, n) + ending for n, depth in enumerate(depths)]

    head, tail = before + newline * 9, b"" if at_end else "ü".encode() + newline
    kept = text(old, b"old", unit, b" " + newline)
    quoted = b"".join(text(old, b"old", quoted_unit, b"\n"))
    new = quoted + b"".join(text(added, b"new", quoted_unit, b"\n"))
    try:
        result = replace(b"".join([head, *kept, tail]), quoted, new)
    except ToolError as error:
        if "indented differently" in str(error) and len(set(old)) == 1:
            return
        raise
    written = result.removeprefix(head + b"".join(kept)).removesuffix(tail).splitlines(keepends=True)
    assert [line.lstrip() for line in written] == text(added, b"new", b"", newline)
    # One level alone cannot show how wide a level is.
    if len(set(old)) > 1 or unit == quoted_unit or set(added) == set(old):
        assert written == text(added, b"new", unit, newline)


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        (BOM + b"a\r\nb", b"a", b"c", BOM + b"c\r\nb"),
        (BOM + b"a \r\nb", b"a\nb", b"c\nd", BOM + b"c\r\nd"),
        (b"a\r\nb\nc\r\n", b"a\nb\n", b"a\nx\n", b"a\r\nx\nc\r\n"),
        (
            b"\tif a:  \n\t\tb\nz",
            b"    if a:\n        b",
            b"    if a:\n        c\n            d",
            b"\tif a:  \n\t\tc\n\t\t\td\nz",
        ),
        (b"    a\n    b\n", b"a\nb", b"a\nif b:\n    c", b"    a\n    if b:\n        c\n"),
        (b"x\n\ta\ny\n", b"  a\n", b"", b"x\ny\n"),
        (b"x\n\ta", b"  a\n", b"  b\n", b"x\n\tb"),
    ],
)
def test_line_ends_and_indentation_follow_the_file(content, old, new, result):
    assert replace(content, old, new) == result


@pytest.mark.parametrize(
    ("content", "old", "words"),
    [
        (b"a\nb\na\n", b"a", "at lines 1 and 3"),
        (b"\ta\n\t\ta\n", b"  a", "more than once"),
        (b"if a:\n    b\nc\n", b"if a:\n    b\n    c", "indented differently"),
        (
            b"one\ntwo\ntotal = price * 2\nfour\n",
            b"total = price * 3",
            "2: two\n3: total = price * 2\n4: four",
        ),
        (b"a\n\nb\n", b" \n", "not in the file"),
        (b"a\n", b"", "empty"),
    ],
)
def test_nothing_is_guessed(content, old, words):
    with pytest.raises(ToolError) as refusal:
        replace(content, old, b"x")
    assert words in str(refusal.value)


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    "header", ["--- a/{0}\n+++ b/{0}", "--- {0}\n+++ {0}", "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}"]
)
def test_a_patch_of_several_files_needs_neither_gits_headers_nor_right_counts(header, gap):
    patch = gap.join(f"{header.format(name)}\n@@ -1,9 +1,7 @@\n one\n--- two\n+{name}\n" for name in "ab")
    changed = patched(patch, lambda _: File("one\n-- two\n", 0o644))
    assert changed == {"a": File("one\na\n", 0o644), "b": File("one\nb\n", 0o644)}


@pytest.mark.parametrize(
    ("content", "old", "after"),
    [("a x a\na\n", "a", "b x b\nb\n"), ("\ta \nx\n    a \n", "a\n", "\tb\nx\n    b\n")],
)
def test_replace_all_takes_every_match(content, old, after):
    assert editing.replace(content, old, old.replace("a", "b"), everywhere=True) == after


@pytest.mark.parametrize(
    ("line", "quoted", "told"),
    [
        (
            "price = 5\u00a0kg",
            "price = 5 kg",
            "line 2 has U+00A0 NO-BREAK SPACE where old_text has U+0020 SPACE",
        ),
        ("pe\u200bar = 1", "pear = 1", "U+200B ZERO WIDTH SPACE"),
        ("poire\u0301 = 1", "poir\u00e9 = 1", "U+00E9"),
        ("say(“hi”)", 'say("hi")', "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("a\t= 1", "first\na = 1", "a tab where old_text has U+0020 SPACE"),
        ("a = 1", "1\tfirst\n2\ta = 1", "line numbers"),
    ],
)
def test_a_miss_that_cannot_be_seen_is_named(line, quoted, told):
    with pytest.raises(ToolError) as miss:
        editing.replace(f"first\n{line}\n", quoted, "new")
    assert told in str(miss.value)
