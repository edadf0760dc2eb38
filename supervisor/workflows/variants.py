"""One model's try at a prompt that several are given: a turn, and then the tests."""

from supervisor.sessions.accepting import NewTurn
from supervisor.workflows.fixing import run_tests, weakened_by
from supervisor.workflows.run import Halted, Report, Run
from supervisor.worktrees.readiness import tests_have_passed


async def variant(run: Run) -> Report:
    turn = await run.turn(NewTurn(run.options["prompt"], images=run.state.images))
    try:
        tests = await run_tests(run)
    except Halted as halted:
        return Report(f"The tests were not run. {halted}", result="not run")
    counts = f"{tests['passed']} passed, {tests['failed']} failed"
    has_passed = tests_have_passed(tests)
    if not (tests["passed"] or tests["failed"]) or not (has_passed or tests["failed"]):
        counts = f"exit code {tests['exitCode']}"
    weakened = await weakened_by(run, [turn])
    result = f"{'pass' if has_passed else 'fail'} ({counts})" + (", with changed tests" if weakened else "")
    return Report("\n".join([f"The tests {result}.", *(f"- {line}" for line in weakened)]), result=result)
