"""The subcommands that someone who comes from OpenCode or SmallHarness needs."""

import os

import click

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.views import Inherited, SessionView
from ui import words
from ui.cli import common, display
from ui.cli.common import command, report, say


@command("import")
@click.argument("path", default="")
def import_conversations(path: str) -> None:
    """Bring in an `opencode export`, a SmallHarness transcript, or a folder of them.

    They become sessions of the current repository. Without a path, all that they have of it is found.
    """

    def print_text(sessions: list[SessionView]) -> None:
        display.table(list(map(display.session_row, sessions)), display.SESSION_HEADINGS)

    done = common.client().ask(q.Import(os.getcwd(), path and common.absolute(path)))
    for problem in (*(note for session in done.sessions for note in session.notes), *done.problems):
        say(problem, stderr=True, fg="yellow")
    report(done.sessions, print_text, common.FAILED if done.problems else 0)


@command("models")
@click.argument("provider", default="")
def models(provider: str) -> None:
    """List the models of all your servers, or of one, as provider/model."""
    found = common.client().ask(q.ListAllModels(os.getcwd()))
    for problem in found.problems:
        say(problem, stderr=True, fg="yellow")
    chosen = [
        model for model in found.models if not provider or model.lower().startswith(f"{provider.lower()}/")
    ]
    if not chosen:
        raise Refusal(Code.PROVIDER_FAILED, "No model was found. Run `tinyharness setup`.")
    report(chosen, lambda names: say("\n".join(names)))


@command("inherit")
@click.option("--accept", multiple=True, metavar="NAME|all", help="Switch it on.")
@click.option("--decline", multiple=True, metavar="NAME|all", help="Leave it off, and stop the reminder.")
def inherit(accept: tuple[str, ...], decline: tuple[str, ...]) -> None:
    """Show what was found of OpenCode and SmallHarness, and switch parts of it on."""

    def print_text(found: list[Inherited]) -> None:
        if not found:
            say("Nothing of OpenCode or SmallHarness was found.", stderr=True)
        for source in dict.fromkeys(item.source for item in found):
            say(source, bold=True)
            display.table(
                [[f"  {item.name}", item.standing, item.detail] for item in found if item.source == source]
            )

    client = common.client()
    listing = q.ListInherited(os.getcwd())
    on_offer = [item for item in client.ask(listing) if item.digest]
    if unknown := {*accept, *decline} - {"all", *(item.name for item in on_offer)}:
        raise Refusal(Code.BAD_REQUEST, f"Nothing called {min(unknown)!r} can be accepted or declined.")
    for item in on_offer:
        if item.name in decline or ("all" in decline and item.name not in accept):
            client.ask(q.AnswerInherited(item.digest, False, os.getcwd()))
        elif {"all", item.name} & set(accept):
            client.ask(q.AnswerInherited(item.digest, True, os.getcwd()))
    if common.can_prompt() and not (accept or decline):
        ask_about_offers(client)
    report(client.ask(listing), print_text)


def ask_about_offers(client: Client) -> None:
    for item in client.ask(q.ListInherited(os.getcwd())):
        if item.state == "offered":
            say(f"{item.source} has {item.name}: {words.reveal(item.detail)}", stderr=True)
            client.ask(q.AnswerInherited(item.digest, common.confirm("Use it here too"), os.getcwd()))
