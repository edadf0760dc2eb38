"""What each key does, beyond prompt_toolkit's own Emacs or vi keys."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_completions, is_searching, vi_navigation_mode
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from ui.terminal.editing import offered

# Shift-Enter, in the terminals that tell it from Enter.
ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[27;2;13~", "\x1b[13;2u"), Keys.ControlJ))


class Controls(Protocol):
    """What the keys need of the screen."""

    buffer: Buffer

    @property
    def can_dismiss(self) -> bool: ...
    def send(self, *, queue: bool) -> None: ...
    def dismiss(self) -> None: ...
    def interrupt(self) -> None: ...
    def leave(self) -> None: ...
    def in_background(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None: ...
    async def edit(self) -> None: ...


def bindings(screen: Controls) -> KeyBindings:
    keys = KeyBindings()
    buffer = screen.buffer
    editing = ~is_searching
    is_empty = Condition(lambda: not buffer.text)

    def complete(then: str) -> None:
        if completion := offered(buffer):
            buffer.apply_completion(completion)
            buffer.insert_text(then, fire_event=bool(then))

    @keys.add("enter", filter=editing)
    def _send(_: KeyPressEvent) -> None:
        screen.send(queue=False)

    @keys.add("escape", "enter", filter=editing)
    def _queue(_: KeyPressEvent) -> None:
        screen.send(queue=True)

    @keys.add("c-j", filter=editing)
    def _new_line(_: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("tab", filter=editing)
    def _accept_and_go_on(_: KeyPressEvent) -> None:
        if buffer.complete_state:
            complete(" ")
        else:
            buffer.start_completion()

    @keys.add("right", filter=has_completions)
    def _accept(_: KeyPressEvent) -> None:
        complete("")

    @keys.add("escape", filter=has_completions, eager=True)
    def _close_the_menu(_: KeyPressEvent) -> None:
        buffer.cancel_completion()

    @keys.add("escape", filter=Condition(lambda: screen.can_dismiss), eager=True)
    def _dismiss_the_question(_: KeyPressEvent) -> None:
        screen.dismiss()

    @keys.add("c-c", filter=editing)
    def _interrupt(_: KeyPressEvent) -> None:
        screen.interrupt()

    @keys.add("c-d", filter=editing & is_empty)
    def _detach(_: KeyPressEvent) -> None:
        screen.leave()

    @keys.add("c-g", filter=editing)
    @keys.add("c-x", "c-e", filter=editing)
    @keys.add("v", filter=vi_navigation_mode)
    def _edit(_: KeyPressEvent) -> None:
        screen.in_background(screen.edit)

    @keys.add("c-z")
    def _suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    return keys
