"""`/fix`: rounds of work, until a run of all the tests shows that they are mended and none was weakened."""

import contextlib
from pathlib import Path
from typing import Any

from protocol.errors import Refusal
from protocol.paths import printable
from protocol.session import Turn
from supervisor.agent.tools.handlers.testing import known_paths
from supervisor.base import wording
from supervisor.checkpoints import compare
from supervisor.checkpoints.store import Node, Store
from supervisor.config.files import read_inside
from supervisor.sessions import attention
from supervisor.workflows import broken_runs, weakening
from supervisor.workflows.run import Report, Run
from supervisor.worktrees.readiness import known_tests, tests_have_passed

Tests = dict[str, Any]
_LARGEST_TEST_FILE = 1024 * 1024
_FINDINGS_NAMED = 20
_TRIES = 5
_TASK = "Make the failing tests pass. Mend the cause, and weaken no test."
_PUT_BACK = "That is no pass. Put these tests back as they were, and mend the code instead:"


async def run_tests(run: Run, mode: str = "all") -> Tests:
    result = await run.call_tools(
        "Run the tests" if mode == "all" else "Run the related tests", ("run_tests", {"mode": mode})
    )
    return await run_tests(run) if result.get("selectedTests") == [] else result


async def fix(run: Run) -> Report:
    most = run.options["most"]
    first = tests = await _run_all(run)
    work = await earlier_rounds(run)
    weakened = await weakened_by(run, work)
    if tests_have_passed(first) and not weakened:
        return Report("The tests already pass.")
    if not tests_have_passed(first) and (why := await run.step(lambda: _why_broken(run, first))):
        return _cannot_run(why)
    for number in range(1, most + 1):
        await run.show_progress(
            f"Round {number} of {most}" + (f", {tests['failed']} failing" if tests["failed"] else "")
        )
        work.append(await run.turn(_prompt(tests, weakened), run.options["worker"]))
        tests = await _check(run)
        weakened = await weakened_by(run, work) or _fewer_pass(first, tests)
        await run.end_round(f"Round {number}", _verdict(tests, weakened))
        if tests_have_passed(tests) and not weakened:
            skipped = f" {wording.count(tests['skipped'], 'test')} did not run." if tests["skipped"] else ""
            return Report(f"The tests pass, after {wording.count(number, 'round')}.{skipped}")
        if (module := broken_runs.missing_module(tests)) and module == broken_runs.missing_module(first):
            return _cannot_run(f"`{module}` cannot be imported, and a round did not change that.")
    rounds = wording.count(most, "round")
    if tests_have_passed(tests):
        verdict = f"The tests are not mended, after {rounds}. They pass only with changes to the tests."
    else:
        verdict = f"The tests still fail, after {rounds}."
    return Report(f"{_listed([*weakened, *tests['failures']])}\n\n{verdict}".strip(), succeeded=False)


async def _check(run: Run) -> Tests:
    """The related tests can show a failure sooner. Only all of them can show a success."""
    if run.options["mode"] == "smart":
        related = await run_tests(run, "smart")
        if related["failed"] or "selectedTests" not in related:
            return related
    return await _run_all(run)


async def _run_all(run: Run) -> Tests:
    """Runs them again if a prompt of the user's has changed files before the result could be used."""
    for _ in range(_TRIES):
        tests = await run_tests(run)
        if await run.sync_step(lambda: known_tests(run.state) is not None):
            return tests
    await run.halt("The files keep changing after the tests have run, so whether they pass is unknown.")


async def earlier_rounds(run: Run) -> list[Turn]:
    """The rounds of any `/fix` that are not merged yet. What they did to the tests still counts."""

    def find() -> list[str]:
        unmerged = (turn for turn in attention.turns_to_bring_home(run.state) if not turn.expired)
        return [
            turn.id for turn in unmerged if turn.kind == "prompt" and turn.label.lower().startswith("/fix")
        ]

    return [run.state.turns[name] for name in await run.sync_step(find)]


async def _why_broken(run: Run, tests: Tests) -> str:
    root = Path(run.state.folder)
    manifests = []
    for folder in {root, Path(run.state.working_folder)}:
        for name in broken_runs.MANIFESTS:
            with contextlib.suppress(Refusal):
                manifests.append(read_inside(folder / name, root))
    return broken_runs.cause(tests, await known_paths(run.workspace.worktree), "\n".join(manifests))


def _cannot_run(why: str) -> Report:
    advice = "`/prepare` installs what the project needs. Then run `/fix` again."
    return Report(
        f"The tests cannot run here, so whether they pass is unknown. {why} {advice}", succeeded=False
    )


async def weakened_by(run: Run, turns: list[Turn]) -> list[str]:
    spans = [span for turn in turns for span in turn.spans]

    def text(store: Store, node: Node | None) -> str:
        is_readable = node and compare.is_content(node) and store.size(node.digest) <= _LARGEST_TEST_FILE
        return store.get(node.digest).decode("utf-8-sig", "replace") if node and is_readable else ""

    async def find() -> list[str]:
        delta = await run.workspace.changed_files(spans)
        changed = {
            printable(path): sides for path, sides in delta.items() if weakening.may_matter(printable(path))
        }
        return await run.workspace.read(
            lambda store: weakening.findings(
                {path: (text(store, old), text(store, new)) for path, (old, new) in changed.items()}
            )
        )

    return (await run.step(find))[:_FINDINGS_NAMED]


def _fewer_pass(first: Tests, now: Tests) -> list[str]:
    """Catches a test that stopped running in a way that the text does not show."""
    if not tests_have_passed(now):
        return []
    # An error may be a second report on a test that is already counted.
    expected = first["passed"] + first["failed"] - first.get("errors", 0)
    if now["passed"] < expected:
        return [f"{expected} tests ran at first, and only {now['passed']} pass now"]
    # Tests that could not be collected at first may have been skipped all along.
    was_all_counted = not first.get("errors") or first["passed"]
    if was_all_counted and now["skipped"] > first["skipped"]:
        return [f"{now['skipped']} tests are skipped now, and {first['skipped']} were at first"]
    return []


def _prompt(tests: Tests, weakened: list[str]) -> str:
    parts = [_TASK, *([f"{_PUT_BACK}\n{_listed(weakened)}"] if weakened else [])]
    return "\n\n".join([*parts, "\n".join([*tests["failures"], tests["outputExcerpt"]]).strip()])


def _verdict(tests: Tests, weakened: list[str]) -> str:
    if weakened:
        return f"No pass. {'; '.join(weakened)}."
    if tests_have_passed(tests):
        return "The tests pass."
    return f"{wording.count(tests['failed'], 'test')} failed." if tests["failed"] else "The tests fail."


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
