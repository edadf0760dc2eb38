"""`run_tests`, `verify` and `ship_status`, as the confined commands that they come down to."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from typing import Any

import msgspec

from protocol.errors import Refusal
from protocol.paths import printable, resolve
from protocol.session import Span
from protocol.tools import NO_OUTPUT, RunTests, Shell, ShipStatus, TestingTool, ToolError
from supervisor.config.files import read_text
from supervisor.git.worktree import Worktree
from supervisor.rules import testing
from supervisor.rules.testing import Framework
from supervisor.turns.context import TurnContext
from supervisor.worktrees.workspace import spans_to_commit

TIMEOUT_SECONDS = 600
_STATUS = ("git status --porcelain --branch", "git diff --cached --shortstat", "git diff --shortstat")
_CONFLICT = re.compile("U.|.U|AA|DD")

Result = dict[str, Any]


class _Package(msgspec.Struct):
    scripts: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True)
class TestRun:
    commands: list[Shell]
    result: Callable[[list[Result]], Result]
    """From the results of the commands."""
    framework: Framework | None = None


async def prepare(context: TurnContext, tool: TestingTool) -> TestRun:
    try:
        if isinstance(tool, ShipStatus):
            return await _ship_status(context, tool)
        return await _tests(context, tool.mode if isinstance(tool, RunTests) else "all", tool.pattern)
    except Refusal as refusal:
        raise ToolError(refusal.message) from None


async def known_paths(worktree: Worktree) -> set[str]:
    paths = set(map(printable, await worktree.visible_paths()))
    package, has_script = resolve(worktree.path, "package.json"), False
    with contextlib.suppress(Refusal, msgspec.DecodeError):
        if package.is_relative_to(worktree.path):
            has_script = "test" in msgspec.json.decode(read_text(package) or "{}", type=_Package).scripts
    return paths if has_script else paths - {"package.json"}


async def _changed(context: TurnContext) -> list[str]:
    """Since the session began."""
    state, workspace = context.session.state, context.workspace
    spans = spans_to_commit(state, context.turn)
    if context.turn.in_span:
        spans[-1] = Span(spans[-1].before, await workspace.capture())
    committed = await workspace.worktree.paths_between(state.origin.base, state.tip)
    return list(map(printable, [*committed, *await workspace.changed_files(spans)]))


async def _tests(context: TurnContext, mode: str, pattern: str) -> TestRun:
    if mode == "pattern" and not pattern:
        raise ToolError("The mode pattern needs a pattern.")
    paths = await known_paths(context.workspace.worktree)
    if (framework := testing.detect(paths)) is None:
        raise ToolError("No test framework was found. Run the tests with the shell.")
    files = testing.test_files(framework, paths)
    if mode == "discover":
        found = {
            "framework": framework.name,
            "testFiles": files[: testing.FILES_NAMED],
            "runCommand": framework.command,
        }
        return TestRun([], lambda _: found)
    chosen = testing.related(files, await _changed(context)) if mode == "smart" and not pattern else None
    selected = {} if chosen is None else {"selectedTests": chosen[: testing.FILES_NAMED]}
    if chosen == []:
        return TestRun(
            [],
            lambda _: (
                testing.outcome(framework, "Nothing has changed, so nothing ran. Use the mode all.", 0)
                | selected
            ),
        )

    def result(results: list[Result]) -> Result:
        ran = results[-1]
        flags = {name: ran[name] for name in ("timedOut", "sandbox") if name in ran}
        return testing.outcome(framework, ran["output"], ran["exitCode"]) | selected | flags

    command = testing.command(framework, pattern, () if chosen in (None, files) else chosen or ())
    seconds = context.turn.settings.rubric.verify_timeout_secs or TIMEOUT_SECONDS
    return TestRun([Shell(command, seconds)], result, framework)


async def _ship_status(context: TurnContext, tool: ShipStatus) -> TestRun:
    has_tests = tool.include_tests and testing.detect(await known_paths(context.workspace.worktree))
    tests = await _tests(context, "all", "") if has_tests else TestRun([], lambda _: {})

    def result(results: list[Result]) -> Result:
        if failed := next((each for each in results[: len(_STATUS)] if each["exitCode"]), None):
            return {"error": failed["output"]}
        status, staged, unstaged = (each["output"].replace(NO_OUTPUT, "") for each in results[: len(_STATUS)])
        branch, *rows = status.splitlines()
        conflicts = [row[3:] for row in rows if _CONFLICT.match(row)]
        ran = tests.result(results) or None
        return {
            "branch": branch.removeprefix("## "),
            "stagedFiles": [row[3:] for row in rows if row[:1] in "MTADRC"],
            "unstagedFiles": [row[3:] for row in rows if row[1:2] in "MTD"],
            "untrackedFiles": [row[3:] for row in rows if row.startswith("??")],
            "conflicts": conflicts,
            "stagedDiffStat": staged.strip(),
            "unstagedDiffStat": unstaged.strip(),
            "testStatus": ran,
            "readyToShip": not conflicts and not (ran and ran["exitCode"]),
        }

    return TestRun([*map(Shell, _STATUS), *tests.commands], result, tests.framework)
