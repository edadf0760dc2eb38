"""`acp`: the subcommand that an editor starts."""

import asyncio
import os
import stat

import click

from ui.cli import common


def _is_stream(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)


@click.command("acp")
def acp() -> None:
    """Let an editor such as Zed drive sessions: the Agent Client Protocol on stdin and stdout."""
    if not (_is_stream(0) and _is_stream(1)):
        raise click.UsageError("Stdin and stdout must be pipes. Have your editor start this command.")
    if os.isatty(0):
        common.say("Waiting for an editor's messages. Ctrl-D ends it.", stderr=True)
    from ui.editor.agent import serve  # The SDK takes a second to import, which --help need not wait for.

    # The first request starts the service, so that a failure to start reaches the editor as an answer.
    asyncio.run(serve(common.client(start=False, kind="editor")))
