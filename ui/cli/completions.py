"""`completions`: a script for the user's shell."""

import click
from click.shell_completion import get_completion_class

from ui.cli.common import command, report


@command("completions")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completions(shell: str) -> None:
    """Print the completion script for a shell."""
    kind = get_completion_class(shell)
    root = click.get_current_context().find_root().command
    assert kind
    script = kind(root, {}, "tinyharness", "_TINYHARNESS_COMPLETE").source()
    report({"script": script}, lambda _: click.echo(script))
