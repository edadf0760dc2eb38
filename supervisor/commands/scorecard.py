"""`/scorecard`: how well shipping has gone."""

import collections
import contextlib
import time
from datetime import UTC, date, datetime, timedelta

from protocol.conversation import total_usage
from protocol.errors import Code, Failure, Refusal
from protocol.home import Home
from protocol.session import Session
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, markdown_result, table, text_result
from supervisor.config.resolve import Resolved
from supervisor.sessions.spending import usages
from supervisor.workflows import github
from supervisor.workflows.artifacts import timestamped_path
from supervisor.workflows.scorecard import Event, Ledger
from supervisor.worktrees.workspace import Workspace

WEEKS = 53
CLEAN_SCORE = 90
_VERBS = ("daily", "current", "prs", "pr", "close", "verify", "doctor", "path", "export", "reset")


async def scorecard(invocation: Invocation) -> CommandResult:
    resolved = invocation.settings()
    if not resolved.config.scorecard.enabled:
        raise Refusal(Code.BAD_CONFIG, "scorecard.enabled is off.")
    ledger = Ledger(invocation.service.home, resolved)
    match invocation.verb:
        case "" | "daily" | "show":
            return markdown_result(_overview(ledger.closed, datetime.now(UTC).date()))
        case "current":
            turns = ledger.open_unit(invocation.state)
            used = total_usage(usages(turns))
            return text_result(
                f"Not yet closed: turns {len(turns)}, tokens {used.input_tokens + used.output_tokens:,}."
            )
        case "prs" | "list":
            shown = ledger.closed[: min(_number(invocation, 10**9) if invocation.rest else 12, 50)]
            rows = [
                [
                    str(number),
                    event.timestamp[:10],
                    event.quality.grade if event.quality else "",
                    event.title,
                    event.url or "",
                ]
                for number, event in enumerate(shown, 1)
            ]
            return table(
                "Closed, the newest first" if rows else "Nothing has been closed.",
                ["", "Day", "Grade", "Title", "URL"],
                rows,
            )
        case "pr":
            return _audit(ledger, ledger.closed[_number(invocation, len(ledger.closed)) - 1])
        case "close":
            flags = invocation.flags(invocation.rest, "--url=", "--tests")
            if not (flags.prose and ledger.open_unit(invocation.state)):
                raise invocation.usage_error(
                    "No turn has run since the last close." if flags.prose else "Give a label."
                )
            options = {
                "title": flags.prose,
                "url": flags.text("--url"),
                "tests": flags.has("--tests"),
                "allow_behind": False,
            }
            return await invocation.start_workflow(
                "ship", source="ship", auto_approves=False, action="close", **options
            )
        case "verify":
            chosen = (
                ledger.closed
                if invocation.rest == "--all"
                else [ledger.closed[_number(invocation, len(ledger.closed)) - 1]]
            )
            outcomes = [await _verify(invocation, ledger, event) for event in chosen if event.url]
            return text_result(*outcomes or ["It has no URL."])
        case "doctor":
            lines = ", ".join(ledger.malformed[:20]) or "none"
            return text_result(f"Events: {len(ledger.events)}. Malformed lines, which are skipped: {lines}.")
        case "path":
            return text_result(str(ledger.path))
        case "export" | "reset" if not (ledger.events or ledger.malformed):
            return text_result("The ledger is empty.")
        case "export":
            default_path = timestamped_path(
                invocation.service.home, invocation.state, "scorecard", time.time(), ".jsonl"
            )
            return text_result(
                f"Exported to {invocation.export(ledger.content, invocation.rest, default_path)}."
            )
        case "reset":
            if not invocation.flags(invocation.rest, "--yes").has("--yes"):
                invocation.confirm("Empty the scorecard? A copy is kept.")
            return text_result(f"Emptied. The old one is {ledger.reset()}.")
    raise invocation.usage_error()


