"""The slash commands for recall, the turn behind a line, proposals and profiles."""

import re
from collections.abc import Iterable
from typing import Literal, cast

import msgspec

from protocol import requests as q
from protocol.views import Citation, CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, diff_result, table, text_result

_PROPOSALS = {
    "show": "Its diff and evidence",
    "accept": "",
    "reject": "",
    "revert": "Take back one that you accepted",
}
_PROFILE = {"list": "", "use": "", "export": "", "import": "", "trust": "Switch on what an import left off"}


def _cited(heading: str, hits: Iterable[Citation]) -> CommandResult:
    rows = [
        [hit.turn or "note", hit.at[:10], "undone" if hit.undone else hit.state, hit.snippet] for hit in hits
    ]
    return table(heading if rows else "Nothing was found.", ["Turn", "Day", "State", "Match"], rows)


async def recall(invocation: Invocation) -> CommandResult:
    """Searches past turns. The argument is not split as a shell would, so a stray quote is harmless."""
    options = r"(?i)(?<!\S)--(since|until|state)[ =](\S+)|(?<!\S)--all(?!\S)"
    given = {name.lower(): value for name, value in re.findall(options, invocation.argument)}
    project = {} if given.pop("", None) is not None else {"project": invocation.state.origin.project}
    try:
        request = msgspec.convert(
            {"query": re.sub(options, "", invocation.argument), **given, **project}, q.Recall
        )
    except msgspec.ValidationError:
        raise invocation.usage_error("Give a day as 2026-12-31.") from None
    return _cited("/resume TURN opens one.", await invocation.perform(request))


async def why(invocation: Invocation) -> CommandResult:
    named = re.fullmatch(r"@?(.+?)(?::([1-9]\d{0,8}))?", invocation.argument)
    if named is None:
        raise invocation.usage_error()
    found = await invocation.perform(
        q.Why(str(invocation.file_to_read(named[1])), int(named[2]) if named[2] else None)
    )
    rows = []
    for origin in found:
        prompt = ("(undone) " if origin.undone else "") + one_line(origin.prompt, 200)
        rows.append([origin.turn, origin.at[:10], origin.commit[:10], prompt])
    return table("/resume TURN opens one.", ["Turn", "Day", "Commit", "Prompt"], rows)


async def proposals(invocation: Invocation) -> CommandResult:
    known = await invocation.perform(q.ListProposals())
    if not invocation.verb:
        rows = [
            [proposal.id, proposal.state, proposal.title, proposal.why]
            for proposal in known
            if proposal.state != "rejected"
        ]
        return table(
            "/proposals show ID has the diff." if rows else "There are no proposals.",
            ["Id", "State", "Proposal", "Why"],
            rows,
        )
    chosen = next((proposal for proposal in known if proposal.id == invocation.rest.lower()), None)
    if invocation.verb not in _PROPOSALS or not chosen:
        raise invocation.usage_error()
    if invocation.verb == "show":
        return diff_result(
            "\n".join(
                [f"{chosen.title}. {chosen.why}", *(f"{hit.turn} {hit.snippet}" for hit in chosen.evidence)]
            ),
            chosen.diff,
        )
    if invocation.verb == "accept" and invocation.can_ask:
        invocation.confirm(f"{chosen.title}?", chosen.diff)
    request = q.AnswerProposal(
        chosen.id, cast(Literal["accept", "reject", "revert"], invocation.verb), chosen.digest
    )
    return text_result(f"{(await invocation.perform(request)).state.capitalize()}: {chosen.title}.")


async def profile(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.rest, "--create", "--into=")
    match invocation.verb, flags.prose:
        case "" | "list", "":
            found = await invocation.perform(q.ListProfiles())
        case "use", name if name:
            found = await invocation.perform(q.UseProfile(name, flags.has("--create")))
        case "export", name if name:
            path, existing_stamp = invocation.file_to_write(name)
            done = await invocation.perform(q.ExportProfile(str(path), overwrite=existing_stamp is not None))
            return text_result(f"Exported to {done.file}.", done.account)
        case "import", name if name:
            return await _merge(
                invocation,
                q.ImportProfile(str(invocation.file_to_read(name, or_folder=True)), flags.text("--into")),
            )
        case "trust", name:
            return await _merge(invocation, q.ImportProfile(None, name or None))
        case _:
            raise invocation.usage_error()
    rows = [
        [entry.name, "active" if entry.active else "", entry.folder, ", ".join(entry.untrusted)]
        for entry in found
    ]
    return table("Profiles", ["Name", "", "Folder", "Untrusted"], rows)


async def _merge(invocation: Invocation, request: q.ImportProfile) -> CommandResult:
    shown = await invocation.perform(request)
    if not shown.diff and request.file:
        return text_result("It would change nothing.")
    invocation.confirm(f"Make these changes to the profile {shown.profile}?", shown.diff)
    return text_result(
        (await invocation.perform(msgspec.structs.replace(request, digest=shown.digest))).account
    )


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
        "List the changes to your settings that your sessions suggest",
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
