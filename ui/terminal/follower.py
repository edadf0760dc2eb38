"""Follows one session for the terminal: it prints updates, and sends the user's input as requests."""

import asyncio
import contextlib
import uuid
from pathlib import Path
from typing import Any, NoReturn, Protocol

from msgspec.structs import replace

from protocol import __version__
from protocol import requests as q
from protocol.client import ConnectionLost
from protocol.errors import Code, Refusal
from protocol.preferences import Display
from protocol.records import Conflict
from protocol.views import CommandResult, ContextView, SessionView, SettingsView, TurnView, Update
from ui import decisions, process_words, words
from ui.decisions import Choice, Decision
from ui.link import Supervisor
from ui.terminal import pickers, render
from ui.terminal.ansi import GAP, Ansi
from ui.terminal.pager import Pager
from ui.terminal.transcript import Transcript

LAST_TURNS = 5
RECONNECT_SECONDS = 0.3
OTHERS_SECONDS = 3
_EXIT_WORDS = ("exit", "quit", ".exit")


class Surface(Protocol):
    def print(self, lines: list[str]) -> None: ...
    def refresh(self) -> None: ...
    def clear(self) -> None: ...
    def hand_back(self, prompt: str) -> None: ...
    def leave(self, exit_code: int = 0) -> None: ...


