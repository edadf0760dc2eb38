"""The slash commands that start a workflow. Its options are fixed here, and recorded with its start."""

import json
import os
import re
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.preferences import ModelRef
from protocol.settings import Settings
from protocol.views import CommandResult
from supervisor.base import destinations
from supervisor.commands.flags import Flags
from supervisor.commands.invocation import Invocation, SlashCommand, markdown_result
from supervisor.config import project_approvals
from supervisor.config.files import mistake
from supervisor.config.flatten import flatten
from supervisor.workflows import artifacts, documents, plans

MAX_FIXES = 40
MAX_ITERATIONS = 15
MAX_ROUNDS = 40
_UNITS = {"h": 3600, "m": 60, "s": 1}
_PLAN = {
    "show": "The specification",
    "validate": "Check the change against its done criteria",
    "route": "Split an intent into tasks",
    "status": "Those tasks",
    "execute": "Run them",
}


def has_consent(invocation: Invocation, flags: Flags, settings: Settings) -> bool:
    """Whether drafts and critics may use this server."""
    kept = project_approvals.kept(invocation.service.home, invocation.state.origin.project)
    return settings.server.local or flags.has("--cloud") or settings.url in kept.hosted


def require_consent(invocation: Invocation, flags: Flags, overrides: dict[str, Any] | None = None) -> None:
    """Asks once for each project and hosted server."""
    settings = invocation.usable_settings(overrides)
    if has_consent(invocation, flags, settings):
        return
    if not invocation.can_ask:
        raise Refusal(
            Code.BAD_REQUEST, "This would send the work to a cloud model. Add --cloud to allow that."
        )
    invocation.confirm(
        f"This sends the work to {settings.url}, for notes and scores. Allow that in this project?"
    )
    home = invocation.service.home
    project = invocation.state.origin.project
    kept = project_approvals.kept(home, project)
    project_approvals.keep(home, project, replace(kept, hosted=(*kept.hosted, settings.url)))


def _coding_overrides(invocation: Invocation) -> dict[str, Any]:
    """Selects ship mode's tools, but keeps the user's approval level if it asks less."""
    level = invocation.usable_settings().approval_policy
    return {"mode": "ship"} | ({} if level == "always" else {"approvalPolicy": level})


def _evaluator(invocation: Invocation) -> dict[str, Any]:
    model = invocation.settings().config.iterate.evaluator_model
    return invocation.with_backend({"modelOverride": model}) if model else {}


def _critic_overrides(invocation: Invocation, flags: Flags) -> dict[str, Any]:
    overrides = _evaluator(invocation)
    if not invocation.settings().config.rubric.allow_cloud:
        require_consent(invocation, flags, overrides)
    return overrides | {"rubric": {"allowCloud": True}}


async def reset(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, "--dry-run", "--cloud")
    if flags.prose or not invocation.state.remembered_turns:
        raise invocation.usage_error("" if flags.prose else "There is no conversation yet.")
    require_consent(invocation, flags)
    return await invocation.start_workflow("reset", dry_run=flags.has("--dry-run"))


async def fix(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, "--attempts=", "--yolo")
    mode = flags.prose.lower() or "smart"
    if mode not in ("smart", "all"):
        raise invocation.usage_error()
    most = flags.number("--attempts", 1, MAX_FIXES) or min(
        invocation.settings().config.fix.max_attempts, MAX_FIXES
    )
    return await invocation.start_workflow(
        "fix",
        auto_approves=flags.has("--yolo"),
        mode=mode,
        most=int(most),
        worker=_coding_overrides(invocation),
    )


async def iterate(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, "--max=", "--threshold=", "--yolo", "--cloud")
    most = min(
        flags.number("--max", 1, 10**6) or invocation.settings().config.iterate.max_iters, MAX_ITERATIONS
    )
    return await _improve(
        invocation, flags, flags.prose, most=int(most), auto=False, criteria=[], budget=None, seconds=None
    )


