"""The operating system's own folder picker. A page cannot learn a folder's path from the browser's."""

import asyncio
import contextlib
import os
import shutil
import sys

import msgspec
from aiohttp import web

from protocol.errors import Code, Refusal
from ui.web.api import body_of, json_response

_TITLE = "Choose a repository"
_APPLESCRIPT = f"""on run arguments
activate
POSIX path of (choose folder with prompt "{_TITLE}" default location (item 1 of arguments as POSIX file))
end run"""
# Each is followed by the folder to begin in.
_PICKERS = (
    ("zenity", "--file-selection", "--directory", f"--title={_TITLE}", "--filename"),
    ("kdialog", "--title", _TITLE, "--getexistingdirectory"),
)


class _Pick(msgspec.Struct):
    start: str


def picker() -> tuple[str, ...] | None:
    if sys.platform == "darwin":
        return "osascript", "-e", _APPLESCRIPT
    has_desktop = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return next((command for command in _PICKERS if has_desktop and shutil.which(command[0])), None)


async def pick_folder(request: web.Request) -> web.Response:
    """Shows the picker and answers with the chosen path, or with null if the user cancels."""
    start = os.path.expanduser((await body_of(request, _Pick)).start.replace("\0", ""))
    command = picker()
    if command is None:
        raise Refusal(Code.BAD_REQUEST, "The service has no desktop to show a picker on. Type the path.")
    start = start if os.path.isabs(start) and os.path.isdir(start) else os.path.expanduser("~")
    pipe = asyncio.subprocess.PIPE
    nothing = asyncio.subprocess.DEVNULL
    dialog = await asyncio.create_subprocess_exec(
        *command, os.path.join(start, ""), stdin=nothing, stdout=pipe, stderr=nothing
    )
    try:
        chosen, _ = await dialog.communicate()
    finally:
        with contextlib.suppress(ProcessLookupError):  # It is still open if the page has gone.
            dialog.kill()
    return json_response(chosen.decode(errors="replace").removesuffix("\n") or None)