class Follower:
    surface: Surface

    def __init__(self, link: Supervisor, session: str) -> None:
        self.link = link
        self.id = session
        self.ansi = Ansi(Display())
        self.pager = Pager(self.ansi)
        self.transcript = Transcript(self.ansi, self.pager)
        self.session: SessionView | None = None
        self.settings: SettingsView | None = None
        self.context: ContextView | None = None
        self.is_offline = False
        self.others_waiting = 0
        self._asked: list[Decision] = []
        """Questions that the user brought up, such as a slash command's. They are asked before any other."""
        self._offers: list[Decision] = []
        """The offers made on attaching: trust and an install. They are asked after any other question."""
        self._last_printed: tuple[str, str] | None = None
        self._conflict: Conflict | None = None
        """The conflict that was last printed."""
        self._was_blank = True
        self._session_changed = asyncio.Event()

    @property
    def current(self) -> TurnView | None:
        return decisions.current_turn(self.transcript.turns.values())

    @property
    def is_busy(self) -> bool:
        return self.current is not None or bool(self.session and self.session.running_workflow)

    @property
    def decision(self) -> Decision | None:
        if self.session is None or self.is_offline:
            return None
        return next(filter(None, (*self._asked, self._awaited, *self._offers)), None)

    @property
    def _awaited(self) -> Decision | None:
        if self.session is None:
            return None
        if (
            self.session.controlling_terminal not in ("", self.link.client.terminal)
            and self.link.client.terminal
        ):
            return decisions.take_control(self.id, "Another terminal")
        return decisions.awaited(self.session, self.transcript.turns.values(), "terminal")

    async def is_idle(self) -> bool:
        """Whether nothing is running, and all that has happened has been printed."""
        with contextlib.suppress(Refusal):
            now = await self.link.ask(q.Show(self.id, turns=False))
            # A background process may never stop printing.
            is_printed = self.session and replace(now, processes=self.session.processes) == self.session
            return bool(is_printed) and (now.waits_for_person or now.state != "active")
        return False

    def print(self, lines: list[str]) -> None:
        kept = []
        for line in lines:
            if not (line == GAP and self._was_blank):
                kept.append(line.replace(GAP, ""))
                self._was_blank = not kept[-1]
        if kept:
            self.surface.print(kept)

    def print_refusal(self, refusal: Refusal) -> None:
        self.print(self.ansi.text(refusal.message, "red"))

    # What comes in

    async def follow(self) -> NoReturn:
        while True:
            self._session_changed.clear()
            tasks = [
                asyncio.create_task(coroutine)
                for coroutine in (self._follow_one(), self._session_changed.wait())
            ]
            try:
                finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                await finished.pop()
            finally:
                for task in tasks:
                    task.cancel()

    async def _follow_one(self) -> NoReturn:
        was_stopped = False
        while True:
            try:
                count = len(self.transcript.turns)
                if self.session is None or self.is_offline:
                    count += LAST_TURNS
                async with contextlib.aclosing(self.link.stream(q.Follow(self.id, count))) as updates:
                    async for update in updates:
                        was_stopped = False
                        await self._take(update)
            except Refusal as refusal:
                if refusal.code not in (Code.SERVICE_STOPPED, Code.SERVICE_UNAVAILABLE):
                    raise
                was_stopped |= refusal.code == Code.SERVICE_STOPPED
            self.is_offline = True
            self.surface.refresh()
            await asyncio.sleep(RECONNECT_SECONDS)
            if not was_stopped:  # Restart after a crash, but not after a deliberate stop.
                with contextlib.suppress(Refusal):
                    await asyncio.to_thread(self.link.client.start_service)

    async def _take(self, update: Update) -> None:
        before = self.session
        session = update.session
        awaited = self._awaited
        if before is None:
            self.id = session.id
            await self._read_settings()
            self._greet(update)
        elif self.is_offline and self.transcript.turns:
            update = _without_older_turns(update, next(iter(self.transcript.turns)))
        ended = [turn for turn in update.turns if self.transcript.has_just_ended(turn)]
        diffs = {}
        if ended and ended[-1].change_count and not ended[-1].undone:
            turn = ended[-1]
            with contextlib.suppress(Refusal):
                diffs[turn.id] = (await self.link.ask(q.GetDiff(self.id, turn.id))).diff
        self.print(self.transcript.take(update, diffs))
        if session.notes != (before.notes if before else []):
            self._print_once("\n".join(session.notes), "update")
        is_stuck = session.stalled or session.state in ("read_only", "abandoned")
        if is_stuck and session.reason != (before and before.reason):
            self.print(self.ansi.text(session.reason or "", "yellow"))
        self._print_conflict(session)
        shown = session.processes if before else process_words.of_interest(session.processes)
        for line in process_words.news(before.processes if before else [], shown):
            self.print(self.ansi.text(line, "cyan", exact=True))
        if before is None:
            await self._offer()
            self._warming = asyncio.create_task(self._warm_up())
        self.session = session
        self.is_offline = False
        self._drop_stale_follow_ups(awaited)
        self.surface.refresh()
        if before is None or ended or before.usage != session.usage:
            await self._read_context(and_settings=before is not None)

    def _print_conflict(self, session: SessionView) -> None:
        conflict = decisions.open_conflict(session)
        if conflict and conflict != self._conflict:
            self._conflict = conflict
            self.print(render.conflict(self.ansi, session, conflict))
        elif self._conflict and not session.conflict and session.state != "active":
            self._conflict = None
            self.print(self.ansi.text(words.CONFLICT_OVER))

    def _drop_stale_follow_ups(self, before: Decision | None) -> None:
        """A "y" to "Abort?" must not reach a conflict that has changed since it was asked."""
        if before and before != self._awaited:
            self._asked = [
                asked for asked in self._asked if not (asked.choices and asked in before.follow_ups)
            ]

    def _print_once(self, text: str, source: str) -> None:
        """Prints text once. An undo's or a merge's notes arrive twice: as a result, and in an update."""
        is_echo = (
            self._last_printed is not None
            and self._last_printed[0] == text
            and self._last_printed[1] != source
        )
        self._last_printed = None if is_echo else (text, source)
        if not is_echo:
            self.print(self.ansi.text(text, exact=True))

    def _greet(self, update: Update) -> None:
        session = update.session
        ansi = self.ansi
        if ansi.display.show_banner:
            self.print(
                ansi.text(f"TinyHarness {__version__} · {Path(session.project).name} · {session.id}", "bold")
            )
            self.print(ansi.text("/ for commands, @ for files, ! for the shell. Ctrl-D detaches.", "dim"))
            if ansi.has_a_pager:
                self.print(ansi.text("Ctrl-P sessions, Ctrl-T turns, Alt-M models, Ctrl-O output.", "dim"))
        for warning in self.settings.warnings if self.settings else ():
            self.print(ansi.text(warning, "yellow"))
        if update.earlier_turns:
            earlier = words.count(update.earlier_turns, "earlier turn")
            self.print(ansi.text(f"{earlier}: `tinyharness show {session.id}`", "dim"))

    async def _offer(self) -> None:
        with contextlib.suppress(Refusal):
            status = await self.link.ask(q.GetStatus())
            known = await self.link.ask(q.GetPreparation(self.id))
            if status.sandbox and status.sandbox.level != "full":
                self.print(self.ansi.text(status.sandbox.summary, "yellow"))
            untrusted = self.settings and self.settings.untrusted
            if untrusted:
                self.print(
                    [GAP, *self.ansi.text("This project has settings of its own, which wait for your trust:")]
                )
                self.print(self.ansi.text(words.reveal("\n".join(untrusted.settings)), "yellow", exact=True))
                self._offers.append(decisions.trust(untrusted))
            if known.offered:
                self.print([GAP, *self.ansi.text(words.PREPARATION, "dim")])
                self._offers.append(decisions.preparation(self.id, known))

    async def _warm_up(self) -> None:
        with contextlib.suppress(Refusal):
            await self.link.ask(q.WarmUp(self.id))

    async def _read_settings(self) -> None:
        try:
            self.settings = await self.link.ask(q.GetSettings(self.id))
            self.ansi.display = self.settings.display
        except Refusal as refusal:
            self.print_refusal(refusal)

    async def _read_context(self, *, and_settings: bool = False) -> None:
        with contextlib.suppress(Refusal):
            self.context = await self.link.ask(q.GetContext(self.id))
            if and_settings:  # A turn changes their reminders.
                self.settings = await self.link.ask(q.GetSettings(self.id))
            self.surface.refresh()

    async def watch_the_others(self) -> NoReturn:
        while True:
            with contextlib.suppress(Refusal):
                count = len(pickers.waiting(await self.link.ask(q.ListSessions()), self.id))
                if count != self.others_waiting:
                    self.others_waiting = count
                    self.surface.refresh()
            await asyncio.sleep(OTHERS_SECONDS)

    # What goes out

    async def pick(self, what: str) -> None:
        try:
            if what == "session":
                picker = pickers.of_sessions(self.id, await self.link.ask(q.ListSessions()))
            elif what == "turn":
                picker = pickers.of_turns(self.id, (await self.link.ask(q.Show(self.id))).turns or [])
            else:
                settings = await self.link.ask(q.GetSettings(self.id))
                models = await self.link.ask(q.ListModels(settings.backend, settings.base_url))
                picker = pickers.of_models(self.id, models, settings.model)
        except Refusal as refusal:
            return self.print_refusal(refusal)
        self._asked = [picker, *(asked for asked in self._asked if not asked.suggestions)]
        return self.surface.refresh()

    async def submit(self, text: str, seen: Decision | None, *, queue: bool = False) -> bool:
        """Sends a typed line. Returns False if it was refused, and should go back into the input.

        `seen` is the question that was on screen when the line was begun. The line answers no other.
        """
        decision = self.decision
        line = text.strip()
        is_seen = decision is not None and seen is not None and decision.id == seen.id
        choice = decision.choice_named(line) if decision else None
        if is_seen and choice:
            await self._choose(choice)
            return True
        if any(question and question.choice_named(line) for question in (decision, seen)):
            self.print(
                self.ansi.text(f'"{line}" was typed too early or too late. It answers nothing.', "yellow")
            )
            return True
        is_command = words.is_slash_or_shell_command(text.lstrip("\n")) and (
            self.settings is None or self.settings.slash_commands
        )
        # The user expects their own slash command's question, and what they type ahead may be a key.
        if decision and decision.typed and (decision in self._asked or (is_seen and not is_command)):
            self.dismiss()
            return await self.perform(decision.typed(line))
        self._withdraw(self._asked)
        if is_command or line.lower() in _EXIT_WORDS:
            if not line.startswith("!") and is_command:
                self.print(self.transcript.echo(words.without_a_key(line)))
            return await self.perform(q.RunCommand(line if is_command else "/exit", {}, session=self.id))
        self._withdraw(self._offers)
        if self.session and self.session.carries:
            self.print(self.ansi.text(words.carried_changes_note(self.session), "dim"))
        return await self.perform(q.Send(text, uuid.uuid4().hex, steer=not queue, session=self.id))

    def _withdraw(self, questions: list[Decision]) -> None:
        """Drops questions that the user has moved on from, so that a later "y" cannot answer them."""
        unanswered = list(questions)
        questions.clear()
        for decision in unanswered:
            self.print(self.ansi.text(f"Left unanswered: {decision.question}", "dim"))

    async def _choose(self, choice: Choice) -> None:
        self.dismiss()
        if isinstance(choice.then, Decision):
            self._asked.insert(0, choice.then)
        elif choice.then:
            await self.perform(choice.then)
        self.surface.refresh()

    @property
    def can_dismiss(self) -> bool:
        """Whether the question that is shown is this client's own, and holds up no turn."""
        own = self._asked or self._offers
        return bool(own) and self.decision is own[0]

    def dismiss(self) -> bool:
        if not self.can_dismiss:
            return False
        (self._asked or self._offers).pop(0)
        return True

    async def perform(self, request: q.Request[Any]) -> bool:
        try:
            answer = await self._ask(request)
        except Refusal as refusal:
            self.print_refusal(refusal)
            return False
        if isinstance(request, q.RunCommand):
            self._show(request, answer)
        if isinstance(request, q.RunCommand | q.Trust) or getattr(request, "scope", None) == "unasked":
            await self._read_settings()
            await self._read_context()
        return True

    async def _ask(self, request: q.Request[Any]) -> Any:
        if self.is_offline:
            await asyncio.to_thread(self.link.client.start_service)
        try:
            return await self.link.ask(request)
        except ConnectionLost:
            if not isinstance(request, q.Send):  # Only that has a key, and is safe to ask twice.
                raise
        await asyncio.to_thread(self.link.client.start_service)
        return await self.link.ask(request)

    def _show(self, request: q.RunCommand, done: CommandResult) -> None:
        if done.table or done.diff or done.markdown:
            self.print(render.result(self.ansi, done))
        elif done.text:
            self._print_once(done.text, "command")
        if done.draft:
            self.surface.hand_back(done.draft)
        if done.query:
            self._asked.insert(0, decisions.query(request, done.query))
        if done.session and done.session != self.id:
            self.id = done.session
            self.session = None
            self.transcript = Transcript(self.ansi, self.pager)
            self._asked = []
            self._offers = []
            self._conflict = None
            self.print([GAP])
            self._session_changed.set()
        if done.gesture == "exit":
            self.surface.leave()
        elif done.gesture == "clear":
            self.surface.clear()
        else:
            self.surface.refresh()


def _without_older_turns(update: Update, first: str) -> Update:
    def is_recent(turn: str) -> bool:
        return int(turn.rpartition("-")[2]) >= int(first.rpartition("-")[2])

    turns = [turn for turn in update.turns if is_recent(turn.id)]
    steps = [step for step in update.steps if is_recent(step.turn)]
    return Update(session=update.session, turns=turns, steps=steps)
