"""`/shipcheck`, `/ship` and `/scorecard close`: optional tests, a verdict, and at most one effect."""

import functools
import shlex
from typing import Any

import msgspec

from protocol import records as r
from protocol.session import Operation
from protocol.states import OperationState
from supervisor.agent.model import prompts
from supervisor.agent.tools import test_frameworks
from supervisor.agent.tools.handlers.testing import known_paths
from supervisor.sessions import titles
from supervisor.workflows import artifacts, fixing, github
from supervisor.workflows.run import Report, Run
from supervisor.workflows.scorecard import Ledger
from supervisor.worktrees import commit_messages, readiness, shipping
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.readiness import Readiness


async def ship(run: Run) -> Report:
    options = run.options
    workspace = run.workspace

    async def has_tests() -> bool:
        await make_ready(workspace)
        return test_frameworks.detect(await known_paths(workspace.worktree)) is not None

    async def assess() -> Readiness:
        await make_ready(workspace)
        return await shipping.readiness(workspace)

    if options["tests"] and await run.step(has_tests):
        await fixing.run_tests(run)
    ready = msgspec.convert(await run.step(assess), Readiness)
    ready = msgspec.structs.replace(
        ready, weakened=await fixing.weakened_by(run, await fixing.earlier_rounds(run))
    )
    verdict = ready.as_markdown(allow_behind=options["allow_behind"])
    is_blocked = ready.blockers(allow_behind=options["allow_behind"])
    match options["action"]:
        case "check":
            saved = ""
            if options["save"]:
                path = await artifacts.keep(run, "shipcheck", ".md", verdict)
                saved = f"\n\nSaved as `{path}`."
            return Report(f"{verdict}\n- {options['index']}{saved}", not is_blocked)
        case "preview":
            draft = await run.sync_step(lambda: commit_messages.squash_message(run.state, 0))
            return Report(
                f"{verdict}\n\nA message for it:\n\n"
                + "".join(f"    {line}\n" for line in draft.splitlines()),
                not is_blocked,
            )
        case "close":
            return Report(await _close(run, ready, options["title"], options["url"], opened=False))
    if is_blocked:
        return Report(verdict, succeeded=False)
    actions = {"commit": _commit, "push": _push, "pr": _pull_request}
    done = await actions[options["action"]](run, ready)
    await artifacts.keep(run, "ship", ".md", f"# {run.line}\n\n{verdict}\n\n{done.text}\n")
    return Report(f"{verdict}\n\n{done.text}", done.succeeded)


def _outcome(operation: Operation) -> Report:
    return Report(operation.finding or " ".join(operation.notes), operation.state is OperationState.SUCCEEDED)


async def _commit(run: Run, ready: Readiness) -> Report:
    message = run.options["message"]
    if not message and run.options["may_draft"]:
        title = await run.sync_step(lambda: titles.of_the_work(run.state))
        request = prompts.commit_request(
            title,
            (await artifacts.unmerged_diff(run))[:8000],
            await run.step(run.workspace.worktree.recent_subjects),
        )
        message = commit_messages.tidied(
            await run.ask("Draft the message", r.SideQuery(prompts.COMMIT_MESSAGE, request))
        )

    async def prepare() -> r.RefEvidence:
        full_message = (
            commit_messages.merge_message(run.state, message)
            if message
            else commit_messages.squash_message(run.state, 0)
        )
        return await shipping.squashed(
            run.workspace, ready, run.options["include"], full_message, run.options.get("confirmed", ())
        )

    evidence = msgspec.convert(await run.step(prepare), r.RefEvidence)
    return _outcome(await run.effect("ship", evidence, functools.partial(shipping.commit, run.workspace)))


async def _push(run: Run, ready: Readiness) -> Report:
    """Pushes exactly the commit that the user confirmed."""
    ref = run.options["ref"]
    commit = run.options["commit"]
    command = ["git", "-C", run.state.origin.project, "push", "-q", shipping.REMOTE, f"{commit}:{ref}"]
    evidence = r.RefEvidence(
        ref,
        None,
        commit,
        notes=(f"Pushed {commit[:10]} to {ref.removeprefix('refs/heads/')} on {ready.remote}.",),
    )
    return _outcome(
        await run.effect("push", evidence, functools.partial(shipping.remotely, run.workspace, command, ""))
    )


async def _pull_request(run: Run, ready: Readiness) -> Report:
    options = run.options
    command = ["gh", "pr", "create", *options["arguments"]]
    if not await run.step(lambda: github.is_signed_in(run.workspace)):
        by_hand = shlex.join([*command, "--fill"])
        closed = await _close(run, ready, options["title"], None, opened=False)
        advice = f"Nothing was opened: gh is missing or not signed in. To open it yourself:\n\n    {by_hand}"
        return Report(f"{advice}\n\n{closed}", succeeded=False)
    act = functools.partial(shipping.remotely, run.workspace, [*command, "--body-file", "-"], options["body"])
    done = _outcome(
        await run.effect("pull_request", r.RefEvidence(options["ref"], None, options["commit"]), act)
    )
    if not done.succeeded:
        return done
    url = next((word for word in done.text.split() if word.startswith("https://")), None)
    return Report(
        f"Opened {url or done.text}\n\n{await _close(run, ready, options['title'], url, opened=True)}"
    )


async def _close(run: Run, ready: Readiness, title: str, url: str | None, *, opened: bool) -> str:
    def close() -> str:
        settings = run.settings().config.scorecard
        if not settings.enabled:
            return ""
        quality: dict[str, Any] = readiness.quality(
            ready, url, opened, settings.quality_threshold, run.options["allow_behind"]
        )
        branch = shipping.ref_of(run.state).removeprefix("refs/heads/")
        status = "created" if opened else "manual"
        Ledger(run.service.home, run.settings()).close(
            run.state, run.began, branch=branch, title=title, url=url, status=status, quality=quality
        )
        counts = "counts" if quality["counts"] else "does not count"
        return f"Scorecard: {quality['score']}, grade {quality['grade']}. It {counts}."

    return await run.sync_step(close)
