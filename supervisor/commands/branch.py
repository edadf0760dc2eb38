"""The slash commands that merge, update, resolve a conflict and clean up."""

import shlex
from typing import get_args

from protocol import requests as q
from protocol.conflicts import CHOICES, ConflictChoice, listing
from protocol.preferences import MERGE_STYLES
from protocol.views import CommandResult, SessionView
from supervisor.commands.flags import Flags
from supervisor.commands.invocation import Invocation, SlashCommand, text_result


def _flags(invocation: Invocation, *names: str) -> Flags:
    flags = invocation.flags(invocation.argument, *names)
    if flags.prose:
        raise invocation.usage_error()
    return flags


def session_result(view: SessionView) -> CommandResult:
    return text_result(*view.notes or [view.reason or f"The session goes on in {view.worktree}."])


async def merge(invocation: Invocation) -> CommandResult:
    flags = _flags(
        invocation, "--squash", "--style=", "--into=", "--keep-undone", "--allow-markers", "--include="
    )
    style = flags.text("--style")
    if style not in (None, *MERGE_STYLES):
        raise invocation.usage_error(f"The styles are {', '.join(MERGE_STYLES)}.")
    view = await invocation.request(
        q.Merge,
        flags.has("--squash"),
        style,
        flags.text("--into"),
        flags.has("--keep-undone"),
        flags.has("--allow-markers"),
        tuple(flags.texts("--include")),
    )
    return session_result(view)


async def apply(invocation: Invocation) -> CommandResult:
    applied = await invocation.request(q.Apply, _flags(invocation, "--undo").has("--undo"))
    return text_result(*applied.notes)


async def live(invocation: Invocation) -> CommandResult:
    if invocation.argument.lower() not in ("", "on", "off"):
        raise invocation.usage_error()
    notes = []
    if invocation.argument:
        notes = (await invocation.request(q.SetLive, invocation.verb == "on")).notes
    state = invocation.state
    if not state.live:
        return text_result("The session is not live: your checkout changes only with /apply or /merge.")
    paused = [f"Applying is paused. {state.paused}"] if state.paused else []
    return text_result(
        "The session is live: what each turn changes is written into your checkout.", *notes or paused
    )


async def target(invocation: Invocation) -> CommandResult:
    if invocation.argument:
        await invocation.request(q.ChooseTarget, invocation.argument)
    preview = await invocation.perform(q.PreviewMerge(invocation.state.id))
    return text_result(preview.account)


async def update(invocation: Invocation) -> CommandResult:
    flags = _flags(invocation, "--resolve", "--by-hand", "--uncommitted", "--no-uncommitted")
    if flags.has("--resolve") and flags.has("--by-hand"):
        raise invocation.usage_error()
    uncommitted = flags.has("--uncommitted") if flags.has("--uncommitted", "--no-uncommitted") else None
    return session_result(
        await invocation.request(
            q.UpdateFromSource, flags.has("--resolve"), flags.has("--by-hand"), uncommitted
        )
    )


async def resolve(invocation: Invocation) -> CommandResult:
    if not invocation.argument:
        conflict = (await invocation.perform(q.Show(invocation.state.id, turns=False))).conflict
        return text_result(listing(conflict, "/resolve") if conflict else "The session has no conflict.")
    if invocation.verb not in get_args(ConflictChoice):
        raise invocation.usage_error()
    try:
        paths = tuple(shlex.split(invocation.rest))
    except ValueError:
        raise invocation.usage_error("A quote is not closed.") from None
    if paths and invocation.verb in ("agent", "abort"):
        raise invocation.usage_error(f"{invocation.verb} is for the whole conflict, and takes no path.")
    await invocation.request(q.ResolveConflict, invocation.verb, paths)
    return text_result()


async def cleanup(invocation: Invocation) -> CommandResult:
    return session_result(await invocation.request(q.Cleanup, _flags(invocation, "--force").has("--force")))


COMMANDS = (
    SlashCommand(
        "/merge",
        "Bring the session's commits into your branch",
        merge,
        "[--squash] [--style STYLE] [--into BRANCH] [--include PATH] [--keep-undone] [--allow-markers]",
        {
            "--squash": "As one commit, this time",
            **{f"--style {style}": f"{effect}. It is remembered" for style, effect in MERGE_STYLES.items()},
            "--into": "Into another branch, from now on",
            "--include": "Also commit your own uncommitted work in this file or folder",
            "--keep-undone": "Also bring undone turns and their reverts",
            "--allow-markers": "Even if a file gets lines that look like conflict markers",
        },
        remote=True,
    ),
    SlashCommand(
        "/apply",
        "Write the session's changes into your checkout, uncommitted",
        apply,
        "[--undo]",
        {"--undo": "Take the latest apply back"},
        overridable=True,
        remote=True,
    ),
    SlashCommand(
        "/live",
        "Start each turn from your checkout's files, and apply it to them",
        live,
        "[on|off]",
        {"on": "From now on", "off": "Change the checkout only when asked"},
        overridable=True,
        remote=True,
    ),
    SlashCommand(
        "/target",
        "Show what a merge would bring and where, or choose the branch",
        target,
        "[BRANCH]",
        overridable=True,
        remote=True,
    ),
    SlashCommand(
        "/update",
        "Bring your new commits and uncommitted edits into the session",
        update,
        "[--resolve|--by-hand] [--uncommitted|--no-uncommitted]",
        {
            "--resolve": "Hand any conflict to the agent",
            "--by-hand": "Leave any conflict in the worktree",
            "--uncommitted": "Also if the session began without uncommitted work",
            "--no-uncommitted": "Only commits",
        },
        remote=True,
    ),
    SlashCommand(
        "/resolve",
        "Show the session's conflict, or settle it",
        resolve,
        "[ours|theirs|done|agent|abort] [PATH...]",
        {name: effect.format(ours="our side", theirs="their side") for name, effect in CHOICES.items()},
        overridable=True,
        remote=True,
    ),
    SlashCommand(
        "/cleanup",
        "Remove the worktree of a merged or abandoned session",
        cleanup,
        "[--force]",
        {"--force": "Even if files exist only there"},
        remote=True,
    ),
)
