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
    insights,
    integrations,
    memory,
    models,
    paths,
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
    "Sessions and context": (sessions, context, memory, prompts),
    "Models and settings": (models, routing, accounts, approvals, integrations, diagnosis),
    "Workflows": (workflows, shipping, scorecard, fable, evals),
    "Agents, and other tools' files": (custom,),
    "Recall, proposals and profiles": (insights,),
    "The client": (display,),
}
# These name tasks, and people have commands of their own for the same ones.
_YIELDING = (work, workflows, shipping, evals)
REGISTRY = Registry(
    *(
        dataclasses.replace(each, yields=each.yields or module in _YIELDING)
        for modules in SUBJECTS.values()
        for module in modules
        for each in module.COMMANDS
    )
)
