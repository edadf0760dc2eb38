"""Slash commands, the same for every client."""

import dataclasses

from supervisor.commands import (
    accounts,
    approvals,
    branch,
    context,
    custom,
    diagnosis,
    display,
    evals,
    fable,
    forks,
    insights,
    integrations,
    memory,
    models,
    opt_ins,
    paths,
    processes,
    prompts,
    routing,
    scorecard,
    sessions,
    shipping,
    work,
    workflows,
    worktree,
)
from supervisor.commands.registry import Registry

SUBJECTS = {
    "Files and branch": (worktree, branch, paths, work),
    "Forks and rewinds": (forks,),
    "Processes, ports and variables": (processes,),
    "Sessions and context": (sessions, context, memory, prompts),
    "Models and settings": (models, routing, accounts, approvals, integrations, opt_ins, diagnosis),
    "Workflows": (workflows, shipping, scorecard, fable, evals),
    "Agents, and other tools' files": (custom,),
    "Recall, proposals and profiles": (insights,),
    "The client": (display,),
}
# Users often have custom slash commands with the same names as these modules', and theirs win.
_OVERRIDABLE = (forks, opt_ins, processes, work, workflows, shipping, evals)
REGISTRY = Registry(
    *(
        dataclasses.replace(command, overridable=command.overridable or module in _OVERRIDABLE)
        for modules in SUBJECTS.values()
        for module in modules
        for command in module.COMMANDS
    )
)
