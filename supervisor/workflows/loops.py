"""`/fix`, `/iterate` and `/auto`: rounds of a turn and a check, until the check is satisfied."""

import dataclasses
import hashlib
import time
from typing import Any

from supervisor.agent.model import model_request
from supervisor.base import wording
from supervisor.sessions.spending import usages
from supervisor.workflows import artifacts, documents, drafting, planning
from supervisor.workflows.run import Halted, Report, Run
from supervisor.worktrees.readiness import have_passed

STALLED_ROUNDS = 3
SMALLEST_GAIN = 0.05


async def run_tests(run: Run, mode: str = "all") -> dict[str, Any]:
    result = await run.use("Run the tests", ("run_tests", {"mode": mode}))
    return await run_tests(run) if result.get("selectedTests") == [] else result


async def fix(run: Run) -> Report:
    most = run.options["most"]
    mode = run.options["mode"]
    for rounds in range(most + 1):
        if have_passed(tests := await run_tests(run, mode)):
            return Report(
                f"The tests pass, after {_rounds(rounds)}." if rounds else "The tests already pass."
            )
        if rounds < most:
            await run.show(
                f"Round {rounds + 1} of {most}" + (f", {tests['failed']} failing" if tests["failed"] else "")
            )
            failures = "\n".join([*tests["failures"], tests["outputExcerpt"]]).strip()
            await run.turn(
                f"Make the failing tests pass. Mend the cause, and weaken no test.\n\n{failures}",
                run.options["worker"],
            )
    return Report(f"The tests still fail, after {_rounds(most)}.", succeeded=False)


def _rounds(number: int) -> str:
    return wording.count(number, "round")


@dataclasses.dataclass(frozen=True)
class Round:
    score: float
    feedback: list[str]
    met: list[bool]
    change: str


async def improve(run: Run) -> Report:
    """`/iterate` is this without a budget, a deadline, criteria, resets or a stall check."""
    options = run.options
    rounds = list[Round]()
    has_passed = False
    try:
        while not has_passed:
            await _within_limits(run, rounds)
            score = f", score {rounds[-1].score:g}" if rounds else ""
            await run.show(f"Round {len(rounds) + 1} of {options['most']}{score}")
            rounds.append(latest := await _round(run, rounds[-1] if rounds else None))
            has_passed = latest.score >= options["threshold"] and all(latest.met)
        verdict = f"It reached the threshold of {options['threshold']:g}."
    except Halted as halted:
        verdict = str(halted)
    scores = ", ".join(f"{each.score:g}" for each in rounds) or "none"
    summary = f"{verdict} Scores: {scores}.{options['remark']}"
    if options["auto"]:
        path = await artifacts.write(run, "auto-report.md", _report(run, verdict, rounds))
        summary += f" The report is in `{path}`."
    return Report(summary, has_passed, [each.score for each in rounds])


async def _within_limits(run: Run, rounds: list[Round]) -> None:
    options = run.options
    budget = run.options["budget"]
    if len(rounds) >= options["most"]:
        await run.halt(f"It did not get there in {_rounds(len(rounds))}.")
    if budget is not None and run.spent >= budget:
        await run.halt(f"It has spent ${run.spent:.4f}, of a budget of ${budget:g}.")
    if budget is not None and any(
        used.cost_usd is None and not used.estimated and used.input_tokens for used in usages(run.turns)
    ):
        await run.halt("The model's price is unknown, so the budget cannot be kept.")
    if options["seconds"] is not None and await run.look(time.time) > run.began + options["seconds"]:
        await run.halt("Its deadline has passed.")
    last = rounds[-STALLED_ROUNDS - 1 :]
    is_stuck = (
        len({each.change for each in last}) == 1
        and max(each.score for each in last) - last[0].score <= SMALLEST_GAIN
    )
    if options["auto"] and len(last) > STALLED_ROUNDS and is_stuck:
        await run.halt(f"It has stalled: {STALLED_ROUNDS} rounds changed nothing and gained nothing.")
    if options["auto"] and rounds and await run.look(lambda: _fullness(run)) >= options["reset_at"]:
        await drafting.start_afresh(run)


def _fullness(run: Run) -> float:
    settings = run.settings(run.options["worker"]).settings
    limit = model_request.limit(run.state, settings, run.service.known_model(settings).info.window)
    return model_request.next_step(run.state, settings).tokens / limit if limit else 0


async def _round(run: Run, previous: Round | None) -> Round:
    goal = run.options["goal"]
    criteria = run.options["criteria"]
    wanted = [
        f"- {text}"
        for text, is_met in zip(criteria, previous.met if previous else [False] * len(criteria), strict=True)
        if not is_met
    ]
    parts = [goal, *(["Done criteria that are not met yet:\n" + "\n".join(wanted)] if wanted else [])]
    if previous:
        parts.append(
            f"A critic scored the work {previous.score:g} of 10. Improve it.\n"
            + "\n".join(f"- {each}" for each in previous.feedback)
        )
    await run.turn("\n\n".join(parts).strip(), run.options["worker"])
    change = await artifacts.the_change(run)
    call = (
        "critique",
        {"target": f"The work towards this goal: {goal}", "context": change or "Nothing has changed."},
    )
    critique = await run.use("Score the work", call, overrides=run.options["evaluator"])
    met = await planning.judge(run, criteria, change) if criteria else []
    feedback = critique["feedback"] if critique["parsed"] else []
    return Round(critique["weighted_total"], feedback, met, hashlib.sha256(change.encode()).hexdigest())


def _report(run: Run, verdict: str, rounds: list[Round]) -> str:
    criteria = run.options["criteria"]
    used = usages(run.turns)
    tokens = sum(each.input_tokens + each.output_tokens for each in used)
    rows = [
        [str(number), f"{each.score:g}", f"{sum(each.met)} of {len(criteria)}"]
        for number, each in enumerate(rounds, 1)
    ]
    sections = {
        "Verdict": verdict,
        "Goal": run.options["goal"],
        "Stats": f"{_rounds(len(rounds))}, {tokens:,} tokens, at least ${run.spent:.4f}, "
        "the critic included.",
        "Per-round scores": documents.markdown_table(["Round", "Score", "Criteria met"], rows),
        "Done Criteria": documents.checklist(criteria, rounds[-1].met if rounds else [False] * len(criteria))
        or "None.",
        "Next": "\n".join(f"- {each}" for each in (rounds[-1].feedback if rounds else ()))
        or "Review the changes, and merge them.",
    }
    return documents.with_sections("", sections)
