"""Work of several turns that outlasts a crash. `run.py` has the mechanism, and the other files the flows."""

import contextlib
import logging
from collections.abc import Awaitable, Callable

from protocol import records as r
from protocol.session import Session
from supervisor.base.storage import StorageFailed
from supervisor.sessions import operations
from supervisor.workflows import drafting, evals, loops, planning, shipping
from supervisor.workflows.run import Halted, Report, Run, Suspended
from supervisor.worktrees.workspace import Workspace

log = logging.getLogger(__name__)

# These names are stored.
FLOWS: dict[str, Callable[[Run], Awaitable[Report]]] = {
    "reset": drafting.reset,
    "handoff": drafting.handoff,
    "spec": planning.spec,
    "validate": planning.validate,
    "route": planning.route,
    "plan": planning.plan,
    "execute": planning.execute,
    "fix": loops.fix,
    "improve": loops.improve,
    "ship": shipping.ship,
    "trial": evals.trial,
    "trials": evals.trials,
    "replies": evals.replies,
}


async def advance(workspace: Workspace) -> None:
    """Until its next turn, or its end."""
    session = workspace.session
    workflow = workspace.session.state.open_workflow
    assert workflow
    with contextlib.suppress(Suspended):
        try:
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
            has_a_turn = state.workflow and state.workflow.turns
            place = (
                []
                if has_a_turn
                else operations.instant_turn(state, workflow.start.line, workflow.start.turn_options)
            )
            return [*place, r.WorkflowEnded(report.succeeded, report.text, report.result)]

        await session.decide(end)
