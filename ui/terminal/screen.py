"""The last lines of the terminal, on prompt_toolkit. All above them is the terminal's own scrollback."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import click
from prompt_toolkit import ANSI, Application
from prompt_toolkit.application import in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import Condition
from prompt_toolkit.layout import AnyContainer, ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from protocol import requests as q
from protocol.errors import Code, Refusal
from ui.decisions import ARMING_SECONDS, Decision
from ui.terminal import keys, render, resizing, status
from ui.terminal.editing import GhostText, InputHistory, Pastes, Suggestions, matching
from ui.terminal.follower import Follower

FRAME_SECONDS = 0.125
MENU_ROWS = 8
INPUT_ROWS = 10
RULE_COLUMNS = 40
_STYLE = {
    "quiet": "dim",
    "block": "reverse",
    "completion-menu": "noinherit",
    "completion-menu.completion": "noinherit",
    "completion-menu.completion.current": "noinherit reverse",
    "completion-menu.meta.completion": "noinherit dim",
    "completion-menu.meta.completion.current": "noinherit",
}


class Screen:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._history = InputHistory(follower)
        self._live: list[str] = []
        self._drawn_for: object = None
        self._held_back: list[str] | None = None
        self._decision_id: str | None = None
        self._armed_at = 0.0
        self._drawn: Decision | None = None
        """The question whose choices are on the screen."""
        self._seen: Decision | None = None
        """The question that was on the screen when the present line was begun."""
        self._stopping: str | None = None
        self._in_order = asyncio.Lock()
        self._set_aside = ""
        """The draft, while a picker has the input."""
        self.pager = follower.pager
        self.pastes = Pastes()
        follower.ansi.has_a_pager = True
        self.buffer = Buffer(Suggestions(follower), history=self._history, complete_while_typing=True)
        output = Vt100_Output.from_pty(sys.stdout)
        output.enable_cpr = False  # Or it would stretch to the bottom of the screen.
        self._app: Application[int] = Application(
            Layout(self._layout(), self.buffer),
            Style.from_dict(_STYLE),
            key_bindings=keys.bindings(self),
            erase_when_done=True,
            color_depth=lambda: (
                ColorDepth.DEPTH_4_BIT if follower.ansi.is_coloured else ColorDepth.DEPTH_1_BIT
            ),
            output=output,
        )
        self._app.ttimeoutlen = 0.05
        self._app.timeoutlen = 0.5
        self._app.key_processor.before_key_press += self._note_what_is_seen
        resizing.erase_rewrapped_rows(self._app)

    async def run(self) -> int:
        try:
            return await self._app.run_async(pre_run=lambda: self._spawn(self._follow()))
        except EOFError:  # The terminal has gone.
            return 0

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._app.create_background_task(work)

    async def _follow(self) -> None:
        self._spawn(self._animate())
        self._spawn(self._follower.watch_the_others())
        try:
            await self._follower.follow()
        except Exception as error:
            self._app.exit(exception=error)

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if self._follower.current or self._follower.decision:
                self._app.invalidate()

    # Drawing

    def _layout(self) -> AnyContainer:
        follower = self._follower
        search = SearchToolbar()
        is_secret = Condition(self._asks_for_a_secret)
        processors = [
            GhostText(),
            ConditionalProcessor(PasswordProcessor(), is_secret),
            ConditionalProcessor(
                AfterInput(self._placeholder, "class:quiet"), Condition(lambda: not self.buffer.text)
            ),
        ]
        rule = ConditionalContainer(
            # Short, since a terminal that is made narrower wraps a long one, and leaves it behind.
            _lines(lambda: follower.ansi.text("─" * RULE_COLUMNS, "dim")),
            Condition(lambda: bool(follower.session) and follower.ansi.display.input_style == "bordered"),
        )
        typing = Window(
            BufferControl(self.buffer, processors, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=INPUT_ROWS),
            dont_extend_height=True,
            wrap_lines=True,
            style=lambda: "class:block" if follower.ansi.display.input_style == "block" else "",
            get_line_prefix=lambda line, wrap: (
                "  " if line or wrap or not follower.session else follower.ansi.glyphs("› ")
            ),
        )
        menu = CompletionsMenu(MENU_ROWS)
        return HSplit(
            [_lines(self._above), rule, typing, rule, search, menu, _lines(lambda: status.summary(follower))]
        )

    def _above(self) -> list[str]:
        follower = self._follower
        size = self._app.output.get_size()
        if self._drawn_for != size:
            self._live = follower.transcript.live()
            self._drawn_for = size
        below = status.activity(follower)
        self._drawn = self._armed_decision()
        if self._drawn:
            below += status.choices(follower.ansi, self._drawn)
            if self.buffer.text and self._is_a_draft_before(self._drawn):
                below += follower.ansi.text("To answer, first send your text or clear it (Ctrl-U).", "dim")
        if self.pager.is_open:
            return [*self.pager.draw(size.columns, size.rows - len(below) - 6), *below]
        room = max(size.rows - len(below) - INPUT_ROWS - 4, 3)
        return [*self._live[-room:], *below]

    def _placeholder(self) -> str:
        decision = self._armed_decision()
        if self.is_picking:
            return "Type to search. Enter chooses, Esc closes"
        if decision and decision.typed:
            return "Your answer"
        if decision:
            return "Type a choice and Enter, or write a message"
        return "Enter steers, Alt-Enter queues, Esc stops" if self._follower.current else ""

    def _armed_decision(self) -> Decision | None:
        """The choices appear after a pause, so that a line which is already on its way is no answer."""
        decision = self._follower.decision
        is_armed = decision and decision.id == self._decision_id and time.monotonic() >= self._armed_at
        return decision if is_armed else None

    def _is_a_draft_before(self, decision: Decision) -> bool:
        return self._seen is None or self._seen.id != decision.id

    @property
    def can_dismiss(self) -> bool:
        decision = self._follower.decision
        is_writing = bool(decision and decision.choices and self.buffer.text)
        return self._follower.can_dismiss and not is_writing and not self.buffer.complete_state

    @property
    def is_picking(self) -> bool:
        decision = self._follower.decision
        return bool(decision and decision.id.startswith("pick "))

    def refresh(self) -> None:
        decision = self._follower.decision
        decision_id = decision.id if decision else None
        if decision_id != self._decision_id:
            self._decision_id = decision_id
            self._armed_at = time.monotonic() + (ARMING_SECONDS if decision and decision.choices else 0)
            if not self.buffer.text:  # The menu was for the earlier question.
                self.buffer.complete_state = None
            if self.is_picking:
                self._set_aside = self._set_aside or self.buffer.text
                self.buffer.reset()
            elif self._set_aside:
                self.buffer.insert_text(self._set_aside)
                self._set_aside = ""
            if decision and decision.suggestions:
                self.buffer.start_completion()
        self._app.editing_mode = EditingMode.VI if self._follower.ansi.display.vi_keys else EditingMode.EMACS
        self._drawn_for = None
        self._app.invalidate()

    def print(self, lines: list[str]) -> None:
        """Avoids `run_in_terminal`, which leaves raw mode: an Enter typed just then would not send."""
        if self._held_back is not None:
            return self._held_back.extend(lines)
        self._app.renderer.erase()
        self._app.output.write_raw("".join(f"{line}\n" for line in lines))
        self._app.output.flush()
        return self.refresh()

    def clear(self) -> None:
        self._app.renderer.clear()

    def hand_back(self, prompt: str) -> None:
        """What the user has typed meanwhile stays, after it."""
        self.buffer.cursor_position = 0
        self.buffer.insert_text(f"{prompt}\n" if self.buffer.text else prompt)

    def leave(self, exit_code: int = 0) -> None:
        if not self._app.is_done:
            self._app.exit(result=exit_code)

    # What the keys do

    def in_background(self, act: Callable[[], Awaitable[object]]) -> None:
        async def in_order() -> None:
            async with self._in_order:
                await act()

        self._spawn(in_order())

    def _note_what_is_seen(self, _: object) -> None:
        if not self.buffer.text:
            self._seen = self._drawn

    def send(self, *, queue: bool) -> None:
        text = self.pastes.unfolded(self.buffer.text)
        seen = self._seen
        is_a_pick = self.is_picking
        is_choice = is_a_pick or bool(seen and seen.choice_named(text))

        async def submit() -> None:
            # An earlier line may have brought up the question only now.
            is_secret = self._asks_for_a_secret()
            if not (is_secret or is_choice):
                await self._history.save(text)
            is_taken = await self._follower.submit(text, seen, queue=queue)
            self.refresh()
            if not (is_taken or is_secret or is_a_pick or self.buffer.text):
                self.buffer.document = Document(text if text[0] != "/" else "")

        if text.strip():
            self.buffer.reset(append_to_history=not (self._asks_for_a_secret() or is_choice))
            self._app.vi_state.reset()
            if self.pager.is_open:
                self.pager.toggle()
            self.in_background(submit)

    def _asks_for_a_secret(self) -> bool:
        decision = self._follower.decision
        return bool(decision and decision.secret)

    def dismiss(self) -> None:
        if self._asks_for_a_secret() or self.is_picking:
            self.buffer.reset()
        self._follower.dismiss()
        self.refresh()

    def pick(self, what: str) -> None:
        if not self._asks_for_a_secret():
            self.in_background(lambda: self._follower.pick(what))

    def matches(self) -> list[str]:
        return matching(self._follower.decision, self.buffer.text)

    def page(self) -> None:
        """While an approval waits, the pager opens on what it is about."""
        turn = self._follower.current
        self.pager.toggle(render.to_approve(turn.pending) if turn and turn.pending else None)

    def stop(self) -> None:
        follower = self._follower
        if follower.is_busy:
            self._spawn(follower.perform(q.Cancel(session=follower.id)))

    def interrupt(self) -> None:
        follower = self._follower
        turn = self._follower.current
        if follower.dismiss() or (self.buffer.text and not follower.is_busy):
            self.buffer.reset()
            self.refresh()
        elif not follower.is_busy or (turn and self._stopping == turn.id):
            self.leave(130 if turn else 0)
        else:
            self._stopping = turn.id if turn else None
            self.stop()

    async def edit(self) -> None:
        self._held_back = []
        try:
            async with in_terminal():
                edited = await asyncio.to_thread(
                    click.edit, self.pastes.unfolded(self.buffer.text), extension=".md", require_save=False
                )
                self.buffer.document = Document((edited or "").rstrip("\n"))
        except (click.ClickException, UnicodeError) as error:
            self._follower.print_refusal(Refusal(Code.BAD_REQUEST, f"{error}. Check $VISUAL and $EDITOR."))
        finally:
            lines = self._held_back
            self._held_back = None
            self.print(lines)


def _lines(draw: Callable[[], list[str]]) -> AnyContainer:
    control = FormattedTextControl(lambda: ANSI("\n".join(draw())))
    return ConditionalContainer(Window(control, dont_extend_height=True), Condition(lambda: bool(draw())))
