"""Tells a run of the tests that could not work from one in which tests failed."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

MANIFESTS = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "requirements-dev.txt",
    "package.json",
)
_NOT_RUNNABLE = (126, 127)
_PYTEST_EXITS = {3: "pytest hit an internal error.", 5: "pytest found no tests."}
_ENVIRONMENT = re.compile(
    r"(?m)^.*(?:error: unrecognized arguments|failed to download|failed to get `.*` as a dependency"
    r"|no matching package named|missing go\.sum entry|cannot find module providing|dial tcp).*$"
)
_MISSING = re.compile(r"""No module named '(\w+)'|Cannot find (?:module|package) '(@?\w[\w./-]*)'""")


def missing_module(tests: dict[str, Any]) -> str:
    """If a test has run and failed, the module's name may be only a part of its output."""
    if tests["passed"] and tests["failed"] > tests.get("errors", 0):
        return ""
    found = _MISSING.search("\n".join([*tests["failures"], tests["outputExcerpt"]]))
    return (found[1] or found[2]) if found else ""


def cause(tests: dict[str, Any], paths: Collection[str], manifests: str) -> str:
    """Returns "" if changing the code may help. A module that exists nowhere may be one to write."""
    output = tests["outputExcerpt"].strip()
    if tests["exitCode"] in _NOT_RUNNABLE:
        return f"The command could not be started: {output.rpartition(chr(10))[2][:200]}"
    if tests["framework"] == "pytest" and tests["exitCode"] in _PYTEST_EXITS:
        return _PYTEST_EXITS[tests["exitCode"]]
    if not tests["total"] and (line := _ENVIRONMENT.search(output)):
        return line[0].strip()[:300]
    module = missing_module(tests)
    tops = {PurePosixPath(path.removeprefix("src/")).parts[0].removesuffix(".py") for path in paths}
    name = re.sub("[-_]", "[-_]", re.escape(module).replace(r"\-", "-"))
    is_declared = re.search(rf"(?im)(?:^|[\"'])\s*(?:py|python-)?{name}\s*(?:[\"'\[<>=~!;@]|$)", manifests)
    return f"`{module}` cannot be imported." if module and (module in tops or is_declared) else ""