async def auto(invocation: Invocation) -> CommandResult:
    valued = ("--max=", "--threshold=", "--budget=", "--deadline=", "--reset-at=")
    flags = invocation.flags(invocation.argument, *valued, "--spec", "--yolo", "--cloud")
    limits = invocation.settings().config.auto
    require_consent(invocation, flags)
    spec = artifacts.read(invocation.state, "spec.md")
    deadline = (flags.text("--deadline") or limits.deadline or "").lower()
    if deadline and not re.fullmatch(r"\d{1,9}[hms]", deadline, re.ASCII):
        raise invocation.usage_error("A deadline is a whole number and h, m or s.")
    if flags.has("--spec") and not spec:
        raise invocation.usage_error("There is no specification. /plan writes one.")
    budget = flags.number("--budget", 0, 10**6)
    return await _improve(
        invocation,
        flags,
        flags.prose or (spec if flags.has("--spec") else ""),
        most=int(min(flags.number("--max", 1, 10**6) or limits.max_rounds, MAX_ROUNDS)),
        auto=True,
        criteria=documents.done_criteria(spec),
        budget=limits.budget_usd if budget is None else budget,
        seconds=int(deadline[:-1]) * _UNITS[deadline[-1]] if deadline else None,
        reset_at=flags.number("--reset-at", 0.5, 0.95) or limits.reset_ratio,
    )


async def _improve(invocation: Invocation, flags: Flags, goal: str, **options: Any) -> CommandResult:
    settings = invocation.usable_settings()
    threshold = flags.number("--threshold", 0, 10)
    if not (goal and settings.rubric.enabled):
        raise invocation.usage_error("rubric.enabled is off." if goal else "Give a goal.")
    evaluator = _critic_overrides(invocation, flags)
    is_own_judge = invocation.usable_settings(evaluator).model == settings.model
    return await invocation.start_workflow(
        "improve",
        source="auto" if options["auto"] else "iterate",
        auto_approves=flags.has("--yolo"),
        goal=goal,
        threshold=settings.rubric.pass_threshold if threshold is None else threshold,
        worker=_coding_overrides(invocation),
        evaluator=evaluator,
        remark=" The model judged its own work: see iterate.evaluatorModel." if is_own_judge else "",
        **options,
    )


async def plan(invocation: Invocation) -> CommandResult:
    # An intent may begin with one of these words, so they count only where nothing but flags follows.
    verb = invocation.verb if not invocation.rest or invocation.rest.startswith("--") else ""
    if invocation.verb in ("route", "routed"):
        flags = invocation.flags(invocation.rest, "--planner=", "--export=")
        if not flags.prose:
            raise invocation.usage_error("Give an intent.")
        planner = _planner(invocation, flags.text("--planner") or "configured")
        invocation.usable_settings(planner.as_overrides(invocation.settings().settings) if planner else None)
        return await invocation.start_workflow(
            "plan", intent=flags.prose, planner=planner, export=_export(invocation, flags)
        )
    if verb == "status":
        saved = _saved_plan(invocation)
        return markdown_result(f"{saved.goal}\n\n{saved.as_table()}")
    if verb in ("execute", "run"):
        return await _execute_plan(invocation)
    if verb in ("show", "validate"):
        if not (spec := artifacts.read(invocation.state, "spec.md")):
            raise invocation.usage_error("There is no specification yet.")
        if verb == "show":
            return markdown_result(spec)
        if not (criteria := documents.done_criteria(spec)):
            raise Refusal(Code.BAD_REQUEST, "The specification has no list under Done Criteria.")
        return await invocation.start_workflow(
            "validate",
            criteria=criteria,
            evaluator=_critic_overrides(invocation, invocation.flags(invocation.rest, "--cloud")),
        )
    flags = invocation.flags(invocation.argument, "--export=")
    if not flags.prose:
        raise invocation.usage_error()
    invocation.usable_settings()
    return await invocation.start_workflow("spec", intent=flags.prose, export=_export(invocation, flags))


