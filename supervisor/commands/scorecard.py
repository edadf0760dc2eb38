"""`/scorecard`: how well shipping has gone."""

import collections
import contextlib
import time
from datetime import UTC, date, datetime, timedelta

from protocol.conversation import total_usage
from protocol.errors import Code, Failure, Refusal
from protocol.session import Session
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, said, table, written
from supervisor.config.resolve import Resolved
from supervisor.service import Service
from supervisor.sessions.spending import usages
from supervisor.workflows import github
from supervisor.workflows.artifacts import stamped
from supervisor.workflows.scorecard import Event, Ledger
from supervisor.worktrees.workspace import Workspace

WEEKS = 53
CLEAN_SCORE = 90
_VERBS = ("daily", "current", "prs", "pr", "close", "verify", "doctor", "path", "export", "reset")


async def scorecard(invocation: Invocation) -> CommandResult:
    settings = (resolved := invocation.settings()).config.scorecard
    if not settings.enabled:
        raise Refusal(Code.BAD_CONFIG, "scorecard.enabled is off.")
    ledger = Ledger(invocation.service.home, resolved)
    match invocation.verb:
        case "" | "daily" | "show":
            return written(_overview(ledger.closed, datetime.now(UTC).date()))
        case "current":
            turns = ledger.open_unit(invocation.state)
            used = total_usage(usages(turns))
            return said(
                f"Not yet closed: turns {len(turns)}, tokens {used.input_tokens + used.output_tokens:,}."
            )
        case "prs" | "list":
            shown = ledger.closed[: min(_number(invocation, 10**9) if invocation.rest else 12, 50)]
            rows = [
                [str(n), e.timestamp[:10], e.quality.grade if e.quality else "", e.title, e.url or ""]
                for n, e in enumerate(shown, 1)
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
                raise invocation.misuse(
                    "No turn has run since the last close." if flags.prose else "Give a label."
                )
            options = {
                "title": flags.prose,
                "url": flags.text("--url"),
                "tests": flags.has("--tests"),
                "allow_behind": False,
            }
            return await invocation.begin(
                "ship", source="ship", auto_approves=False, action="close", **options
            )
        case "verify":
            chosen = (
                ledger.closed
                if invocation.rest == "--all"
                else [ledger.closed[_number(invocation, len(ledger.closed)) - 1]]
            )
            return said(
                *[await _verify(invocation, ledger, each) for each in chosen if each.url]
                or ["It has no URL."]
            )
        case "doctor":
            lines = ", ".join(ledger.malformed[:20]) or "none"
            return said(f"Events: {len(ledger.events)}. Malformed lines, which are skipped: {lines}.")
        case "path":
            return said(str(ledger.path))
        case "export" | "reset" if not (ledger.events or ledger.malformed):
            return said("The ledger is empty.")
        case "export":
            usual = stamped(invocation.service, invocation.state, "scorecard", time.time(), ".jsonl")
            return said(f"Exported to {invocation.export(ledger.content, invocation.rest, usual)}.")
        case "reset":
            if not invocation.flags(invocation.rest, "--yes").has("--yes"):
                invocation.confirm("Empty the scorecard? A copy is kept.")
            return said(f"Emptied. The old one is {ledger.reset()}.")
    raise invocation.misuse()


def _number(invocation: Invocation, most: int) -> int:
    if not (invocation.rest.isdecimal() and len(invocation.rest) < 10 and 1 <= int(invocation.rest) <= most):
        raise invocation.misuse("Give a number from /scorecard prs.")
    return int(invocation.rest)


def _overview(closed: list[Event], today: date) -> str:
    scored = [each.quality for each in closed if each.quality]
    counted = collections.Counter(
        each.timestamp[:10] for each in closed if each.quality and each.quality.counts
    )
    first = today - timedelta(days=today.weekday() + 7 * (WEEKS - 1))
    days = [counted[(first + timedelta(days=n)).isoformat()] for n in range((today - first).days + 1)]
    streaks = [len(run) for run in "".join("x" if count else " " for count in days).split(" ")]
    present = streaks[-1] or (streaks[-2] if len(streaks) > 1 else 0)  # Today is not over yet.
    grid = "\n".join(
        "".join(".123456789"[min(count, 9)] for count in days[weekday::7]) for weekday in range(7)
    )
    lines = [
        f"Closed: {len(closed)}, with {sum(each.total_tokens for each in closed):,} tokens",
        f"Counted: {counted.total()} ({counted.total() / max(len(closed), 1):.0%})",
        f"Average score: {sum(each.score for each in scored) / max(len(scored), 1):.0f}",
        f"Clean ships: {sum(each.counts and each.score >= CLEAN_SCORE for each in scored)}",
        f"Days in a row: {present} now, {max(streaks)} at most",
    ]
    return "\n".join(f"- {line}" for line in lines) + f"\n\n```\n{grid}\n```"


def _audit(ledger: Ledger, unit: Event) -> CommandResult:
    looks = (
        f"Verified {e.timestamp[:10]}: {e.outcome}."
        for e in ledger.events
        if e.pr_timestamp == unit.timestamp
    )
    judged = unit.quality
    verdict = (
        [f"Score {judged.score}, grade {judged.grade}.", *judged.reasons, *judged.blockers, *judged.warnings]
        if judged
        else []
    )
    return said(
        unit.title,
        unit.url or "",
        f"{unit.branch}: turns {unit.turn_count}, tokens {unit.total_tokens:,}.",
        *verdict,
        *looks,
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


def reminders(service: Service, session: Session, resolved: Resolved) -> list[str]:
    settings = resolved.config.scorecard
    if settings.enabled and session.origin.source_branch not in (None, "main", "master"):
        with contextlib.suppress(Failure):
            turns = len(Ledger(service.home, resolved).open_unit(session))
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
