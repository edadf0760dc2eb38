"""`/plan` and `/route select`: deciding what to do, and which model does it."""

import functools
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol import bounded_json
from protocol import records as r
from protocol.preferences import ModelRef, Tiers, effort_named
from protocol.session import Operation, Turn
from protocol.states import TurnState
from supervisor.agent.model import prompts
from supervisor.base.reply_schemas import WHOLE_NUMBER, list_of, object_of
from supervisor.checkpoints import compare
from supervisor.journal.projections import timestamp
from supervisor.sessions import titles
from supervisor.workflows import artifacts, documents, plans
from supervisor.workflows.run import Halted, Overrides, Report, Run
from supervisor.worktrees import changes

SPEC = """\
You turn an intent into a specification. Describe outcomes, not implementation. Use these Markdown headings: \
Goal, User Outcomes, Scope, Out of Scope, Done Criteria, Open Questions. The done criteria are a list, and \
each can be checked by reading the change."""
VALIDATE = """\
You check a change against numbered criteria. One is met only if the evidence shows it. An agent's claim of \
success is no evidence, but what it was asked to find out or explain is in its answer. If the evidence \
cannot decide one, list it in neither. Reply with this JSON alone: {"met":[1],"unmet":[2]}"""
PLAN = """\
You split a goal into a few tasks for coding agents. Reply with this JSON alone: \
{"tasks":[{"id":"short-name",\
"title":"...","prompt":"all that the agent needs","role":"code|investigate|review|verify|docs",\
"complexity":"low|medium|high","dependsOn":[],"acceptance":["..."]}]}"""
_CRITERIA_SCHEMA = object_of(met=list_of(WHOLE_NUMBER), unmet=list_of(WHOLE_NUMBER))
_COMMANDS_SHOWN = 10
_SPEC_SECTIONS = ("User Outcomes", "Scope", "Out of Scope", "Done Criteria", "Open Questions")


async def spec(run: Run) -> Report:
    intent = run.options["intent"]
    draft = await run.ask(run.line, r.SideQuery(SPEC, intent))
    document = documents.with_sections(
        draft, {"Goal": intent, **dict.fromkeys(_SPEC_SECTIONS, "To be written.")}
    )
    path = await artifacts.write(run, "spec.md", document, run.options["export"])
    return Report(f"Wrote `{path}`{'' if draft else ', as an outline, since the model gave no draft'}.")


async def judge(run: Run, criteria: list[str], evidence: str, overrides: Overrides) -> list[bool | None]:
    def read(reply: str) -> list[bool | None] | None:
        met = documents.criteria_met(reply, len(criteria))
        return None if all(is_met is None for is_met in met) else met

    numbered = "\n".join(f"{number}. {text}" for number, text in enumerate(criteria, 1))
    query = r.SideQuery(VALIDATE, f"Criteria:\n{numbered}\n\n{evidence}", schema=_CRITERIA_SCHEMA)
    return await run.ask_for_data("Check the done criteria", query, read, overrides) or [None] * len(criteria)


async def validate(run: Run) -> Report:
    criteria = run.options["criteria"]
    change = await artifacts.unmerged_diff(run) or "(Nothing has changed.)"
    met = await judge(run, criteria, f"The change:\n{change}", run.options["evaluator"])
    return Report(f"{documents.tally(met)}\n\n{documents.checklist(criteria, met)}", all(met))


def _tiers(run: Run) -> Tiers:
    return msgspec.convert(run.options["coders"], Tiers)


def _with_effort(coder: ModelRef, effort: object) -> ModelRef:
    return replace(coder, effort=effort) if isinstance(effort, str) and effort_named(effort) else coder


async def route(run: Run) -> Report:
    reply = await run.ask(
        run.line, r.SideQuery(prompts.SELECT, run.options["task"], is_data=True), run.options["selector"]
    )
    answer: dict[str, Any] = {
        key.replace("_", "").lower(): value for key, value in bounded_json.json_in(reply).items()
    }
    tier = str(answer.get("complexity")).lower().replace("medium", "med").replace("med", "medium")
    if tier not in Tiers.__struct_fields__:
        return Report("The selector's answer could not be read, so nothing was changed.", succeeded=False)
    if (coder := getattr(_tiers(run), tier)) is None:
        return Report(f"The task is {tier}, and modelSystem.coders.{tier} is not set.", succeeded=False)
    coder = _with_effort(coder, answer.get("codereffort"))
    if run.options["apply"]:
        await run.sync_step(lambda: None, r.SettingsChanged(coder.as_overrides(run.settings().settings)))
    verb = "Now using" if run.options["apply"] else "It would use"
    security = "yes" if answer.get("securityreview") else "no"
    reviews = f"Review: {answer.get('review') or 'none'}. Security review: {security}."
    return Report(f"The task is {tier}. {verb} {coder}. {reviews} {answer.get('reason', '')}")


