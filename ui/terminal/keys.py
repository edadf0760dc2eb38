"""What each key does, beyond prompt_toolkit's own Emacs or vi keys."""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import (
    Condition,
    has_completions,
    is_searching,
    vi_insert_mode,
    vi_navigation_mode,
)
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from ui.terminal.editing import Pastes, is_unfinished, offered
from ui.terminal.pager import Pager

# Shift-Enter, in the terminals that tell it from Enter.
ANSI_SEQUENCES.update(dict.fromkeys(("\x1b[27;2;13~", "\x1b[13;2u"), Keys.ControlJ))
_PICKERS = {("c-p",): "session", ("c-t",): "turn", ("escape", "m"): "model"}
_PAGING: dict[str, Callable[[Pager], None]] = {
    "up": lambda pager: pager.scroll(rows=-1),
    "down": lambda pager: pager.scroll(rows=1),
    "pageup": lambda pager: pager.scroll(pages=-1),
    "pagedown": lambda pager: pager.scroll(pages=1),
    "left": lambda pager: pager.turn_to(-1),
    "right": lambda pager: pager.turn_to(1),
}


class Controls(Protocol):
    """What the keys need of the screen."""

    buffer: Buffer
    pager: Pager
    pastes: Pastes

    @property
    def is_picking(self) -> bool: ...
    def pick(self, what: str) -> None: ...
    def matches(self) -> list[str]: ...
    def page(self) -> None: ...
    def stop(self) -> None: ...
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
        if screen.is_picking:
            found = screen.matches()
            if found:  # Otherwise the picker stays open.
                buffer.text = buffer.text if buffer.text in found else found[0]
                screen.send(queue=False)
        elif is_unfinished(buffer) or (buffer.complete_state and buffer.complete_state.current_completion):
            complete(" ")
        else:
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

    # Alt and a key arrive together. An Esc with nothing behind it acts at once, so it takes no later key.
    is_alone = Condition(lambda: not get_app().key_processor.input_queue)
    closes_something = has_completions | Condition(lambda: screen.can_dismiss or screen.pager.is_open)

    @keys.add("escape", filter=editing & (closes_something | ~vi_insert_mode), eager=is_alone)
    def _escape(_: KeyPressEvent) -> None:
        if screen.pager.is_open:
            screen.pager.toggle()
        elif screen.is_picking or screen.can_dismiss:
            screen.dismiss()
        elif buffer.complete_state:
            buffer.cancel_completion()
        else:
            screen.stop()

    @keys.add(Keys.BracketedPaste, filter=editing)
    def _paste(event: KeyPressEvent) -> None:
        buffer.insert_text(screen.pastes.folded(event.data))

    for pressed, what in _PICKERS.items():
        keys.add(*pressed, filter=editing)(lambda _, what=what: screen.pick(what))

    @keys.add("backspace", filter=Condition(lambda: screen.is_picking))
    def _widen_the_search(_: KeyPressEvent) -> None:
        buffer.delete_before_cursor()
        buffer.start_completion()

    @keys.add("c-o", filter=editing)
    def _page(_: KeyPressEvent) -> None:
        screen.page()

    is_paging = Condition(lambda: screen.pager.is_open)
    for key, move in _PAGING.items():
        keys.add(key, filter=is_paging)(lambda _, move=move: move(screen.pager))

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
