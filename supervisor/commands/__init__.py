"""Slash commands, the same for every client."""

from supervisor.commands import approvals, context, memory, models
from supervisor.commands.registry import Registry

REGISTRY = Registry(*models.COMMANDS, *approvals.COMMANDS, *context.COMMANDS, *memory.COMMANDS)