async def _execute_plan(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.rest, "--yolo", "--max=")
    saved = _saved_plan(invocation)
    most = int(flags.number("--max", 1, 10**6) or plans.MAX_TASKS)
    coders = invocation.settings().config.model_system.coders
    assigned = [task.assigned_model for task in saved.tasks if task.assigned_model]
    unknown = sorted({str(ref) for ref in assigned if not _is_known(invocation, ref)})
    if unknown:
        invocation.confirm(
            f"The plan names models that your settings do not: {', '.join(unknown)}. Use them?"
        )
    auto_approves = flags.has("--yolo")
    # Without an evaluator that may see the work, each task's own model checks it.
    evaluator = _evaluator(invocation)
    if evaluator and not invocation.settings().config.rubric.allow_cloud:
        evaluator = evaluator if has_consent(invocation, flags, invocation.usable_settings(evaluator)) else {}
    return await invocation.start_workflow(
        "execute",
        source="plan-execute",
        auto_approves=auto_approves,
        plan=saved,
        most=most,
        coders=coders,
        evaluator=evaluator,
    )


def _export(invocation: Invocation, flags: Flags) -> str | None:
    """Returns the path that `--export` names, after confirming any overwrite in the worktree."""
    name = flags.text("--export")
    if name and "\0" not in name:
        path = Path(invocation.state.folder, os.path.expanduser(name))
        # A write outside is refused in any case, and a remote client may not learn what is there.
        is_inside = Path(os.path.normpath(path)).is_relative_to(invocation.state.folder)
        if is_inside and destinations.existing_stamp(invocation.service.home, path):
            invocation.confirm_overwriting(name)
    return name


def _is_known(invocation: Invocation, ref: ModelRef) -> bool:
    """Tells whether the settings name this backend. Anyone may have written plan.json, so it is checked."""
    config = invocation.settings().config
    named = (
        config.backend_named(value.backend)
        for _, _, value in flatten(config.model_system)
        if isinstance(value, ModelRef)
    )
    return config.backend_named(ref.backend) in (config.backend, *named)


def _saved_plan(invocation: Invocation) -> plans.Plan:
    if not (text := artifacts.read(invocation.state, "plan.json")):
        raise invocation.usage_error("There is no plan yet. /plan route makes one.")
    try:
        return plans.checked(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise mistake(f"{artifacts.FOLDER}/plan.json", str(error)) from None


def _planner(invocation: Invocation, name: str) -> ModelRef | None:
    """Returns the planner that `name` selects, or None for the session's own model."""
    system = invocation.settings().config.model_system
    wanted = name.lower()
    tiers = {tier: getattr(system.orchestrators, tier) for tier in ("high", "medium", "low")}
    if wanted in ("configured", "default", "planner"):
        return next(filter(None, (system.planner, system.selector, *tiers.values())), None)
    if wanted in ("active", "current"):
        return None
    named = tiers | {"selector": system.selector}
    if wanted in named:
        if named[wanted] is None:
            raise Refusal(Code.BAD_CONFIG, f"modelSystem has no {wanted} model for planning.")
        return cast(ModelRef, named[wanted])
    chosen = invocation.model_named(name)
    return ModelRef(chosen.get("backend", invocation.settings().settings.backend), chosen["modelOverride"])


COMMANDS = (
    SlashCommand(
        "/reset",
        "Begin a new conversation from a note of this one",
        reset,
        "[--dry-run] [--cloud]",
        remote=True,
    ),
    SlashCommand(
        "/plan",
        "Write a specification or a plan, and carry it out",
        plan,
        "INTENT|show|validate|route [--planner X] INTENT|status|execute [--max N] [--yolo]",
        _PLAN,
        remote=True,
    ),
    SlashCommand(
        "/fix",
        "Work in rounds until the tests pass",
        fix,
        "[smart|all] [--attempts N] [--yolo]",
        {"smart": "", "all": ""},
        remote=True,
    ),
    SlashCommand(
        "/iterate",
        "Work in rounds until a critic's score passes",
        iterate,
        "GOAL [--max N] [--threshold X] [--yolo] [--cloud]",
        remote=True,
    ),
    SlashCommand(
        "/auto",
        "The same for a long run, with limits and a report",
        auto,
        "GOAL|--spec [--max N] [--threshold X] [--budget $] [--deadline 6h] "
        "[--reset-at R] [--yolo] [--cloud]",
        remote=True,
    ),
)
