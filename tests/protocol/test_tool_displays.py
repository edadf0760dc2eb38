"""What clients are given to draw for each tool's call."""

from typing import NamedTuple

import pytest

from protocol.tools import TOOLS, declaration_of
from protocol.tools.display import NOTHING_FOUND, Asked, Changed, Found, Plan, PlanItem, Printed

DIFF = "--- a/pear\n+++ b/pear\n@@ -1 +1 @@\n-Green.\n+Ripe.\n"
MCP_TOOL = "mcp__orchard__pick"
OUTPUT = "From another program."
REPORT = {"outputExcerpt": "F..", "passed": 2, "failed": 1, "skipped": 0, "exitCode": 1}
REPORT_SHOWN = Printed("F..\n2 passed, 1 failed, 0 skipped.", exit_code=1)


class Row(NamedTuple):
    """A real result, and the displays of that result and of three other kinds."""

    result: dict
    real: object
    imported: object = Printed(OUTPUT)
    failed: object = None
    empty: object = None
    arguments: dict = {}


def writing(result, real, content=None, **fields):
    without_a_diff = Changed("", content)
    imported = Printed(OUTPUT) if content is None else without_a_diff
    return Row(result, real, imported, without_a_diff, without_a_diff, **fields)


ROWS = {
    "file_read": Row({"content": "Ripe.\n", "totalLines": 1}, Found("Ripe.\n")),
    "grep": Row({"matches": [{"file": "pear", "line": 3, "content": "Ripe."}]}, Found("pear:3: Ripe.")),
    "list_dir": Row({"entries": ["pear", "src/"], "count": 2}, Found("pear\nsrc/")),
    "glob": Row({"matches": ["a.py", "b.py"], "count": 2}, Found("a.py\nb.py")),
    "repo_search": Row({"hits": [{"path": "a.py"}, {"path": "b.py"}]}, Found("a.py\nb.py")),
    "file_write": writing(
        {"written": True, "bytes": 5}, Changed("", "Ripe."), "Ripe.", arguments={"content": "Ripe."}
    ),
    "file_edit": writing({"diff": DIFF, "syntaxErrors": ["pear:1"]}, Changed(DIFF, warnings=("pear:1",))),
    "apply_patch": writing({"applied": True, "diff": DIFF}, Changed(DIFF)),
    "batch_edit": writing({"diff": DIFF}, Changed(DIFF)),
    "shell": Row(
        {"output": "Half", "exitCode": -1, "timedOut": True, "sandbox": "No network."},
        Printed("Half", "make", -1, timed_out=True, warning="No network."),
        imported=Printed(OUTPUT, "make"),
        failed=Printed("", "make"),
        empty=Printed("", "make"),
        arguments={"command": "make"},
    ),
    "process": Row(
        {"process": "p1", "standing": "running", "output": "Up.", "ports": [{"port": 80, "url": "URL"}]},
        Printed("Up.", warning="Process p1: running. Port 80 opens for the user at URL ."),
    ),
    "web_fetch": Row({"status": 200, "body": "# Pears"}, Found("# Pears")),
    "web_search": Row({"found": "1. Pears"}, Found("1. Pears")),
    "tool_search": Row({"output": "Loaded: pick"}, Printed("Loaded: pick")),
    "update_plan": Row(
        {"plan_updated": True, "steps": [{"step": "Pick", "status": "done"}]},
        Plan((PlanItem("Pick", "done"),)),
        empty=Plan(()),
    ),
    "task": Row({"summary": "Three trees.", "input_tokens": 140}, Found("Three trees.")),
    "question": Row(
        {"answer": "Cox"},
        Asked("Which?", "Cox"),
        imported=Asked("Which?", None),
        failed=Asked("Which?", None),
        empty=Asked("Which?", None),
        arguments={"question": "Which?"},
    ),
    "recall": Row({"output": "In March."}, Printed("In March.")),
    "run_tests": Row(REPORT, REPORT_SHOWN),
    "verify": Row(REPORT, REPORT_SHOWN),
    "ship_status": Row({"branch": "trunk", "stagedFiles": []}, None),
    "critique": Row(
        {"weighted_total": 7.5, "verdict": "Good.", "feedback": ["Prune more."]},
        Printed("7.5 of 10. Good.\n- Prune more."),
    ),
    "skill": Row({"content": "Graft in spring."}, Found("Graft in spring.")),
    MCP_TOOL: Row({"output": "Picked."}, Printed("Picked.")),
}


def display(name, result):
    return declaration_of(name).display(ROWS[name].arguments, result)


def assert_same(shown, expected):
    """Displays are tuples, so two of different kinds can be equal."""
    assert (type(shown), shown) == (type(expected), expected)


@pytest.mark.parametrize("name", [*TOOLS, MCP_TOOL])
@pytest.mark.parametrize("kind", ["real", "imported", "failed", "empty"])
def test_a_tool_displays_each_kind_of_result(name, kind):
    row = ROWS[name]
    results = {"real": row.result, "imported": {"output": OUTPUT}, "failed": {"error": "No."}, "empty": {}}
    assert_same(display(name, results[kind]), getattr(row, kind))


@pytest.mark.parametrize(
    ("name", "field"),
    [("grep", "matches"), ("glob", "matches"), ("list_dir", "entries"), ("repo_search", "hits")],
)
def test_a_search_that_found_nothing_says_so(name, field):
    assert_same(display(name, {field: []}), Found(NOTHING_FOUND))


def test_a_test_report_that_could_not_be_read_has_no_tally():
    assert_same(display("run_tests", REPORT | {"passed": 0, "failed": 0}), Printed("F..", exit_code=1))
