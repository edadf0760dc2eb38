import html
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import ui.web
from ui.web import diffs
from ui.web.markdown import StreamingMarkdown, markdown

LINES = [
    "",
    "",
    "text",
    "# Title",
    "===",
    "---",
    "- item",
    "1. one",
    "  more",
    "    code",
    "```",
    "> quote",
    "a|b",
    "-|-",
]
TAG = re.compile(r"<(/?)(\w+)[^>]*?(/?)>")


def blocks(rendered):
    depth, start = 0, 0
    for tag in TAG.finditer(rendered):
        depth += 0 if tag[3] else -1 if tag[1] else 1
        if depth == 0:
            yield rendered[start : tag.end()].strip()
            start = tag.end()


@given(st.lists(st.sampled_from(LINES), max_size=25), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9))
def test_markdown_that_arrives_in_pieces_always_looks_as_it_would_whole(lines, newline, piece):
    text, growing, shown = newline.join(lines), StreamingMarkdown(1), []
    for end in range(0, len(text) + piece, piece):
        kept, rest = growing.rest(text[:end])
        shown[kept:] = blocks(rest)
        assert shown == list(blocks(StreamingMarkdown(1).rest(text[:end], is_whole=True)[1]))


def test_a_link_that_is_defined_last_works_once_the_reply_is_whole():
    growing, text = StreamingMarkdown(1), "See [it].\n\n" * 5
    growing.rest(text)
    kept, rest = growing.rest(f"{text}[it]: https://example.invalid", is_whole=True)
    assert (kept, rest.count("<a href")) == (0, 5)


def test_only_the_end_of_a_long_reply_is_rendered_again():
    growing, text = StreamingMarkdown(), "A paragraph.\n\n" * 100
    growing.rest(text)
    kept, rest = growing.rest(f"{text}More")
    assert (kept, rest.count("<p>")) == (3, 11)


@given(
    st.lists(st.tuples(st.sampled_from("+- "), st.text("ab <>&\"'#\t\\", max_size=9)), min_size=1),
    st.sampled_from(["a.py", "a.HTML", "a"]),
)
def test_highlighting_changes_no_character_of_a_diff(rows, name):
    (file,) = diffs.parse(
        "\n".join([f"diff --git a/{name} b/{name}", "@@ -1,999 +1,999 @@", *map("".join, rows)])
    )
    shown = [html.unescape(TAG.sub("", str(text))) for chunk in diffs.highlighted(file) for _, text in chunk]
    assert shown == [text for _, text in rows]


def test_a_hunk_that_begins_in_a_docstring_does_not_colour_the_code_as_a_string():
    top, later = '@@ -1,3 +1,3 @@\n """\n if so\n """', '@@ -9,2 +9,3 @@\n said\n """\n+return 1'
    (file,) = diffs.parse(f"--- a/x.py\n+++ b/x.py\n{top}\n{later}")
    shown = {line.text: text for chunk in diffs.highlighted(file) for line, text in chunk}
    assert shown["if so"] == '<span class="sd">if so</span>'
    assert shown["return 1"].startswith('<span class="k">return</span>')


def test_a_file_is_labelled_with_what_its_hunks_do_not_say():
    labels = {
        "new file mode 100644\nindex 0000000..e69de29": "new file",
        "new file mode 100755\nindex 0000000..e69de29": "new executable file",
        "deleted file mode 120000\nindex 42061c0..0000000": "deleted symbolic link",
        "index 42061c0..e69de29 120000": "symbolic link",
        "index 42061c0..e69de29 160000": "submodule",
        "index 42061c0..e69de29 100644\n@@ -1 +1 @@\n new file mode 120000": "",
    }
    files = diffs.parse("\n".join(f"diff --git a/x b/x\n{header}" for header in labels))
    assert [file.label for file in files] == list(labels.values())


def test_a_preview_without_gits_headers_is_split_into_its_files():
    edited = "--- a/x.sql\n+++ b/x.sql\n@@ -1,2 +1,2 @@\n--- a/old\n+++ b/new\n same"
    removed = "--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye"
    files = diffs.parse(f"{edited}\n{removed}\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+hi")
    assert [(file.name, [line.text for line in file.lines]) for file in files] == [
        ("x.sql", ["-- a/old", "++ b/new", "same"]),
        ("gone", ["bye"]),
        ("new", ["hi"]),
    ]


def test_script_and_style_are_under_100_kb():
    assert sum(file.stat().st_size for file in Path(ui.web.__file__).with_name("static").iterdir()) < 100_000


def test_a_task_list_has_boxes_that_are_no_controls():
    html = markdown("- [x] sow\n- [ ] reap\n- rest")
    assert '<li class="ticked">sow</li>\n<li class="unticked">reap</li>\n<li>rest</li>' in html


def test_a_link_to_a_file_shows_its_label_and_leads_nowhere():
    html = markdown('[one](src/a.py:3) [two](a.py:3) [far](//far.invalid) ![pic](a"b.png) [no](javascript:x)')
    assert '<a title="src/a.py:3">one</a> <a title="a.py:3">two</a> <a title="//far.invalid">far</a>' in html
    assert '<a title="a%22b.png">image: pic</a> [no](javascript:x)' in html
    assert "href" not in html