async def plan(run: Run) -> Report:
    intent = run.options["intent"]
    planner = run.options["planner"]
    chosen = msgspec.convert(planner, ModelRef | None)
    overrides = chosen.as_overrides(run.settings().settings) if chosen else None
    answer = await run.ask_for_data(
        run.line, r.SideQuery(PLAN, intent), lambda reply: bounded_json.json_in(reply) or None, overrides
    )
    if answer is None:
        return Report("The planner's reply could not be read, so there is no plan.", succeeded=False)
    header = {"goal": intent, "createdAt": timestamp(run.began), "planner": planner}
    made = plans.checked(await run.sync_step(functools.partial(_as_planned, header, answer)))
    path = await artifacts.write(run, "plan.json", made.as_json(), run.options["export"])
    return Report(f"Wrote `{path}`. `/plan execute` runs it.\n\n{made.as_table()}")


def _as_planned(header: dict[str, Any], answer: dict[str, Any]) -> Any:
    """Builds the plan. The planner may not assign a task's model, nor mark a task as done."""
    made = plans.checked(header | {"tasks": answer.get("tasks", [])})
    return replace(
        made, tasks=tuple(replace(task, assigned_model=None, status="pending") for task in made.tasks)
    )


async def execute(run: Run) -> Report:
    current = plans.checked(run.options["plan"]).to_try_again()
    problem = ""
    try:
        for _ in range(run.options["most"]):
            if (task := current.next_task()) is None:
                break
            await run.show_progress(
                f"Task {current.tasks.index(task) + 1} of {len(current.tasks)}: {task.id}"
            )
            task = await _run_task(run, current, task)
            current = current.with_task(task)
            await run.end_round(
                f"Task {task.id}", f"{task.status.capitalize()}. {task.last_error or ''}".strip()
            )
            if task.status == "failed":
                problem = f"The task {task.id} failed. "
                break
    except Halted as halted:
        problem = f"{halted} "
    await artifacts.write(run, "plan.json", current.as_json())
    statuses = [task.status for task in current.tasks]
    unverified = f", and {statuses.count('unverified')} unverified" if "unverified" in statuses else ""
    if not (problem or unverified) and "pending" in statuses and current.next_task() is None:
        problem = "The other tasks wait for one that is skipped. "
    summary = f"{problem}{statuses.count('done')} of {len(statuses)} tasks are done{unverified}."
    return Report(f"{current.as_table()}\n\n{summary}", not (problem or unverified))


async def _run_task(run: Run, current: plans.Plan, task: plans.Task) -> plans.Task:
    tiers = _tiers(run)
    coder = task.assigned_model or getattr(tiers, task.complexity)
    if coder is None and tiers != Tiers():
        return replace(task, status="failed", last_error=f"modelSystem.coders.{task.complexity} is not set.")
    overrides = _with_effort(coder, task.effort).as_overrides(run.settings().settings) if coder else {}
    turn = await run.turn(current.prompt_for(task), overrides, may_fail=True)
    if turn.state is not TurnState.COMPLETED:
        return replace(task, status="failed", last_error=turn.reason)
    evidence = await run.step(functools.partial(_evidence, run, turn))
    met = await judge(run, task.criteria, evidence, run.options["evaluator"] or overrides)
    return task.judged(met, (turn.answer or "")[:2000], has_changed_files=bool(turn.changes.total))


def _commands(turn: Turn) -> list[str]:
    ran = ((op, msgspec.json.decode(op.result)) for op in turn.operations.values() if op.call and op.result)
    return [_as_run(operation, result) for operation, result in ran if "exitCode" in result]


def _as_run(operation: Operation, result: dict[str, Any]) -> str:
    output = str(result.get("output") or result.get("outputExcerpt") or "")
    return f"$ {titles.summary(operation)}\n{output[-800:]}\nExit code {result['exitCode']}."


async def _evidence(run: Run, turn: Turn) -> str:
    files = await run.workspace.changes_of(turn)
    change = await run.workspace.read(lambda store: compare.as_diff(store, files, artifacts.CHANGE_BYTES))
    parts = {
        "What this task changed": change or "(No file.)",
        "What earlier work had changed": await changes.unmerged_diff(run.workspace, artifacts.CHANGE_BYTES)
        if not change
        else "",
        "The last commands that ran": "\n\n".join(_commands(turn)[-_COMMANDS_SHOWN:]) or "(None.)",
        "The agent's answer": (turn.answer or "")[:4000],
    }
    return "\n\n".join(f"{heading}:\n{text}" for heading, text in parts.items() if text)
