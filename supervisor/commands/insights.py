"""Recall, the turn behind a line, proposals and profiles. Each is an ordinary request, under a name."""

import re
from collections.abc import Iterable
from typing import Literal, cast

import msgspec

from protocol import requests as q
from protocol.views import Citation, CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table, with_diff
from supervisor.rules.messages import one_line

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


async def recall(call: Invocation) -> CommandResult:
    """Its words are not parsed as a shell would, so a stray quote does no harm."""
    options = r"(?i)(?<!\S)--(since|until|state)[ =](\S+)|(?<!\S)--all(?!\S)"
    given = {name.lower(): value for name, value in re.findall(options, call.argument)}
    project = {} if given.pop("", None) is not None else {"project": call.state.origin.project}
    try:
        request = msgspec.convert({"query": re.sub(options, "", call.argument), **given, **project}, q.Recall)
    except msgspec.ValidationError:
        raise call.misuse("Give a day as 2026-12-31.") from None
    return _cited("/resume TURN opens one.", await call.perform(request))


async def why(call: Invocation) -> CommandResult:
    named = re.fullmatch(r"@?(.+?)(?::([1-9]\d{0,8}))?", call.argument)
    if named is None:
        raise call.misuse()
    found = await call.perform(q.Why(str(call.file_to_read(named[1])), int(named[2]) if named[2] else None))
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


async def proposals(call: Invocation) -> CommandResult:
    known = await call.perform(q.ListProposals())
    if not call.verb:
        rows = [[each.id, each.state, each.title, each.why] for each in known if each.state != "rejected"]
        return table(
            "/proposals show ID has the diff." if rows else "Nothing keeps happening.",
            ["Id", "State", "Proposal", "Why"],
            rows,
        )
    if call.verb not in _PROPOSALS or not (
        one := next((each for each in known if each.id == call.rest.lower()), None)
    ):
        raise call.misuse()
    if call.verb == "show":
        return with_diff(
            "\n".join([f"{one.title}. {one.why}", *(f"{e.turn} {e.snippet}" for e in one.evidence)]), one.diff
        )
    if call.verb == "accept" and call.can_ask:
        call.confirm(f"{one.title}?", one.diff)
    request = q.AnswerProposal(one.id, cast(Literal["accept", "reject", "revert"], call.verb), one.digest)
    return said(f"{(await call.perform(request)).state.capitalize()}: {one.title}.")


async def profile(call: Invocation) -> CommandResult:
    flags = call.flags(call.rest, "--create", "--into=")
    match call.verb, flags.prose:
        case "" | "list", "":
            found = await call.perform(q.ListProfiles())
        case "use", name if name:
            found = await call.perform(q.UseProfile(name, flags.has("--create")))
        case "export", name if name:
            path, present = call.file_to_write(name)
            done = await call.perform(q.ExportProfile(str(path), overwrite=present is not None))
            return said(f"Exported to {done.file}.", done.account)
        case "import", name if name:
            return await _merge(
                call, q.ImportProfile(str(call.file_to_read(name, or_folder=True)), flags.text("--into"))
            )
        case "trust", name:
            return await _merge(call, q.ImportProfile(None, name or None))
        case _:
            raise call.misuse()
    rows = [
        [each.name, "active" if each.active else "", each.folder, ", ".join(each.untrusted)] for each in found
    ]
    return table("Profiles", ["Name", "", "Folder", "Untrusted"], rows)


async def _merge(call: Invocation, request: q.ImportProfile) -> CommandResult:
    shown = await call.perform(request)
    if not shown.diff and request.file:
        return said("It would change nothing.")
    call.confirm(f"Make these changes to the profile {shown.profile}?", shown.diff)
    return said((await call.perform(msgspec.structs.replace(request, digest=shown.digest))).account)


COMMANDS = (
    Command(
        "/recall",
        "Search this project's turns and notes, or all",
        recall,
        "WORDS [--all] [--since DAY] [--until DAY] [--state STATE]",
        remote=True,
    ),
    Command("/why", "Find the turn behind a file or a line", why, "FILE[:LINE]", remote=True),
    Command(
        "/proposals",
        "See what keeps happening, and what would spare you it",
        proposals,
        "[show|accept|reject|revert ID]",
        _PROPOSALS,
        remote=True,
    ),
    Command(
        "/profile",
        "Switch between sets of settings, or carry one to another machine",
        profile,
        "[use NAME [--create]|export FILE|import FILE [--into NAME]|trust [NAME]]",
        _PROFILE,
    ),
)
