"""Merging, updating, resolving a conflict and cleaning up, under names that can be typed."""

import shlex
from typing import get_args

from protocol import requests as q
from protocol.conflicts import CHOICES, ConflictChoice, listing
from protocol.preferences import MERGE_STYLES
from protocol.views import CommandResult, SessionView
from supervisor.commands.flags import Flags
from supervisor.commands.invocation import Command, Invocation, said


def _flags(call: Invocation, *names: str) -> Flags:
    flags = call.flags(call.argument, *names)
    if flags.prose:
        raise call.misuse()
    return flags


def _outcome(view: SessionView) -> CommandResult:
    return said(*view.notes or [view.reason or f"The session goes on in {view.worktree}."])


async def merge(call: Invocation) -> CommandResult:
    flags = _flags(call, "--squash", "--style=", "--into=", "--keep-undone", "--allow-markers")
    style = flags.text("--style")
    if style not in (None, *MERGE_STYLES):
        raise call.misuse(f"The styles are {', '.join(MERGE_STYLES)}.")
    view = await call.request(
        q.Merge,
        flags.has("--squash"),
        style,
        flags.text("--into"),
        flags.has("--keep-undone"),
        flags.has("--allow-markers"),
    )
    return _outcome(view)


async def target(call: Invocation) -> CommandResult:
    if call.argument:
        await call.request(q.ChooseTarget, call.argument)
    preview = await call.perform(q.PreviewMerge(call.state.id))
    return said(preview.account)


async def update(call: Invocation) -> CommandResult:
    flags = _flags(call, "--resolve", "--by-hand")
    if flags.has("--resolve") and flags.has("--by-hand"):
        raise call.misuse()
    return _outcome(await call.request(q.UpdateFromSource, flags.has("--resolve"), flags.has("--by-hand")))


async def resolve(call: Invocation) -> CommandResult:
    if not call.argument:
        conflict = (await call.perform(q.Show(call.state.id, turns=False))).conflict
        return said(listing(conflict, "/resolve") if conflict else "The session has no conflict.")
    if call.verb not in get_args(ConflictChoice):
        raise call.misuse()
    try:
        paths = tuple(shlex.split(call.rest))
    except ValueError:
        raise call.misuse("A quote is not closed.") from None
    if paths and call.verb in ("agent", "abort"):
        raise call.misuse(f"{call.verb} is for the whole conflict, and takes no path.")
    await call.request(q.ResolveConflict, call.verb, paths)
    return said()


async def cleanup(call: Invocation) -> CommandResult:
    return _outcome(await call.request(q.Cleanup, _flags(call, "--force").has("--force")))


COMMANDS = (
    Command(
        "/merge",
        "Bring the session's commits into your branch",
        merge,
        "[--squash] [--style STYLE] [--into BRANCH] [--keep-undone] [--allow-markers]",
        {
            "--squash": "As one commit, this time",
            **{f"--style {style}": f"{effect}. It is remembered" for style, effect in MERGE_STYLES.items()},
            "--into": "Into another branch, from now on",
            "--keep-undone": "Also bring undone turns and their reverts",
            "--allow-markers": "Even if a file gets lines that look like conflict markers",
        },
        remote=True,
    ),
    Command(
        "/target",
        "Show what a merge would bring and where, or choose the branch",
        target,
        "[BRANCH]",
        yields=True,
        remote=True,
    ),
    Command(
        "/update",
        "Bring your branch's new commits into the session",
        update,
        "[--resolve|--by-hand]",
        {"--resolve": "Hand any conflict to the agent", "--by-hand": "Leave any conflict in the worktree"},
        remote=True,
    ),
    Command(
        "/resolve",
        "Show the session's conflict, or settle it",
        resolve,
        "[ours|theirs|done|agent|abort] [PATH...]",
        {name: effect.format(ours="our side", theirs="their side") for name, effect in CHOICES.items()},
        yields=True,
        remote=True,
    ),
    Command(
        "/cleanup",
        "Remove the worktree of a merged or abandoned session",
        cleanup,
        "[--force]",
        {"--force": "Even if files exist only there"},
        remote=True,
    ),
)
