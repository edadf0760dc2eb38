"""What a model reads for each kind of result."""

import pytest

from protocol.conversation import ToolCall
from protocol.tools import TOOLS
from protocol.tools.result_text import result_text

CODE = 'print("a\\tb")'
DIFF = f"--- a/a.py\n+++ b/a.py\n@@ -7,3 +7,3 @@\n above\n-old\n+{CODE}\n below"
MATCHES = [
    {"file": "a", "line": 2, "content": "x", "aroundFrom": 1, "around": ["w", "x", "x"]},
    {"file": "a", "line": 3, "content": "x", "aroundFrom": 2, "around": ["x", "x", "y"]},
    {"file": "b", "line": 9, "content": "x", "aroundFrom": 9, "around": ["x"]},
]
HIT = {"path": "a.py", "symbols": ["plant:1", "pick_pear:9"], "headings": [], "snippet": "  pears = 1\nmore"}


@pytest.mark.parametrize(
    ("name", "arguments", "result", "text"),
    [
        ("file_read", {}, {"content": f"{CODE}\n\n", "totalLines": 3}, f"1\t{CODE}\n2\t"),
        ("file_read", {}, {"content": "", "totalLines": 1}, "[The file is empty.]"),
        (
            "file_read",
            {"offset": "9"},
            {"content": "a\nb", "totalLines": 40, "nextOffset": 11},
            "9\ta\n10\tb\n[The file goes on at offset 11. It has 40 lines.]",
        ),
        ("file_edit", {}, {"path": "a.py", "diff": DIFF}, f"Edited a.py.\n8\t{CODE}"),
        ("file_edit", {}, {"written": True, "path": "a.py", "verified": True}, "Edited a.py."),
        (
            "file_write",
            {},
            {"path": "a.py", "syntaxErrors": ["a.py:1"]},
            "Wrote a.py.\nThis added syntax errors:\na.py:1",
        ),
        ("grep", {}, {"matches": MATCHES}, "a-1-w\na:2:x\na:3:x\na-4-y\n--\nb:9:x"),
        ("grep", {"filesOnly": True}, {"matches": MATCHES[1:]}, "a\nb"),
        ("glob", {}, {"matches": ["a"], "truncated": True}, "a\n[There are more. Narrow it down.]"),
        ("repo_search", {"query": "pear"}, {"hits": [HIT]}, "a.py  pick_pear:9, plant:1\n    pears = 1"),
        ("shell", {}, {"output": f"{CODE}\n", "exitCode": 0}, f"{CODE}\n"),
        ("shell", {}, {"output": "No.\n", "exitCode": 2, "sandbox": "Why."}, "No.\n[Exit code 2]\n[Why.]"),
        ("shell", {}, {"error": "Lost.", "output": "Half"}, "Error: Lost.\nHalf"),
        (
            "run_tests",
            {},
            {"failed": 1, "failures": ["test_a"], "outputExcerpt": f"{CODE}\nF"},
            f"failed: 1\nfailures:\n- test_a\noutputExcerpt:\n{CODE}\nF",
        ),
        ("mcp__shed__stock", {}, {"output": CODE}, CODE),
    ],
)
def test_a_result_is_plain_text(name, arguments, result, text):
    assert result_text(ToolCall("c", name, arguments), result) == text


@pytest.mark.parametrize("name", TOOLS)
def test_an_imported_result_of_another_shape_is_still_told(name):
    strange = {"matches": 3, "content": None, "hits": [1], "entries": 7, "other": "Pears."}
    assert "Pears." in result_text(ToolCall("c", name, {}), strange)
