"""`run_tests`, `verify` and `ship_status`, as the confined commands that they come down to."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from protocol.approval_levels import LEVELS
from protocol.errors import Refusal
from protocol.paths import printable, resolve
from protocol.session import Span
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.run_tests import RunTests
from protocol.tools.shell import NO_OUTPUT, Shell
from protocol.tools.ship_status import ShipStatus
from protocol.tools.verify import Verify
from supervisor.agent.tools import test_frameworks
from supervisor.agent.tools.handler import Prepared, handles
from supervisor.agent.tools.handlers.shell import CommandHandler
from supervisor.agent.tools.test_frameworks import Framework
from supervisor.agent.turn.context import TurnContext
from supervisor.config.files import read_text
from supervisor.git.worktree import Worktree
from supervisor.policy.verdicts import strictest
from supervisor.worktrees.checkout import borrowed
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
    """Combines the commands' results into the call's result."""
    framework: Framework | None = None
    subfolder: str = ""


@handles(RunTests, Verify, ShipStatus)
class TestHandler(CommandHandler[RunTests | Verify | ShipStatus]):
    _tests: TestRun

    async def prepare_further(self, prepared: Prepared) -> Prepared:
        try:
            tests = self._tests = await self._find_the_tests()
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        if not tests.commands:
            return dataclasses.replace(prepared, instead=Outcome(tests.result([])))
        runs_project_code = tests.framework is not None and not isinstance(self.tool, Verify)
        inspects_unasked = "inspections" in LEVELS[self.context.turn.settings.approval_policy].unasked
        last = tests.commands[-1]
        verdict = await self.verdict_on(last, None, routine=inspects_unasked or not runs_project_code)
        return dataclasses.replace(
            prepared, verdict=strictest(prepared.verdict, verdict), preview=last.command
        )

    async def _find_the_tests(self) -> TestRun:
        if isinstance(self.tool, ShipStatus):
            return await _ship_status(self.context, self.tool)
        mode = self.tool.mode if isinstance(self.tool, RunTests) else "all"
        return await _tests(self.context, mode, self.tool.pattern)

    def commands(self) -> list[Shell]:
        return self._tests.commands

    def folder(self) -> Path:
        return self.toolbox.bounds.worktree / self._tests.subfolder

    def result(self, results: list[Result]) -> Result:
        return self._tests.result(results)


def _below(subfolder: str, paths: Iterable[str]) -> list[str]:
    prefix = f"{subfolder}/" if subfolder else ""
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


async def known_paths(worktree: Worktree, subfolder: str = "") -> set[str]:
    paths = set(_below(subfolder, map(printable, await worktree.visible_paths())))
    package = resolve(worktree.path / subfolder, "package.json")
    has_script = False
    with contextlib.suppress(Refusal, msgspec.DecodeError):
        if package.is_relative_to(worktree.path):
            has_script = "test" in msgspec.json.decode(read_text(package) or "{}", type=_Package).scripts
    return paths if has_script else paths - {"package.json"}


async def _changed(context: TurnContext) -> list[str]:
    """Returns the paths that have changed since the commit on which the session began."""
    state = context.session.state
    workspace = context.workspace
    spans = spans_to_commit(state, context.turn)
    if context.turn.in_span:
        spans[-1] = Span(spans[-1].before, await workspace.capture())
    committed = await workspace.worktree.paths_between(state.origin.base, state.tip)
    uncommitted = [*await borrowed.paths(workspace), *await workspace.changed_files(spans)]
    return list(map(printable, [*committed, *uncommitted]))


async def _tests(context: TurnContext, mode: str, pattern: str) -> TestRun:
    if mode == "pattern" and not pattern:
        raise ToolError("The mode pattern needs a pattern.")
    # The package in which the user started has its own tests, or else is tested from the root.
    subfolder = context.session.state.origin.subfolder
    paths = await known_paths(context.workspace.worktree, subfolder)
    if subfolder and not test_frameworks.detect(paths):
        subfolder = ""
        paths = await known_paths(context.workspace.worktree)
    if (framework := test_frameworks.detect(paths)) is None:
        raise ToolError("No test framework was found. Run the tests with the shell.")
    files = test_frameworks.test_files(framework, paths)
    if mode == "discover":
        found = {
            "framework": framework.name,
            "testFiles": files[: test_frameworks.FILES_NAMED],
            "runCommand": framework.command,
        }
        return TestRun([], lambda _: found)
    chosen = (
        test_frameworks.related(files, _below(subfolder, await _changed(context)))
        if mode == "smart" and not pattern
        else None
    )
    selected = {} if chosen is None else {"selectedTests": chosen[: test_frameworks.FILES_NAMED]}
    if chosen == []:
        nothing = test_frameworks.outcome(
            framework, "Nothing has changed, so nothing ran. Use the mode all.", 0
        )
        return TestRun([], lambda _: nothing | selected)

    def result(results: list[Result]) -> Result:
        ran = results[-1]
        flags = {name: ran[name] for name in ("timedOut", "sandbox") if name in ran}
        return test_frameworks.outcome(framework, ran["output"], ran["exitCode"]) | selected | flags

    command = test_frameworks.command(framework, pattern, () if chosen in (None, files) else chosen or ())
    seconds = context.turn.settings.rubric.verify_timeout_secs or TIMEOUT_SECONDS
    return TestRun([Shell(command, seconds)], result, framework, subfolder)


async def _ship_status(context: TurnContext, tool: ShipStatus) -> TestRun:
    has_tests = tool.include_tests and test_frameworks.detect(await known_paths(context.workspace.worktree))
    tests = await _tests(context, "all", "") if has_tests else TestRun([], lambda _: {})

    def result(results: list[Result]) -> Result:
        reports = results[: len(_STATUS)]
        for report in reports:
            if report["exitCode"]:
                return {"error": report["output"]}
        status, staged, unstaged = (report["output"].replace(NO_OUTPUT, "") for report in reports)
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

    return TestRun([*map(Shell, _STATUS), *tests.commands], result, tests.framework, tests.subfolder)
