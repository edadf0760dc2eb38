import os

import pytest

from supervisor.agent.tools import test_frameworks
from tests.support.model import uses, writes
from tests.support.needs import program

PYTHON = {
    ".gitignore": "__pycache__\n",
    "pyproject.toml": "",
    "pear.py": "",
    "tests/test_pear.py": "def test_ripe(): pass\ndef test_green(): assert 0\n",
    "tests/test_plum.py": "import pytest\n@pytest.mark.skip\ndef test_plum(): pass\n",
}


def counts(result):
    return result["passed"], result["failed"], result["skipped"]


def test_the_modes_and_the_status(desk):
    desk.env["APPROVAL_POLICY"] = "dangerous-only"
    desk.configure(tools=["run_tests", "ship_status", "file_write"], rules={"allow": ["file_write"]})
    desk.open(PYTHON).turn(
        *(uses("run_tests", mode="discover"), uses("run_tests"), writes("pear.py"), uses("run_tests")),
        *(uses("run_tests", mode="pattern", pattern="ripe or plum"), uses("ship_status", includeTests=True)),
    )
    found, unchanged, _, smart, some, status = desk.results()
    assert found == {"framework": "pytest", "testFiles": list(PYTHON)[-2:], "runCommand": "pytest"}
    assert (unchanged["total"], smart["selectedTests"]) == (0, ["tests/test_pear.py"])
    assert (counts(smart), counts(some), counts(status["testStatus"])) == ((1, 1, 0), (1, 0, 1), (1, 1, 1))
    assert "test_green" in smart["failures"][0]
    assert (status["branch"], status["unstagedFiles"], status["readyToShip"]) == (
        desk.branch,
        ["pear.py"],
        False,
    )


def test_it_asks_as_the_policy_says_and_obeys_a_rule_on_its_command(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.configure(tools=["run_tests", "ship_status"])
    turn = desk.open(PYTHON).turn(
        uses("ship_status"), uses("run_tests", mode="all"), state="awaiting_approval"
    )
    assert (turn.pending.tool, turn.pending.preview) == ("run_tests", "pytest")
    desk.allow("completed")
    desk.configure(tools=["run_tests"], rules={"deny": ["shell:pytest"]})
    assert desk.turn(uses("run_tests", mode="all")).operations[0].state == "denied"


@pytest.mark.parametrize("framework", ["npm", "cargo"])
def test_other_runners_are_counted(desk, framework):
    program(framework)
    files = {
        "npm": {
            "package.json": '{"scripts": {"test": "node --test"}}',
            "a.test.js": "t = require('node:test'); t('ripe', () => {}); t('green', () => { throw 1 })",
        },
        "cargo": {
            ".gitignore": "target\n",
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
            "src/lib.rs": "#[test] fn ripe() {} #[test] fn green() { panic!() }",
        },
    }
    desk.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    desk.configure(tools=["run_tests"])
    desk.open(files[framework]).turn(uses("run_tests", mode="all"))
    (result,) = desk.results()
    assert (result["framework"], counts(result), result["failures"][0][:5]) == (framework, (1, 1, 0), "green")


def test_a_folder_of_tests_named_after_a_changed_file_is_related_to_it():
    tests = ["tests/test_core.py", "tests/test_utils/test_echo.py"]
    assert test_frameworks.related(tests, ["src/utils.py"]) == ["tests/test_utils/test_echo.py"]
    assert test_frameworks.related(tests, ["setup.cfg"]) == tests


def test_the_excerpt_of_a_long_run_begins_with_a_whole_line():
    def excerpt(output):
        return test_frameworks.outcome(test_frameworks.PYTEST, output, 0)["outputExcerpt"]

    assert set(excerpt("tests/test_pears.py ...\n" * 500).splitlines()) == {"tests/test_pears.py ..."}
    assert excerpt("." * 5000 + "\n") == "." * 1999 + "\n"


def test_a_go_project_runs_the_folders_of_its_related_tests():
    paths = ["go.mod", "a/x.go", "a/y_test.go", "b/z_test.go"]
    go = test_frameworks.detect(paths)
    assert (
        test_frameworks.command(
            go, files=test_frameworks.related(test_frameworks.test_files(go, paths), ["a/x.go"])
        )
        == "go test -v ./a"
    )
    assert counts(
        test_frameworks.outcome(go, "--- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL\n", 1)
    ) == (
        1,
        1,
        0,
    )


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("==== 1 failed, 2 passed, 1 warning, 3 errors in 0.12s ====", (2, 4, 0)),
        ("1 failed, 2 passed in 0.12s", (2, 1, 0)),
        ("2 skipped, 1 error in 0.12s", (0, 1, 2)),
    ],
)
def test_pytests_errors_count_as_failures_beside_the_others(summary, expected):
    assert counts(test_frameworks.outcome(test_frameworks.PYTEST, summary, 1)) == expected
