"""Workflows: work of several turns that survives a crash. `run.py` replays the flows in this package."""

import contextlib
import logging
from collections.abc import Awaitable, Callable

from protocol import records as r
from protocol.session import Session
from supervisor.base.storage import StorageFailed
from supervisor.sessions import operations
from supervisor.workflows import drafting, evals, fixing, loops, planning, shipping, variants
from supervisor.workflows.run import ANOTHER_VERSION, Halted, Report, Run, Suspended
from supervisor.workflows.starting import REVISIONS
from supervisor.worktrees.workspace import Workspace

log = logging.getLogger(__name__)

# These names are stored in journals, so they must not change.
FLOWS: dict[str, Callable[[Run], Awaitable[Report]]] = {
    "reset": drafting.reset,
    "handoff": drafting.handoff,
    "spec": planning.spec,
    "validate": planning.validate,
    "route": planning.route,
    "plan": planning.plan,
    "execute": planning.execute,
    "fix": fixing.fix,
    "improve": loops.improve,
    "ship": shipping.ship,
    "trial": evals.trial,
    "trials": evals.trials,
    "replies": evals.replies,
    "variant": variants.variant,
}


async def advance(workspace: Workspace) -> None:
    """Runs the session's open workflow until it starts its next turn or ends."""
    session = workspace.session
    workflow = workspace.session.state.open_workflow
    assert workflow
    with contextlib.suppress(Suspended):
        try:
            if workflow.start.options.get("revision") != REVISIONS.get(workflow.start.flow):
                raise Halted(ANOTHER_VERSION)
            report = await FLOWS[workflow.start.flow](Run(workspace, workflow))
        except Halted as halted:
            report = Report(f"{workflow.start.line.split()[0]} ended early. {halted}", succeeded=False)
        except (Suspended, StorageFailed):
            raise
        except Exception:  # It would happen again in every replay, and the session would never be free.
            log.exception("A workflow of session %s hit a defect.", session.files.id)
            report = Report(
                f"It hit an internal error. See {workspace.service.home.log_file}.", succeeded=False
            )

        def end(state: Session) -> list[r.Record]:
            ended = r.WorkflowEnded(report.succeeded, report.text, report.result)
            if state.workflow and state.workflow.turns:
                return [ended]
            return [*operations.instant_turn(state, workflow.start.line, workflow.start.turn_options), ended]

        await session.decide(end)
