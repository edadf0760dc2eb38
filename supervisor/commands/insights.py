"""Recall, the turn behind a line, proposals and profiles. Each is an ordinary request, under a name."""

import re
from collections.abc import Iterable
from typing import Literal, cast

import msgspec

from protocol import requests as q
from protocol.views import Citation, CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, said, table, with_diff

_PROPOSALS = {
    "show": "Its diff and evidence",
    "accept": "",
    "reject": "",
    "revert": "Take back one that you accepted",
}
_PROFILE = {"list": "", "use": "", "export": "", "import": "", "trust": "Switch on what an import left off"}


def _cited(heading: str, hits: Iterable[Citation]) -> CommandResult:
    rows = [
        [each.turn or "note", each.at[:10], "undone" if each.undone else each.state, each.snippet]
        for each in hits
    ]
    return table(heading if rows else "Nothing was found.", ["Turn", "Day", "State", "Match"], rows)


async def recall(invocation: Invocation) -> CommandResult:
    """Its words are not parsed as a shell would, so a stray quote does no harm."""
    options = r"(?i)(?<!\S)--(since|until|state)[ =](\S+)|(?<!\S)--all(?!\S)"
    given = {name.lower(): value for name, value in re.findall(options, invocation.argument)}
    project = {} if given.pop("", None) is not None else {"project": invocation.state.origin.project}
    try:
        request = msgspec.convert(
            {"query": re.sub(options, "", invocation.argument), **given, **project}, q.Recall
        )
    except msgspec.ValidationError:
        raise invocation.misuse("Give a day as 2026-12-31.") from None
    return _cited("/resume TURN opens one.", await invocation.perform(request))


async def why(invocation: Invocation) -> CommandResult:
    named = re.fullmatch(r"@?(.+?)(?::([1-9]\d{0,8}))?", invocation.argument)
    if named is None:
        raise invocation.misuse()
    found = await invocation.perform(
        q.Why(str(invocation.file_to_read(named[1])), int(named[2]) if named[2] else None)
    )
    rows = [
        [
            each.turn,
            each.at[:10],
            each.commit[:10],
            f"{'(undone) ' if each.undone else ''}{one_line(each.prompt, 200)}",
        ]
        for each in found
    ]
    return table("/resume TURN opens one.", ["Turn", "Day", "Commit", "Prompt"], rows)


async def proposals(invocation: Invocation) -> CommandResult:
    known = await invocation.perform(q.ListProposals())
    if not invocation.verb:
        rows = [[each.id, each.state, each.title, each.why] for each in known if each.state != "rejected"]
        return table(
            "/proposals show ID has the diff." if rows else "Nothing keeps happening.",
            ["Id", "State", "Proposal", "Why"],
            rows,
        )
    if invocation.verb not in _PROPOSALS or not (
        one := next((each for each in known if each.id == invocation.rest.lower()), None)
    ):
        raise invocation.misuse()
    if invocation.verb == "show":
        return with_diff(
            "\n".join([f"{one.title}. {one.why}", *(f"{e.turn} {e.snippet}" for e in one.evidence)]), one.diff
        )
    if invocation.verb == "accept" and invocation.can_ask:
        invocation.confirm(f"{one.title}?", one.diff)
    request = q.AnswerProposal(
        one.id, cast(Literal["accept", "reject", "revert"], invocation.verb), one.digest
    )
    return said(f"{(await invocation.perform(request)).state.capitalize()}: {one.title}.")


async def profile(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.rest, "--create", "--into=")
    match invocation.verb, flags.prose:
        case "" | "list", "":
            found = await invocation.perform(q.ListProfiles())
        case "use", name if name:
            found = await invocation.perform(q.UseProfile(name, flags.has("--create")))
        case "export", name if name:
            path, present = invocation.file_to_write(name)
            done = await invocation.perform(q.ExportProfile(str(path), overwrite=present is not None))
            return said(f"Exported to {done.file}.", done.account)
        case "import", name if name:
            return await _merge(
                invocation,
                q.ImportProfile(str(invocation.file_to_read(name, or_folder=True)), flags.text("--into")),
            )
        case "trust", name:
            return await _merge(invocation, q.ImportProfile(None, name or None))
        case _:
            raise invocation.misuse()
    rows = [
        [each.name, "active" if each.active else "", each.folder, ", ".join(each.untrusted)] for each in found
    ]
    return table("Profiles", ["Name", "", "Folder", "Untrusted"], rows)


async def _merge(invocation: Invocation, request: q.ImportProfile) -> CommandResult:
    shown = await invocation.perform(request)
    if not shown.diff and request.file:
        return said("It would change nothing.")
    invocation.confirm(f"Make these changes to the profile {shown.profile}?", shown.diff)
    return said((await invocation.perform(msgspec.structs.replace(request, digest=shown.digest))).account)


COMMANDS = (
    SlashCommand(
        "/recall",
        "Search this project's turns and notes, or all",
        recall,
        "WORDS [--all] [--since DAY] [--until DAY] [--state STATE]",
        remote=True,
    ),
    SlashCommand("/why", "Find the turn behind a file or a line", why, "FILE[:LINE]", remote=True),
    SlashCommand(
        "/proposals",
        "See what keeps happening, and what would spare you it",
        proposals,
        "[show|accept|reject|revert ID]",
        _PROPOSALS,
        remote=True,
    ),
    SlashCommand(
        "/profile",
        "Switch between sets of settings, or carry one to another machine",
        profile,
        "[use NAME [--create]|export FILE|import FILE [--into NAME]|trust [NAME]]",
        _PROFILE,
    ),
)
