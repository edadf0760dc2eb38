import html
import re

from hypothesis import given
from hypothesis import strategies as st

from protocol.views import Remark
from ui.web import diffs, paired_lines
from ui.web.markdown import StreamingMarkdown, markdown
from ui.web.rendering import for_the_page, macro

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
    shown = [
        html.unescape(TAG.sub("", str(text))) for chunk in paired_lines.highlighted(file) for _, text in chunk
    ]
    assert shown == [text for _, text in rows]


def test_a_hunk_that_begins_in_a_docstring_does_not_colour_the_code_as_a_string():
    top, later = '@@ -1,3 +1,3 @@\n """\n if so\n """', '@@ -9,2 +9,3 @@\n said\n """\n+return 1'
    (file,) = diffs.parse(f"--- a/x.py\n+++ b/x.py\n{top}\n{later}")
    shown = {line.text: text for chunk in paired_lines.highlighted(file) for line, text in chunk}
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


def test_a_task_list_has_boxes_that_are_no_controls():
    html = markdown("- [x] sow\n- [ ] reap\n- rest")
    assert '<li class="ticked">sow</li>\n<li class="unticked">reap</li>\n<li>rest</li>' in html


def mentions(text):
    return re.findall(r'data-mention="([^"]*)" data-line="(\d*)"', markdown(text))


def test_a_link_to_a_file_opens_in_the_page_and_leads_nowhere_else():
    text = '[one](src/a.py:3) [two](a%20b.py#L4-L9) [far](//far.invalid) ![pic](a"b.png) [no](javascript:x)'
    assert mentions(text) == [("src/a.py", "3"), ("a b.py", "4"), ("//far.invalid", ""), ("a&#34;b.png", "")]
    assert "href" not in markdown(text)


def test_a_path_in_an_answer_is_told_from_other_names():
    text = "`cli.py:7`, src/io/a.rs:12. Not `os.path`, and/or, 3/4.5, [a/b.py](https://a.invalid/c/d.py)."
    assert mentions(text) == [("cli.py", "7"), ("src/io/a.rs", "12")]


def test_only_the_words_that_changed_are_marked():
    (file,) = diffs.parse(
        '--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n-f(a < 1, "x")\n-gone\n+f(a < 22, "x")\n+new\n'
    )
    marked = [re.findall("<mark>(.*?)</mark>", html) for _, html in paired_lines.drawn(file)]
    assert marked == [["1"], [], ["22"], []]


def test_a_message_points_to_the_settings_and_loses_its_colours():
    assert for_the_page("No key. Add one with `tinyharness setup`.") == "No key. Add one in `Settings`."
    remark = Remark(
        id="1", turn="t-1", voice="notice", text="\x1b[31mFailed\x1b[0m. Run `tinyharness login`."
    )
    assert 'Failed. Open <a href="/setup">Settings</a>.' in macro("steps", "remark", remark)
