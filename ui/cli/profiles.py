"""`profile`: named sets of settings."""

import click
from msgspec.structs import replace

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.views import Exported, Profile, ProfileChange
from ui import words
from ui.cli import common, display
from ui.cli.common import command, report, say


def _listing(found: list[Profile]) -> None:
    waiting = {
        profile.name: f"untrusted: {', '.join(profile.untrusted)}" for profile in found if profile.untrusted
    }
    display.table(
        [
            ["*" if profile.active else "", profile.name, profile.folder, waiting.get(profile.name, "")]
            for profile in found
        ]
    )


def _export(client: Client, request: q.ExportProfile) -> Exported:
    try:
        return client.ask(request)
    except Refusal as refusal:
        if refusal.code != Code.CONFLICT or not common.can_prompt():
            raise
    common.confirm_or_abort(f"Overwrite {request.file}")
    return client.ask(replace(request, overwrite=True))


def _merge(client: Client, request: q.ImportProfile) -> ProfileChange:
    shown = client.ask(request)
    if not common.wants_json():
        display.diff(words.reveal(shown.diff) or "It changes nothing.", stderr=True)
    if common.can_prompt() and shown.diff:
        common.confirm_or_abort(f"Make these changes to the profile {shown.profile}")
    return client.ask(replace(request, digest=shown.digest))


@command("profile")
@click.argument(
    "action",
    type=click.Choice(["list", "use", "export", "import", "trust"], case_sensitive=False),
    default="list",
)
@click.argument("subject", metavar="[NAME|FILE]", required=False)
@click.option("--into", "--name", "name", help="For import or export: another profile than the active one.")
@click.option("--create", is_flag=True, help="For use: make it, as a copy of the active one.")
@click.option("--dry-run", is_flag=True, help="For import or trust: only show what would change.")
@click.option("--force", is_flag=True, help="For export: replace any file, without asking.")
def profile(
    action: str, subject: str | None, name: str | None, create: bool, dry_run: bool, force: bool
) -> None:
    """List the profiles, use NAME, export or import FILE, or trust what an import left off."""
    if subject is None and action not in ("list", "trust"):
        raise click.UsageError(f"Say what to {action}.")
    client = common.client()
    file = common.absolute(subject or "")
    if action in ("list", "use"):
        return report(
            client.ask(q.UseProfile(subject or "", create) if action == "use" else q.ListProfiles()), _listing
        )
    if action == "export":
        return report(
            _export(client, q.ExportProfile(file, name, force)),
            lambda done: say(f"Exported to {done.file}. {done.account}".strip()),
        )
    request = q.ImportProfile(file, name) if action == "import" else q.ImportProfile(None, subject or name)
    if dry_run:
        return report(
            client.ask(request), lambda shown: display.diff(words.reveal(shown.diff + shown.account))
        )
    return report(_merge(client, request), lambda done: say(done.account))