def _number(invocation: Invocation, most: int) -> int:
    if not (invocation.rest.isdecimal() and len(invocation.rest) < 10 and 1 <= int(invocation.rest) <= most):
        raise invocation.usage_error("Give a number from /scorecard prs.")
    return int(invocation.rest)


def _overview(closed: list[Event], today: date) -> str:
    scored = [event.quality for event in closed if event.quality]
    counted = collections.Counter(
        event.timestamp[:10] for event in closed if event.quality and event.quality.counts
    )
    first = today - timedelta(days=today.weekday() + 7 * (WEEKS - 1))
    days = [counted[(first + timedelta(days=n)).isoformat()] for n in range((today - first).days + 1)]
    streaks = [len(run) for run in "".join("x" if count else " " for count in days).split(" ")]
    current = streaks[-1] or (streaks[-2] if len(streaks) > 1 else 0)  # Today is not over yet.
    grid = "\n".join(
        "".join(".123456789"[min(count, 9)] for count in days[weekday::7]) for weekday in range(7)
    )
    lines = [
        f"Closed: {len(closed)}, with {sum(event.total_tokens for event in closed):,} tokens",
        f"Counted: {counted.total()} ({counted.total() / max(len(closed), 1):.0%})",
        f"Average score: {sum(quality.score for quality in scored) / max(len(scored), 1):.0f}",
        f"Clean ships: {sum(quality.counts and quality.score >= CLEAN_SCORE for quality in scored)}",
        f"Days in a row: {current} now, {max(streaks)} at most",
    ]
    return "\n".join(f"- {line}" for line in lines) + f"\n\n```\n{grid}\n```"


def _audit(ledger: Ledger, unit: Event) -> CommandResult:
    verifications = (
        f"Verified {event.timestamp[:10]}: {event.outcome}."
        for event in ledger.events
        if event.pr_timestamp == unit.timestamp
    )
    quality = unit.quality
    verdict = (
        [
            f"Score {quality.score}, grade {quality.grade}.",
            *quality.reasons,
            *quality.blockers,
            *quality.warnings,
        ]
        if quality
        else []
    )
    return text_result(
        unit.title,
        unit.url or "",
        f"{unit.branch}: turns {unit.turn_count}, tokens {unit.total_tokens:,}.",
        *verdict,
        *verifications,
    )


async def _verify(invocation: Invocation, ledger: Ledger, unit: Event) -> str:
    if not (unit.url or "").startswith("https://"):
        return f"{unit.title}: its URL is not one of https."
    found: github.PullRequest = await github.read(
        Workspace(invocation.service, invocation.session), github.PullRequest, "view", unit.url or ""
    )
    facts = {
        "url": found.url,
        "number": found.number,
        "title": found.title,
        "state": found.state,
        "draft": found.is_draft,
    }
    review = {
        "reviewDecision": found.review_decision,
        "mergeable": found.mergeable,
        "merged": found.state == "MERGED",
    }
    branches = {"headBranch": found.head_ref_name, "baseBranch": found.base_ref_name}
    about = {
        "prTimestamp": unit.timestamp,
        "source": "gh",
        "checks": found.checks,
        "outcome": found.outcome[0],
    }
    ledger.add("verification", unit.repo, None, **facts, **review, **branches, **about)
    return f"{unit.title}: {found.outcome[0]}."


def reminders(home: Home, session: Session, resolved: Resolved) -> list[str]:
    settings = resolved.config.scorecard
    if settings.enabled and session.origin.source_branch not in (None, "main", "master"):
        with contextlib.suppress(Failure):
            turns = len(Ledger(home, resolved).open_unit(session))
            if turns >= max(settings.nudge_min_turns, 1):
                return [f"{turns} turns not on the /scorecard"]
    return []


COMMANDS = (
    SlashCommand(
        "/scorecard",
        "Show how well shipping has gone",
        scorecard,
        "[current|prs [N]|pr N|close LABEL [--url U] [--tests]|verify N|doctor|path|export [FILE]|reset]",
        dict.fromkeys(_VERBS, ""),
        remote=True,
    ),
)
