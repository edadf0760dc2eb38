"""Whether a session's work is ready to ship, and what the scorecard makes of that."""

from typing import Any

import msgspec

from protocol.session import Session

_LEAVE_THE_FILES = ("ship", "push", "pull_request", "merge", "apply", "unapply")


def tests_have_passed(tests: dict[str, Any]) -> bool:
    """A run in which no test passed is no pass, unless the runner's counts cannot be read."""
    is_counted = (
        tests.get("skipped")
        or "xfailed" in tests.get("outputExcerpt", "")
        or tests.get("framework") in ("cargo", "go")
    )
    return not (tests["exitCode"] or tests["failed"] or (is_counted and not tests["passed"]))


class Readiness(msgspec.Struct, frozen=True):
    source_branch: str
    fork: str
    """The last commit that the session shares with that branch."""
    tip: str
    behind: int
    files: int
    stat: str
    staged: list[str]
    unstaged: list[str]
    conflicts: list[str]
    remote: str | None
    tests: dict[str, Any] | None
    weakened: list[str] = []
    """What `/fix` has done to the tests."""

    @property
    def tests_passed(self) -> bool:
        return self.tests is not None and tests_have_passed(self.tests)

    def blockers(self, *, allow_behind: bool = False) -> list[str]:
        conditions = {
            f"{', '.join(self.conflicts)} still have conflict markers.": self.conflicts,
            f"The session is behind {self.source_branch}. /update catches up.": self.behind
            and not allow_behind,
            "The tests fail.": self.tests and not self.tests_passed,
            "There is nothing to ship.": not (self.files or self.staged or self.unstaged),
        }
        return [sentence for sentence, holds in conditions.items() if holds]

    def warnings(self) -> list[str]:
        conditions = {
            "The tests have not been run since the last change.": self.tests is None,
            f"/fix has changed tests: {'; '.join(self.weakened)}.": self.weakened,
            "There is no remote named origin.": self.remote is None,
            f"Not committed: {', '.join(sorted({*self.staged, *self.unstaged})[:10])}.": self.staged
            or self.unstaged,
        }
        return [sentence for sentence, holds in conditions.items() if holds]

    def verdict(self, *, allow_behind: bool = False) -> str:
        if self.blockers(allow_behind=allow_behind):
            return "blocked"
        return "needs review" if self.warnings() else "ready"

    def as_markdown(self, *, allow_behind: bool = False) -> str:
        counted = (
            "{passed} passed, {failed} failed, "
            if self.tests and (self.tests["passed"] or self.tests["failed"])
            else ""
        )
        tests = self.tests and (counted + "exit code {exitCode}").format(**self.tests)
        lines = [
            f"Against {self.source_branch}: {self.stat or 'no change'}",
            f"Tests: {tests or 'not run'}",
            *(f"**Blocks:** {blocker}" for blocker in self.blockers(allow_behind=allow_behind)),
            *(f"Warning: {warning}" for warning in self.warnings()),
        ]
        return f"**{self.verdict(allow_behind=allow_behind).capitalize()}.**\n\n" + "\n".join(
            f"- {line}" for line in lines
        )


def known_tests(session: Session) -> dict[str, Any] | None:
    """The latest run of all the tests, if nothing but that run has changed files since."""
    moved = max(
        (op.number for op in session.operations.values() if op.kind not in _LEAVE_THE_FILES), default=0
    )
    for turn in reversed(session.started_turns):
        calls = (
            op for op in reversed(turn.operations.values()) if op.call and op.intended and op.number > moved
        )
        for operation in calls:
            assert operation.call
            result = msgspec.json.decode(operation.result or "{}")
            is_of_all = operation.call.name == "run_tests" and operation.call.arguments == {"mode": "all"}
            if is_of_all and "passed" in result:
                return {
                    name: result.get(name)
                    for name in ("framework", "passed", "failed", "skipped", "exitCode")
                }
            if turn.changes.total and not operation.effect.is_harmless:
                return None
        if turn.changes.total:
            return None
    return None


def quality(
    ready: Readiness, url: str | None, opened: bool, threshold: int, allow_behind: bool = False
) -> dict[str, Any]:
    blockers = ready.blockers(allow_behind=allow_behind)
    warnings = ready.warnings()
    verdict = ready.verdict(allow_behind=allow_behind)
    costs = {
        f"It is {verdict}": {"blocked": 45, "needs review": 10}.get(verdict, 0),
        "Tests were not run": 20 * (ready.tests is None),
        "Tests failed": 40 * (ready.tests is not None and not ready.tests_passed),
        "Not opened through gh": 15 * (not opened),
        "No URL": 5 * (not url),
        "Blockers": min(15 * len(blockers), 45),
        "Warnings": min(5 * len(warnings), 20),
    }
    score = max(100 - sum(costs.values()), 0)
    return {
        "score": score,
        "grade": next(
            (grade for grade, least in zip("ABCD", (90, 80, 70, 60), strict=True) if score >= least), "F"
        ),
        "counts": score >= threshold and not blockers and ready.tests_passed and bool(opened or url),
        "status": verdict,
        "reasons": [f"{what}: -{cost}" for what, cost in costs.items() if cost],
        "blockers": blockers,
        "warnings": warnings,
    }
