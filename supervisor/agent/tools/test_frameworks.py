"""A project's test command, judging by its files, and what a run's output says."""

import re
import shlex
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any, NamedTuple

EXCERPT_CHARACTERS = 2000
FAILURES_LISTED = 20
FILES_NAMED = 200


class Framework(NamedTuple):
    name: str
    project_files: tuple[str, ...]
    test_file: str
    command: str
    pattern_option: str
    counts: dict[str, str]
    """Each pattern captures numbers to add up, or matches once for each test."""
    failure: str


_TALLY = {
    "passed": r"(\d{1,9}) passed",
    "failed": r"(\d{1,9}) (?:failed(?:(?:, \d+ \w+)*?, (\d{1,9}) errors?\b)?+|errors?\b)",
    "skipped": r"(\d{1,9}) (?:skipped|ignored)",
}
PYTEST = Framework(
    "pytest",
    ("pytest.ini", "pyproject.toml", "setup.py", "requirements.txt"),
    r"(^|/)test_[^/]*\.py$|_test\.py$",
    "pytest",
    "-k",
    {name: rf"^=* ?(?:\d+ \w+, )*?{count}.* in [\d.]+s" for name, count in _TALLY.items()},
    r"^(?:FAILED|ERROR) (.+)",
)
_PYTEST_ERRORS = re.compile(r"(?m)^=* ?(?:\d+ \w+, )*?(\d{1,9}) errors?\b.* in [\d.]+s")
FRAMEWORKS = (
    PYTEST,
    Framework(
        "cargo",
        ("Cargo.toml",),
        r"(^|/)(tests|src)/.*\.rs$",
        "cargo test",
        "--",
        {name: rf"^test result:.*? {count}" for name, count in _TALLY.items()},
        r"^test (.+) \.\.\. FAILED",
    ),
    Framework(
        "npm",
        ("package.json",),
        r"(\.(test|spec)|(^|/)__tests__/.*)\.[cm]?[jt]sx?$",
        "npm test",
        "--",
        {
            "passed": r"^[ \t]*Tests:? .*?(\d{1,9}) passed|^[#ℹ] pass (\d{1,9})|(\d{1,9}) passing",
            "failed": r"^[ \t]*Tests:? .*?(\d{1,9}) failed|^[#ℹ] fail (\d{1,9})|(\d{1,9}) failing",
            "skipped": r"^[ \t]*Tests:? .*?(\d{1,9}) skipped|^[#ℹ] skipped (\d{1,9})|(\d{1,9}) pending",
        },
        r"^[ \t]*(?:FAIL|not ok \d+ -|✖|●) +(.+)",
    ),
    Framework(
        "go",
        ("go.mod",),
        r"_test\.go$",
        "go test -v ./...",
        "-run",
        {"passed": r"^--- PASS", "failed": r"^--- FAIL", "skipped": r"^--- SKIP"},
        r"^[ \t]*--- FAIL: (\S+)",
    ),
)


def detect(paths: Collection[str]) -> Framework | None:
    """A `package.json` without a test script should be left out of `paths`."""
    detected = next(
        (framework for framework in FRAMEWORKS if any(name in paths for name in framework.project_files)),
        None,
    )
    return detected or (PYTEST if test_files(PYTEST, paths) else None)


def test_files(framework: Framework, paths: Collection[str]) -> list[str]:
    return sorted(path for path in paths if re.search(framework.test_file, path))


def related(tests: list[str], changed: Collection[str]) -> list[str]:
    """Returns the tests that are named after a changed file, in a folder so named, or beside it.

    If there are none it returns all tests, since the change could affect any.
    """
    files = list(map(PurePosixPath, changed))

    def is_related(test: PurePosixPath) -> bool:
        named = f"{test.parent.name}/{test.stem}"
        return any(file.stem in named or (file.parent.name and file.parent in test.parents) for file in files)

    return ([test for test in tests if is_related(PurePosixPath(test))] or tests) if changed else []


def command(framework: Framework, pattern: str = "", files: Collection[str] = ()) -> str:
    if pattern:
        return f"{framework.command} {framework.pattern_option} {shlex.quote(pattern)}"
    if not files or len(files) > FILES_NAMED or framework.name == "cargo":
        return framework.command
    if framework.name == "go":
        return f"go test -v {shlex.join(sorted({f'./{PurePosixPath(file).parent}' for file in files}))}"
    command = f"{framework.command} --" if framework.name == "npm" else framework.command
    return f"{command} {shlex.join(f'./{file}' for file in files)}"


def outcome(framework: Framework, output: str, exit_code: int) -> dict[str, Any]:
    counts = {
        name: sum(
            int(number)
            for found in re.finditer(pattern, output, re.MULTILINE)
            for number in found.groups("0") or ("1",)
        )
        for name, pattern in framework.counts.items()
    }
    failures = dict.fromkeys(
        line.strip()[:300] for line in re.findall(framework.failure, output, re.MULTILINE)
    )
    errors = _PYTEST_ERRORS.search(output) if framework is PYTEST else None
    return {
        "framework": framework.name,
        "total": sum(counts.values()),
        **counts,
        **({"errors": int(errors[1])} if errors else {}),
        "exitCode": exit_code,
        "failures": list(failures)[:FAILURES_LISTED],
        "outputExcerpt": _last_lines(output, EXCERPT_CHARACTERS * (4 if exit_code else 1)),
    }


def _last_lines(output: str, characters: int) -> str:
    """Keeps the end of the output, where test runners put the failures."""
    end = output[-characters:]
    return end if end == output else end.partition("\n")[2] or end
