"""Completes a partly typed slash command, file or folder."""

import heapq
import os
import re

import trio

from protocol import requests as q
from protocol.errors import Failure
from protocol.paths import printable, seen_from
from protocol.session import Session
from protocol.views import Completion
from supervisor.api.request import RequestContext, handles
from supervisor.base.layout import project_folder
from supervisor.commands import REGISTRY, custom
from supervisor.config import input_history
from supervisor.worktrees.workspace import Workspace

MAX_COMPLETIONS = 30
MAX_TYPED_CHARACTERS = 300


@handles(q.Complete)
async def complete(context: RequestContext, request: q.Complete) -> list[Completion]:
    if not request.session:
        return REGISTRY.complete(request.text)
    async with context.service.sessions.use(request.session) as session:
        if not request.text.startswith("@"):
            return _slash_commands(context, session.state, request.text)
        if not session.state.has_worktree or session.state.cleaned:
            return []
        paths = await Workspace(context.service, session).worktree.visible_paths()
    best = await trio.to_thread.run_sync(_best_files, paths, request.text[1:MAX_TYPED_CHARACTERS].lower())
    names = (seen_from(session.state.origin.subfolder, path) for path in best)
    return [Completion(text=f'@"{name}"' if " " in name else f"@{name}") for name in names]


def _slash_commands(context: RequestContext, state: Session, text: str) -> list[Completion]:
    try:
        resolved = context.resolve(state, {"agent": "build"}, whole=False)
    except Failure:
        return REGISTRY.complete(text)
    if not text.lower().startswith("/agent "):
        return REGISTRY.with_custom(resolved, custom.commands_of_servers(state, (), "")).complete(text)
    agents = (
        Completion(text=f"/agent {name}", description=agent.description or "")
        for name, agent in resolved.inherited.agents.items()
    )
    return [completion for completion in agents if completion.text.lower().startswith(text.lower())]


def _best_files(paths: set[bytes], typed: str) -> list[str]:
    """Ranks the paths that have the typed characters in order: name prefixes first, then substrings."""
    scattered = re.compile("".join(f"[^{char}]*+{char}" for char in map(re.escape, typed)))

    def distance(path: str) -> tuple[bool, bool, int, str]:
        return (
            not os.path.basename(path).lower().startswith(typed),
            typed not in path.lower(),
            len(path),
            path,
        )

    matching = (path for path in map(printable, paths) if scattered.match(path.lower()))
    return heapq.nsmallest(MAX_COMPLETIONS, matching, key=distance)


@handles(q.InputHistory)
async def history(context: RequestContext, request: q.InputHistory) -> list[str]:
    async with context.service.sessions.use(request.session) as session:
        home = context.service.home
        state = session.state
        settings = context.resolve(state, whole=False).config.history
        folder = project_folder(home, state.origin.project_key)
        await session.learn_secrets()
        return input_history.history(folder, settings, session.redactor.text(request.add))


@handles(q.CompleteFolder)
async def complete_folder(_: RequestContext, request: q.CompleteFolder) -> list[Completion]:
    return await trio.to_thread.run_sync(_folders, request.text, abandon_on_cancel=True)


def _folders(text: str) -> list[Completion]:
    parent, _, typed = (text if "/" in text else f"~/{text.removeprefix('~')}").rpartition("/")
    try:
        folder = os.path.expanduser(f"{parent}/")
        names = os.listdir(folder) if os.path.isabs(folder) else []
    except (OSError, ValueError):
        return []
    matching = (
        name
        for name in names
        if name.lower().startswith(typed.lower())
        and (typed or not name.startswith("."))
        and name.isprintable()
        and os.path.isdir(folder + name)
    )
    return [
        Completion(
            text=f"{parent}/{name}/", description="Git" if os.path.exists(f"{folder}{name}/.git") else ""
        )
        for name in heapq.nsmallest(MAX_COMPLETIONS, matching, key=str.lower)
    ]
