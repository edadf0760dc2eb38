"""Calls in the shapes of other harnesses."""

import pytest

from protocol.conversation import ToolCall
from protocol.tools import TOOLS, parse_call
from supervisor.config.compat.call_shapes import translated

PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"
EDIT = {"old_text": "a", "new_text": "b"}


@pytest.mark.parametrize(
    ("name", "given", "our_name", "ours"),
    [
        ("Bash", {"command": "ls", "timeout": 120000}, "shell", {"command": "ls", "timeout": 120}),
        ("Bash", {"command": "ls", "timeout": "120000"}, "shell", {"command": "ls", "timeout": 120}),
        ("Bash", {"command": "ls", "timeout": 120000.0}, "shell", {"command": "ls", "timeout": 120}),
        ("execute_bash", {"command": "ls", "timeout": 1200}, "shell", {"command": "ls", "timeout": 1200}),
        ("shell", {"command": ["ls"], "timeout": 10000}, "shell", {"command": "ls", "timeout": 10}),
        ("shell", {"command": "ls", "timeout": 10**400}, "shell", {"command": "ls", "timeout": 86_400}),
        ("bash", {"command": "ls", "timeout": 30}, "shell", {"command": "ls", "timeout": 30}),
        ("shell", {"command": "ls", "timeout": 3600}, "shell", {"command": "ls", "timeout": 3600}),
        ("shell", {"command": "x", "run_in_background": True}, "shell", {"command": "x", "background": True}),
        ("shell", {"command": "x", "description": "Why"}, "shell", {"command": "x", "description": "Why"}),
        (
            "shell",
            {"command": ["bash", "-lc", "a | b"], "timeout_ms": 10},
            "shell",
            {"command": "a | b", "timeout": 1},
        ),
        ("shell", {"cmd": ["ls", "a b"], "cwd": "w"}, "shell", {"command": "ls 'a b'", "workdir": "w"}),
        ("shell", {"command": ["apply_patch", PATCH]}, "apply_patch", {"patch": PATCH, "path": "."}),
        (
            "shell",
            {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF\n", "workdir": "w"},
            "apply_patch",
            {"patch": PATCH, "path": "w"},
        ),
        ("apply_patch", {"input": PATCH}, "apply_patch", {"patch": PATCH}),
        ("read", {"filePath": "a", "offset": 0, "limit": None}, "file_read", {"path": "a", "offset": 1}),
        (
            "file_read",
            {"path": "a", "line_start": 10, "line_end": 19},
            "file_read",
            {"path": "a", "offset": 10, "limit": 10},
        ),
        (
            "str_replace_editor",
            {"command": "view", "path": "a", "view_range": [5, -1]},
            "file_read",
            {"path": "a", "offset": 5},
        ),
        (
            "Edit",
            {"file_path": "f", "old_string": "a", "new_string": "b", "replaceAll": True},
            "file_edit",
            {"path": "f", "edits": [EDIT | {"replace_all": True}]},
        ),
        (
            "file_edit",
            {"path": "f", "edits": '[{"oldText": "a", "newText": "b"}]'},
            "file_edit",
            {"path": "f", "edits": [EDIT]},
        ),
        (
            "Grep",
            {"pattern": "p", "-i": True, "-n": True, "-A": 3, "-B": 1, "output_mode": "content"},
            "grep",
            {"pattern": "p", "ignoreCase": True, "context": 3, "filesOnly": False},
        ),
        (
            "todowrite",
            {"todos": [{"id": "1", "content": "Pick", "priority": "high"}]},
            "update_plan",
            {"steps": [{"step": "Pick", "priority": "high"}]},
        ),
        ("Task", {"prompt": "Look", "subagent_type": "a"}, "task", {"task": "Look", "agent": "a"}),
    ],
)
def test_a_call_whose_meaning_is_plain_is_taken(name, given, our_name, ours):
    call = translated(ToolCall("c", name, given))
    assert (call.name, call.arguments, call.problem) == (our_name, ours, None)
    assert isinstance(parse_call(call, (our_name,)), TOOLS[our_name])
    assert translated(call) == call


@pytest.mark.parametrize(
    ("name", "given", "named"),
    [
        ("shell", {"command": "x", "env": {"A": "1"}}, "env"),
        ("shell", {"command": "x", "cmd": "y"}, "command"),
        ("shell", {"command": "x", "cmd": ["y"]}, "command"),
        ("shell", {"command": "x", "timeout": 5, "timeout_ms": 9000}, "timeout_ms"),
        ("file_write", {"path": "f", "content": "", "append": True}, "append"),
        ("file_edit", {"path": "f", "edits": [EDIT | {"count": 2}]}, "count"),
        ("file_edit", {"path": "f", "edits": [EDIT], "dryRun": True}, "dryRun"),
        ("batch_edit", {"operations": [{"operation": {"type": "delete", "regex": "a", "all": 1}}]}, "regex"),
        ("grep", {"pattern": "p", "output_mode": "count"}, "output_mode"),
        ("file_read", {"path": "a.pdf", "pages": "1-3"}, "pages"),
    ],
)
def test_any_other_argument_is_refused_by_name(name, given, named):
    assert f"`{named}`" in translated(ToolCall("c", name, given)).problem


@pytest.mark.parametrize("name", ["mcp__shed__read", "browse"])
def test_a_tool_that_is_not_ours_is_left_alone(name):
    call = ToolCall("c", name, {"file_path": None})
    assert translated(call) == call
