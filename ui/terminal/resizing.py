"""Erases the last lines exactly when the terminal is made narrower."""

import os

from prompt_toolkit import Application


def erase_rewrapped_rows(app: Application[int]) -> None:
    """Most terminals wrap their lines anew, and prompt_toolkit would leave the extra rows behind."""
    renderer = app.renderer
    usual_erase = renderer.erase
    usual_size = app.output.get_size

    def erase(leave_alternate_screen: bool = True) -> None:
        app.output.cursor_up(_extra_rows(app))
        usual_erase(leave_alternate_screen)

    def before_render(_: object) -> None:
        # The size must not change between this check and the frame.
        size = usual_size()
        app.output.get_size = lambda: size  # type: ignore[method-assign]
        if _extra_rows(app):  # A frame can come before the signal that tells of the new size.
            renderer.erase(leave_alternate_screen=False)

    def after_render(_: object) -> None:
        app.output.get_size = usual_size  # type: ignore[method-assign]

    if "XTERM_VERSION" not in os.environ and os.environ.get("TERM") != "linux":  # These cut lines instead.
        renderer.erase = erase  # type: ignore[method-assign]
        app.before_render += before_render
        app.after_render += after_render


def _extra_rows(app: Application[int]) -> int:
    screen = app.renderer.last_rendered_screen
    if screen is None or app.renderer._last_size == app.output.get_size():
        return 0
    columns = app.output.get_size().columns
    cursor = app.renderer._cursor_pos
    rows = (screen.data_buffer[row].items() for row in range(cursor.y))
    last_used = (max((x for x, cell in cells if cell.char != " "), default=0) for cells in rows)
    return sum(x // columns for x in (*last_used, cursor.x))
