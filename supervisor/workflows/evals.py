"""Evaluates models, either on a fixture in a session of its own or on bare prompts."""

import contextlib
import functools
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from protocol import records as r
from protocol import requests as q
from protocol.conversation import total_usage
from protocol.errors import Code, Refusal
from protocol.session import Turn
from protocol.views import EvalCheck, EvalResult
from supervisor.base import wording
from supervisor.config.files import read_inside
from supervisor.service import Service
from supervisor.sessions import user_actions
from supervisor.sessions.registry import Sessions
from supervisor.sessions.spending import timing, usages
from supervisor.workflows import artifacts, documents, eval_fixtures, fixing
from supervisor.workflows.eval_fixtures import Check, Fixture
from supervisor.workflows.run import Halted, Report, Run
from supervisor.workflows.starting import start
from supervisor.worktrees import create
from supervisor.worktrees.readiness import tests_have_passed


async def begin_trial(
    service: Service,
    client: r.ClientKind,
    fixture: Fixture,
    variables: dict[str, str],
    overrides: Mapping[str, Any],
    *,
    played_from: str | None = None,
    auto_approves: bool = True,
) -> str:
    """Starts a trial of the fixture in a new session, and returns that session's id."""
    repository = await eval_fixtures.make_repository(service.home, service.children, fixture)
    view = await create.create(service, q.NewSession(str(repository), clean=True), variables)
    options = {"fixture": msgspec.to_builtins(fixture), "from": played_from, "turn": True}
    source = "play" if played_from else "eval"
    async with service.sessions.use(view.id) as session:
        await session.decide(
            lambda _: [
                r.VariablesChanged(variables),
                r.SettingsChanged({"mode": "ship", **overrides}),
                r.TitleSet(wording.one_line(f"{source.capitalize()}: {fixture.id}", 64)),
                start(session, client, "trial", f"/{source} {fixture.id}", options, source, auto_approves),
            ]
        )
    return view.id


async def result_of(sessions: Sessions, name: str) -> EvalResult:
    async with sessions.use(name) as session:
        await session.changed.until(
            lambda: (
                not session.state.open_workflow
                or any(turn.state == "needs_attention" for turn in session.state.open_turns)
            )
        )
        if session.state.open_workflow:  # It was cut off, and there is nobody to ask.
            await stop_trial(sessions, name)
            await session.changed.until(lambda: not session.state.open_workflow)
        assert session.state.workflow
        assert session.state.workflow.ending
        ending = session.state.workflow.ending
        if ending.result is None:
            raise Refusal(Code.PROVIDER_FAILED, ending.report)
        return msgspec.convert(ending.result, EvalResult)


async def stop_trial(sessions: Sessions, name: str) -> None:
    async with sessions.use(name) as session:
        await session.decide(lambda state: user_actions.cancel(state, None) if state.open_workflow else [])


async def trial(run: Run) -> Report:
    fixture = msgspec.convert(run.options["fixture"], Fixture)
    error = None
    checks = [
        EvalCheck(check=msgspec.to_builtins(check), passed=False, detail="Not checked.")
        for check in fixture.checks
    ]
    try:
        if run.options["turn"]:
            error = (await run.turn(fixture.prompt, may_fail=True)).reason
        checks = [await _check(run, fixture, check) for check in fixture.checks]
    except Halted as halted:
        error = str(halted)
    turns = [turn for turn in run.state.turns.values() if turn.kind == "prompt"]
    used = total_usage(usages(turns))
    settings = turns[-1].settings if turns else None
    is_at_limit = any(turn.stop and turn.stop.limit == "steps" for turn in turns)
    result = EvalResult(
        fixture_id=fixture.id,
        model=settings.model if settings else "",
        backend=settings.backend if settings else "",
        passed=all(check.passed for check in checks) and (is_at_limit or not error),
        checks=checks,
        elapsed_ms=round(sum(timing(turn, turn.changed_at).total for turn in turns) * 1000),
        steps=sum(len(turn.replies()) for turn in turns),
        hit_step_limit=is_at_limit,
        tool_calls=_tools_used(turns),
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        transcript_path=str(run.session.files.transcript),
        error=None if is_at_limit else error,
    )
    lines = (f"- {'Passed' if check.passed else '**Failed**'}: {check.detail}" for check in checks)
    return Report(
        "\n".join([f"**{'PASS' if result.passed else 'FAIL'}** {fixture.id}. {error or ''}\n", *lines]),
        result.passed,
        msgspec.to_builtins(result),
    )


