"""Paths: forks within one session, each with its own conversation and files."""

import itertools

from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.lineage import FIRST_PATH, Lineage
from protocol.session import Span
from protocol.views import CommandResult
from supervisor.base.wording import as_name
from supervisor.checkpoints import compare
from supervisor.commands.invocation import Invocation, SlashCommand, diff_result, table, text_result
from supervisor.worktrees import paths
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

_VERBS = {
    "status": "The active one",
    "fork": "Copy it, and go on in the copy",
    "switch": "Take another's conversation and files",
    "diff": "What taking another's files would change",
    "pick": "Take only its files",
    "drop": "Delete one",
}


async def list_paths(invocation: Invocation) -> CommandResult:
    state = invocation.state

    def row(lineage: Lineage) -> list[str]:
        is_active = lineage is state.lineage
        on_path = replace(state, lineage=lineage if is_active else replace(lineage, since=state.number + 1))
        name = f"{lineage.name} (active)" if is_active else lineage.name
        return [name, lineage.parent or "", str(len(on_path.remembered_turns))]

    rows = sorted(map(row, [state.lineage, *(path.lineage for path in state.paths.values())]))
    return table("Paths", ["Name", "Forked from", "Turns"], rows)


async def path(invocation: Invocation) -> CommandResult:
    if invocation.verb in ("", "status"):
        return text_result(
            f"On the path {invocation.state.lineage.name}, of {len(invocation.state.paths) + 1}."
        )
    flags = invocation.flags(invocation.rest, "--dry-run", "--yes")
    name = as_name(flags.prose)[:40]
    if invocation.verb not in _VERBS or (invocation.verb != "fork" and name not in invocation.state.paths):
        raise invocation.usage_error(f"There is no other path {name!r}." if invocation.verb in _VERBS else "")
    async with invocation.between_turns() as workspace:
        await make_ready(
            workspace, despite=("switch", "pick") if invocation.verb in ("switch", "pick") else ()
        )
        if invocation.verb == "fork":
            return await _fork(invocation, workspace, name)
        if invocation.verb == "drop":
            if name == FIRST_PATH:
                raise Refusal(Code.BAD_REQUEST, f"The path {FIRST_PATH} cannot be dropped.")
            await invocation.change(r.PathDropped(name))
            return text_result(f"Dropped the path {name}.")
        if invocation.verb == "switch":
            return text_result(*await paths.take(workspace, "switch", name))
        if not flags.has("--yes") or flags.has("--dry-run") or invocation.verb == "diff":
            diff = await _diff(workspace, invocation.state.paths[name].checkpoint)
            if invocation.verb == "diff" or flags.has("--dry-run"):
                return diff_result("", diff) if diff else text_result("Their files are the same.")
            invocation.confirm(f"Take the files of {name}?", diff)
        return text_result(*await paths.take(workspace, "pick", name))


async def _diff(workspace: Workspace, target: str) -> str:
    """Returns the diff from the worktree to a checkpoint, without the ignored files."""
    now = await workspace.capture()
    delta = await workspace.read(lambda store: compare.across(store, [Span(now, target)]))
    files = {name: sides for name, sides in delta.items() if any(map(compare.is_content, sides))}
    ignored = await workspace.worktree.ignored_among(list(files))
    shown = {name: sides for name, sides in files.items() if name not in ignored}
    return await workspace.read(lambda store: compare.as_diff(store, shown, MIB))


async def _fork(invocation: Invocation, workspace: Workspace, wanted: str) -> CommandResult:
    limits = invocation.settings().config.paths
    taken = {invocation.state.lineage.name, *invocation.state.paths}
    if not limits.enabled:
        raise Refusal(Code.BAD_REQUEST, "paths.enabled is off.")
    if len(taken) >= limits.max_paths:
        raise Refusal(Code.BAD_REQUEST, f"There are {len(taken)} paths (paths.maxPaths). Drop one.")
    name = wanted
    numbers = itertools.count(2)
    while not name or name in taken:
        name = f"{wanted or 'path'}-{next(numbers)}"
    checkpoint = await workspace.capture()
    await invocation.change(r.PathForked(name, checkpoint), r.WorktreeSeen(invocation.state.tip, checkpoint))
    return text_result(f"Now on the new path {name}.")


COMMANDS = (
    SlashCommand(
        "/path",
        "Fork the session, and move between its paths",
        path,
        "[fork [NAME]|switch|diff|pick|drop NAME]",
        _VERBS,
        remote=True,
    ),
    SlashCommand("/paths", "List the paths", list_paths, remote=True),
)
