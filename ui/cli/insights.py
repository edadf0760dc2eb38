"""The subcommands that search past sessions or suggest changes from them."""

import os
import re
from datetime import datetime
from typing import Literal, cast

import click

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.views import Citation, Origin, Proposal
from ui import words
from ui.cli import common, display
from ui.cli.common import command, report, say

_DAY = click.DateTime(["%Y-%m-%d"])


def _show(hits: list[Citation]) -> None:
    for hit in hits:
        say(" · ".join([hit.turn or "note", *words.citation(hit)]), dim=True)
        say(f"  {hit.snippet}")


@command("recall")
@click.argument("query", nargs=-1, required=True)
@click.option("--project", help="A folder, such as `.`, or a project's name.")
@click.option("--since", type=_DAY)
@click.option("--until", type=_DAY)
@click.option("--state", help="A turn's state, or `undone`.")
@click.option("--limit", type=click.IntRange(1, 200), default=10)
def recall(
    query: tuple[str, ...],
    project: str | None,
    since: datetime | None,
    until: datetime | None,
    state: str | None,
    limit: int,
) -> None:
    """Search all turns and notes. `show TURN` opens a hit."""
    if project and os.path.isdir(project) and project[0] in "./":
        project = os.path.abspath(project)
    first_day = since.date() if since else None
    last_day = until.date() if until else None
    hits = common.client().ask(q.Recall(" ".join(query), project, first_day, last_day, state, limit))
    report(hits, _show if hits else lambda _: say("Nothing was found.", stderr=True))


@command("why")
@click.argument("place", metavar="FILE[:LINE]")
def why(place: str) -> None:
    """Find the turn and the prompt behind a line, or those behind a file."""

    def print_text(found: list[Origin]) -> None:
        for origin in found:
            undone = " · undone" if origin.undone else ""
            say(f"{origin.turn} · {origin.at[:10]} · commit {origin.commit[:10]}{undone}", dim=True)
            say(f"> {origin.prompt}", bold=True)
            say(origin.answer or "")

    numbered = None if os.path.exists(place) else re.fullmatch(r"(.+):([1-9]\d{0,8})", place)
    request = (
        q.Why(os.path.abspath(numbered[1]), int(numbered[2])) if numbered else q.Why(os.path.abspath(place))
    )
    report(common.client().ask(request), print_text)


@command("proposals")
@click.argument(
    "action", type=click.Choice(["show", "accept", "reject", "revert"], case_sensitive=False), required=False
)
@click.argument("name", metavar="[ID]", required=False)
@click.option("--all", "with_rejected", is_flag=True, help="List the rejected ones too.")
def proposals(action: str | None, name: str | None, with_rejected: bool) -> None:
    """List what keeps happening, each with a change that would spare you it."""

    def as_a_table(found: list[Proposal]) -> None:
        if not found:
            say("There are no proposals yet.", stderr=True)
        display.table([[proposal.id, proposal.state, proposal.title] for proposal in found])

    def in_full(one: Proposal) -> None:
        say(f"{one.title} ({one.state})", bold=True)
        say(one.why)
        display.diff(words.reveal(one.diff))
        _show(one.evidence)

    if action and not name:
        raise click.UsageError(f"Say which proposal to {action}.")
    client = common.client()
    known = client.ask(q.ListProposals())
    if not name:
        return report(
            [proposal for proposal in known if with_rejected or proposal.state != "rejected"], as_a_table
        )
    one = next((proposal for proposal in known if proposal.id == name.lower()), None)
    if one is None:
        raise Refusal(
            Code.NOTHING_PENDING, f"There is no proposal {name!r}. `tinyharness proposals` lists them."
        )
    if action == "show":
        return report(one, in_full)
    if action == "accept" and common.can_prompt():
        in_full(one)
        common.confirm_or_abort("Accept it")
    request = q.AnswerProposal(one.id, cast(Literal["accept", "reject", "revert"], action), one.digest)
    return report(client.ask(request), lambda done: say(f"{done.state.capitalize()}: {done.title}."))