def _tools_used(turns: list[Turn]) -> list[str]:
    return [
        operation.call.name
        for turn in turns
        for operation in turn.operations.values()
        if operation.call and operation.kind == "tool" and operation.intended
    ]


async def _check(run: Run, fixture: Fixture, check: Check) -> EvalCheck:
    root = Path(run.state.folder)

    def holds() -> bool:
        turns = [turn for turn in run.state.turns.values() if turn.kind == "prompt"]
        match check.type:
            case "gitClean":
                return not any(turn.changes.total and not turn.undone for turn in turns)
            case "toolUsed":
                return check.name in _tools_used(turns)
            case "assistantMentions":
                return any(
                    check.needle.casefold() in reply.text.casefold()
                    for turn in turns
                    for reply in turn.replies()
                )
        with contextlib.suppress(Refusal):
            return check.needle in read_inside(root / check.path, root, trimmed=False)
        return False

    if check.type != "testsPass":
        passed = await run.sync_step(holds)
    elif fixture.test_command:
        result = await run.call_tools("Run the tests", ("shell", {"command": fixture.test_command}))
        passed = result["exitCode"] == 0
    else:
        passed = tests_have_passed(await fixing.run_tests(run))
    detail = " ".join(filter(None, (check.type, check.path, check.needle and repr(check.needle), check.name)))
    return EvalCheck(check=msgspec.to_builtins(check), passed=passed, detail=detail)


async def trials(run: Run) -> Report:
    """Runs each fixture on each model, for `/eval agent` and `/play battle`."""
    service = run.service
    results = []
    pairs = list(
        itertools.product(msgspec.convert(run.options["fixtures"], list[Fixture]), run.options["models"])
    )
    for number, (fixture, model) in enumerate(pairs, 1):
        await run.show_progress(f"{number} of {len(pairs)}: {fixture.id} on {model['modelOverride']}")
        client = run.state.last_controller or "terminal"
        variables = run.state.variables or {}
        name = await run.step(functools.partial(begin_trial, service, client, fixture, variables, model))
        try:
            results.append(await run.step(functools.partial(result_of, service.sessions, name)))
        except Halted:
            await stop_trial(service.sessions, name)
            raise
    found = msgspec.convert(results, list[EvalResult])
    rows = [
        [
            result.fixture_id,
            result.model,
            "PASS" if result.passed else "FAIL",
            str(result.steps),
            f"{result.input_tokens + result.output_tokens:,}",
            f"{result.elapsed_ms / 1000:.1f}",
        ]
        for result in found
    ]
    table = documents.markdown_table(["Fixture", "Model", "Result", "Steps", "Tokens", "Seconds"], rows)
    return Report(
        await _save_results(run, run.options["folder"], run.options["prefix"], results, table),
        all(result.passed for result in found),
    )


async def _save_results(run: Run, kind: str, prefix: str, results: list[Any], table: str) -> str:
    await artifacts.keep(run, kind, ".md", f"{table}\n", prefix)
    path = await artifacts.keep(run, kind, ".json", msgspec.json.format(msgspec.json.encode(results)), prefix)
    return f"{table}\n\nSaved as `{path}`, and beside it as Markdown."


async def replies(run: Run) -> Report:
    """Sends each prompt to each model, without and with the tools' descriptions, for `/eval`."""
    results = list[dict[str, Any]]()
    options = run.options
    cases = list(itertools.product(options["prompts"], options["models"], (False, True)))
    for number, (prompt, model, has_tools) in enumerate(cases, 1):
        await run.show_progress(f"{number} of {len(cases)}")
        label = f"{prompt}\n({model['modelOverride']}, tools {'on' if has_tools else 'off'})"
        await run.ask(
            label, r.SideQuery(options["system"], prompt, tuple(options["tools"]) * has_tools), model
        )
        turn = run.turns[-1]
        calls = (f"[{call.name}]" for reply in turn.replies("query") for call in reply.calls)
        about = {
            "backend": turn.settings.backend,
            "model": turn.settings.model,
            "toolsOn": has_tools,
            "prompt": prompt,
        }
        output = " ".join([turn.answer or turn.reason or "", *calls]).strip()
        results.append(
            about | {"output": output, "elapsedMs": round(timing(turn, turn.changed_at).model * 1000)}
        )
    rows = [
        [
            result["model"],
            "on" if result["toolsOn"] else "off",
            result["prompt"][:40],
            result["output"][:60],
            str(result["elapsedMs"]),
        ]
        for result in results
    ]
    table = documents.markdown_table(["Model", "Tools", "Prompt", "Reply", "ms"], rows)
    return Report(await _save_results(run, "evals", "", results, table))
