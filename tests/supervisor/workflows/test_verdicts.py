"""`/fix` claims only what a run of all the tests shows."""

import pytest

from supervisor.agent.tools import test_frameworks
from supervisor.workflows import broken_runs, weakening
from supervisor.worktrees import readiness
from tests.support.model import edits, says, writes

TEST = """\
import invoice

CASES = [1, 2]


def test_total():
    wanted = 30
    assert invoice.TOTAL == wanted
"""
PROJECT = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = -p no:hypothesispytest -p no:xdist\n",
    "rates.py": "RATE = 1\n",
    "invoice.py": "from rates import RATE\n\nTOTAL = 10 * RATE\n",
    "tests/test_rates.py": "import rates\n\n\ndef test_positive():\n    assert rates.RATE > 0\n",
    "tests/test_invoice.py": TEST,
}


def test_neither_a_passing_subset_nor_a_weakened_test_ends_the_rounds(desk):
    desk.open(PROJECT).model.first(
        *(writes("rates.py", "RATE = 2\n"), says("Fixed.")),
        *(edits("tests/test_invoice.py", "30", "20"), says("Fixed.")),
        *(writes("tests/test_invoice.py", TEST), writes("rates.py", "RATE = 3\n"), says("Fixed.")),
    )
    assert desk.flow("/fix") == "The tests pass, after 3 rounds."
    rounds = [note.text for turn in desk.show().turns for note in turn.asides if note.voice == "round"]
    assert rounds == [
        "Round 1: 1 test failed. It used 231 tokens.",
        f"Round 2: No pass. tests/test_invoice.py: test_total was {WEAKER}. It used 231 tokens.",
        "Round 3: The tests pass. It used 308 tokens.",
    ]
    assert "Put these tests back" in desk.model.requests[4]["messages"][-1]["content"]


def test_a_weakened_test_is_not_forgotten_by_the_next_command(desk):
    desk.open(PROJECT).model.first(edits("tests/test_invoice.py", "30", "10"), says("Fixed."), says("No."))
    for _ in range(2):
        assert "test_total was changed" in desk.flow("/fix all --attempts 1", "failed")
    assert "Warning: /fix has changed tests" in desk.flow("/shipcheck")


def test_a_package_that_is_not_installed_costs_no_round(desk):
    desk.open({"pytest.ini": "", "src/invoice/__init__.py": "", "tests/test_invoice.py": TEST})
    assert "`invoice` cannot be imported. `/prepare`" in desk.flow("/fix", "failed")
    assert desk.model.requests == []


JAVASCRIPT = 'import { f } from "./f.js";\n\ntest("adds", () => {\n  expect(f(1)).toBe(2);\n});\n'
RUST = """\
fn f() -> u8 {
    1
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(f(), 2);
    }
}
"""
GO = 'package f\n\nfunc TestAdds(t *testing.T) {\n\tif F() != 2 {\n\t\tt.Fatal("no")\n\t}\n}\n'
PACKAGE = '{\n"scripts": {\n"test": "jest"\n}\n}'
WEAKER = "changed"


@pytest.mark.parametrize(
    ("path", "old", "change", "fate"),
    [
        (
            "test_a.py",
            TEST,
            ("def test_total", "@pytest.mark.xfail\ndef test_total"),
            "test_total was skipped",
        ),
        ("test_a.py", TEST, ("CASES", "pytestmark = pytest.mark.skip\nCASES"), "rely on was skipped"),
        ("test_a.py", TEST, ("def test_total", "def total"), "test_total was deleted"),
        ("test_a.py", TEST, ("== wanted", "<= wanted"), WEAKER),
        ("test_a.py", TEST, ("    assert", "    return\n    assert"), WEAKER),
        ("test_a.py", TEST, ("[1, 2]", "[1]"), WEAKER),
        ("test_a.py", TEST, ("import invoice", "from shop import invoice"), None),
        ("test_a.py", TEST, ("\n", "\r\n"), None),
        ("test_a.py", TEST, ("== wanted\n", "== wanted\n\n\ndef test_more():\n    assert 1\n"), None),
        ("test_a.py", TEST, ("30", "-30"), WEAKER),
        ("test_a.py", TEST, ("    assert", "    wanted = 10\n    assert"), WEAKER),
        ("test_a.py", TEST, ("    assert", "    assert wanted\n    assert"), None),
        ("test_a.py", TEST, ("[1, 2]", "[\n    1,\n    2,\n]"), None),
        ("tests/conftest.py", "@fixture\ndef total():\n    return 30\n", ("30", "10"), WEAKER),
        ("tests/expected.json", '{"total": 30}', ("30", "10"), WEAKER),
        ("pyproject.toml", "[tool.ruff]\n", ("]", ']\nexclude = ["build"]'), None),
        ("f_test.go", GO, ("!=", "=="), WEAKER),
        ("f.test.js", JAVASCRIPT, ("test(", "test.skip("), "adds was skipped"),
        ("f.test.js", JAVASCRIPT, ("toBe(2)", "toBeDefined()"), WEAKER),
        ("src/lib.rs", RUST, ("#[test]", "#[test]\n    #[ignore]"), "adds was skipped"),
        ("src/lib.rs", RUST, ("    1\n", "    2\n"), None),
        ("f_test.go", GO, ("!= 2", "!= 1"), WEAKER),
        ("f_test.go", GO, ("\tif", "\tt.Skip()\n\tif"), "TestAdds was skipped"),
        ("package.json", PACKAGE, ('"jest"', '"true"'), "tests to run was changed"),
        ("package.json", PACKAGE, ('"jest"', '"jest",\n"build": "tsc"'), None),
        ("pytest.ini", "[pytest]\n", ("]", "]\naddopts = --deselect a"), "tests to run was changed"),
    ],
)
def test_a_change_that_weakens_a_test_is_named(path, old, change, fate):
    found = weakening.findings({path: (old, old.replace(*change))})
    assert [line.endswith(fate or "?") for line in found][-1:] == ([True] if fate else []), found


def test_a_test_may_move_to_another_file():
    assert weakening.findings({"test_a.py": (TEST, ""), "test_b.py": ("", TEST)}) == []


@pytest.mark.parametrize(
    ("output", "code", "is_broken"),
    [
        ("bash: pytest: command not found", 127, True),
        ("E   ModuleNotFoundError: No module named 'yaml'", 2, True),
        ("E   ModuleNotFoundError: No module named 'discounts'", 2, False),
        ("E   ModuleNotFoundError: No module named 'shop.discounts'", 2, False),
        ("E   ModuleNotFoundError: No module named 'utils'", 2, False),
        ("E   ModuleNotFoundError: No module named 'parse'", 2, False),
        ("error: unrecognized arguments: -v\n== 1 failed in 0.1s ==", 1, False),
        ("No module named 'yaml'\n== 1 failed, 40 passed in 0.1s ==", 1, False),
        ("E   SyntaxError: invalid syntax", 2, False),
    ],
)
def test_a_broken_run_is_told_from_code_that_is_still_to_write(output, code, is_broken):
    tests = test_frameworks.outcome(test_frameworks.PYTEST, output, code)
    assert bool(broken_runs.cause(tests, ["shop/utils.py"], 'about = "A parser"\nPyYAML>=6')) == is_broken


def test_a_run_that_skips_every_test_is_no_pass():
    assert not readiness.tests_have_passed(
        test_frameworks.outcome(test_frameworks.PYTEST, "== 2 skipped in 0.1s ==", 0)
    )
