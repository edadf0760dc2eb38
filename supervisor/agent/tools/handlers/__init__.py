"""The supervisor's part of each tool. A tool with no handler of its own is run by the worker."""

import importlib
import pkgutil
from typing import Any

from protocol.session import Operation
from protocol.tools import parse_call
from supervisor.agent.model.model_request import built_in_tools
from supervisor.agent.tools import subagent_rules
from supervisor.agent.tools.handler import Handler, Toolbox
from supervisor.agent.tools.handlers.in_worker import InWorker

# Each file registers its handler as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def handler_for(toolbox: Toolbox, operation: Operation) -> Handler[Any]:
    """Raises `ToolError` if the tool was not offered, or its arguments are wrong."""
    assert operation.call
    tool = parse_call(operation.call, _offered(toolbox, operation, operation.call.name))
    return Handler.by_tool.get(type(tool), InWorker)(toolbox, operation, tool)


def _offered(toolbox: Toolbox, operation: Operation, name: str) -> tuple[str, ...]:
    turn = toolbox.context.turn
    if operation.kind == "check" or operation.attempt is None or operation.intended:
        return (name,)
    if parent := turn.parent_of(operation):
        return subagent_rules.tools_within(turn, parent)
    state = toolbox.context.session.state
    return (*built_in_tools(state, turn.settings), *(tool.name for tool in state.added_tools))
