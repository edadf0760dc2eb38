"""Tells the user of a project's formatters, once, after a turn has edited a file that they would format."""

from pathlib import Path

from msgspec.structs import replace

from protocol import records as r
from supervisor.agent.turn.context import TurnContext
from supervisor.config import project_approvals, project_formatters


async def make(context: TurnContext) -> None:
    turn = context.turn
    state = context.session.state
    written = {
        Path(write.path).suffix[1:] for operation in turn.operations.values() for write in operation.writes
    }
    has_formatters = turn.settings.formatters or turn.settings.found_formatters
    if not written or has_formatters or turn.options.unattended or state.origin.task:
        return
    home = context.service.home
    approvals = project_approvals.kept(home, state.origin.project)
    if approvals.formatters:
        return
    found = project_formatters.found_in(
        Path(state.origin.project), Path(state.folder), context.session.search_path
    )
    if any(written.intersection(formatter.extensions) for formatter in found):
        names = " and ".join(formatter.name for formatter in found)
        project_approvals.keep(home, state.origin.project, replace(approvals, formatters="offered"))
        text = (
            f"This project is set up for {names}. To format each file after an edit, send `/formatters on`."
        )
        await context.advance(r.Interjected(context.id, "notice", text))
