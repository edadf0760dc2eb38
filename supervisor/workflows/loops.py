"""`/iterate` and `/auto`: rounds of a turn and a check, until the check is satisfied."""

import dataclasses
import hashlib
import time
from typing import Any

from supervisor.agent.model import model_request
from supervisor.base import wording
from supervisor.sessions.spending import usages
from supervisor.workflows import artifacts, documents, drafting, fixing, planning
from supervisor.workflows.run import Halted, Report, Run
from supervisor.worktrees.readiness import known_tests, tests_have_passed

STALLED_ROUNDS = 3
SMALLEST_GAIN = 0.05


@dataclasses.dataclass(frozen=True)
class Round:
    score: float
    feedback: list[str]
    met: list[bool | None]
    change: str


async def improve(run: Run) -> Report:
    """Runs `/auto`, and also `/iterate`, which has no budget, deadline, criteria, resets or stall check."""
    options = run.options
    rounds = list[Round]()
    has_passed = False
    try:
        while not has_passed:
            await _enforce_limits(run, rounds)
            score = f", score {rounds[-1].score:g}" if rounds else ""
            await run.show_progress(f"Round {len(rounds) + 1} of {options['most']}{score}")
            latest = await _round(run, rounds[-1] if rounds else None)
            rounds.append(latest)
            await run.end_round(f"Round {len(rounds)}", _verdict(latest))
            if latest.met and all(is_met is None for is_met in latest.met):
                await run.halt("The check of the done criteria could not be read, so they are unknown.")
            has_passed = latest.score >= options["threshold"] and all(latest.met)
        tests = await run.sync_step(lambda: known_tests(run.state))
        has_passed = tests is None or tests_have_passed(tests)
        verdict = f"It reached the threshold of {options['threshold']:g}. {_about(tests)}"
        if tests and (
            weakened := await fixing.weakened_by(run, [turn for turn in run.turns if turn.kind == "prompt"])
        ):
            verdict += f" Some were changed on the way: {'; '.join(weakened)}."
    except Halted as halted:
        has_passed = False
        verdict = str(halted)
    scores = ", ".join(f"{round_.score:g}" for round_ in rounds) or "none"
    summary = f"{verdict} Scores: {scores}.{options['remark']}"
    if options["auto"]:
        path = await artifacts.write(run, "auto-report.md", _report(run, verdict, rounds))
        summary += f" The report is in `{path}`."
    return Report(summary, has_passed, [round_.score for round_ in rounds])


def _about(tests: dict[str, Any] | None) -> str:
    if tests is None:
        return "The tests were not run."
    return "The tests pass." if tests_have_passed(tests) else "But the tests fail."


def _verdict(latest: Round) -> str:
    criteria = f" {documents.tally(latest.met)}" if latest.met else ""
    return f"The critic gave {latest.score:g} of 10.{criteria}"


async def _enforce_limits(run: Run, rounds: list[Round]) -> None:
    options = run.options
    budget = run.options["budget"]
    if len(rounds) >= options["most"]:
        await run.halt(f"It did not get there in {wording.count(len(rounds), 'round')}.")
    if budget is not None and run.spent >= budget:
        await run.halt(f"It has spent ${run.spent:.4f}, of a budget of ${budget:g}.")
    if budget is not None and any(
        used.cost_usd is None and not used.estimated and used.input_tokens for used in usages(run.turns)
    ):
        await run.halt("The model's price is unknown, so the budget cannot be kept.")
    if options["seconds"] is not None and await run.sync_step(time.time) > run.began + options["seconds"]:
        await run.halt("Its deadline has passed.")
    last = rounds[-STALLED_ROUNDS - 1 :]
    is_stuck = (
        len({round_.change for round_ in last}) == 1
        and max(round_.score for round_ in last) - last[0].score <= SMALLEST_GAIN
    )
    if options["auto"] and len(last) > STALLED_ROUNDS and is_stuck:
        await run.halt(f"It has stalled: {STALLED_ROUNDS} rounds changed nothing and gained nothing.")
    if options["auto"] and rounds and await run.sync_step(lambda: _context_usage(run)) >= options["reset_at"]:
        await drafting.reset_conversation(run)


def _context_usage(run: Run) -> float:
    settings = run.settings(run.options["worker"]).settings
    limit = model_request.limit(run.state, settings, run.service.known_model(settings).info.window)
    return model_request.next_step(run.state, settings).tokens / limit if limit else 0


async def _round(run: Run, previous: Round | None) -> Round:
    goal = run.options["goal"]
    criteria = run.options["criteria"]
    was_met = previous.met if previous else [None] * len(criteria)
    unmet = [f"- {text}" for text, is_met in zip(criteria, was_met, strict=True) if not is_met]
    parts = [goal]
    if unmet:
        parts.append("Done criteria that are not met yet:\n" + "\n".join(unmet))
    if previous:
        parts.append(
            f"A critic scored the work {previous.score:g} of 10. Improve it.\n"
            + "\n".join(f"- {remark}" for remark in previous.feedback)
        )
    await run.turn("\n\n".join(parts).strip(), run.options["worker"])
    change = await artifacts.unmerged_diff(run)
    call = (
        "critique",
        {"target": f"The work towards this goal: {goal}", "context": change or "Nothing has changed."},
    )
    critique = await run.call_tools("Score the work", call, overrides=run.options["evaluator"])
    if not critique["parsed"]:
        await run.halt(
            "The critic's reply could not be read, even when asked again. This round has no score."
        )
    evidence = f"The change:\n{change or '(Nothing has changed.)'}"
    met = await planning.judge(run, criteria, evidence, run.options["evaluator"]) if criteria else []
    return Round(
        critique["weighted_total"], critique["feedback"], met, hashlib.sha256(change.encode()).hexdigest()
    )


def _report(run: Run, verdict: str, rounds: list[Round]) -> str:
    criteria = run.options["criteria"]
    used = usages(run.turns)
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in used)
    rows = [
        [str(number), f"{round_.score:g}", f"{round_.met.count(True)} of {len(criteria)}"]
        for number, round_ in enumerate(rounds, 1)
    ]
    sections = {
        "Verdict": verdict,
        "Goal": run.options["goal"],
        "Stats": f"{wording.count(len(rounds), 'round')}, {tokens:,} tokens, at least ${run.spent:.4f}, "
        "the critic included.",
        "Per-round scores": documents.markdown_table(["Round", "Score", "Criteria met"], rows),
        "Done Criteria": documents.checklist(criteria, rounds[-1].met if rounds else [None] * len(criteria))
        or "None.",
        "Next": "\n".join(f"- {remark}" for remark in (rounds[-1].feedback if rounds else ()))
        or "Review the changes, and merge them.",
    }
    return documents.with_sections("", sections)
