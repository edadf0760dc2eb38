"""One session that an editor has open. A prompt stays open until the work that it began is over."""

import asyncio
import contextlib
import uuid
from collections.abc import Coroutine, Sequence
from typing import Any

from acp import schema as s

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.preferences import McpServer
from protocol.states import TurnState
from protocol.views import CommandResult, TurnView
from ui import decisions, words
from ui.decisions import Decision
from ui.editor import greeting, markup, permissions, prompts, service
from ui.editor.decisions import DecisionPrompter
from ui.editor.follower import Follower
from ui.editor.menus import Menus
from ui.editor.transcript import message

_NO_KEYS = (
    "That needs a key, and an editor keeps what is typed in its chat. "
    "Run `tinyharness setup` in a terminal, or use this command in the browser."
)
_LIMITS: dict[str | None, s.StopReason] = {"steps": "max_turn_requests", "length": "max_tokens"}


class Conversation:
    def __init__(self, follower: Follower, servers: dict[str, McpServer]) -> None:
        self.follower = follower
        self._servers = servers
        self.menus = Menus(follower)
        self._link = follower.link
        self._id = follower.session.id
        self._open_prompts: list[asyncio.Event] = []
        """One event for each open prompt, which is set when that prompt is cancelled."""
        self._prompter = DecisionPrompter(follower, self._open_prompts)
        self._query: Decision | None = None
        """A slash command's question, which the next message answers."""
        self._has_offered = False
        self._greeted = asyncio.Event()
        self._requesting = asyncio.Lock()
        """Orders requests, so that a stop comes after the prompt that it stops and before the next."""
        self._tasks: list[asyncio.Task[None]] = []

    def begin(self, notices: list[str]) -> None:
        """Greets in the background: an editor drops a session's updates until its request is answered."""
        self._spawn(self._begin(asyncio.current_task(), notices))

    async def lend_servers(self) -> None:
        await service.ask(self._link, q.LendServers(self._id, self._servers))

    def close(self) -> None:
        """Detaches this editor. The session goes on."""
        self.follower.close()
        for task in self._tasks:
            task.cancel()
        self._greeted.set()
        self._cancel_prompts()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def until_the_editor_leaves() -> None:
            with contextlib.suppress(ConnectionError):
                await work

        self._tasks.append(asyncio.create_task(until_the_editor_leaves()))

    async def _begin(self, answering: asyncio.Task[Any] | None, notices: list[str]) -> None:
        follower = self.follower
        if answering:
            await asyncio.wait([answering])
        try:
            warnings = greeting.warnings(await self._link.ask(q.GetStatus()), self.menus.settings)
            for text in (greeting.worktree_notice(follower.session), *notices, self.menus.problem, *warnings):
                await follower.say(text)
            await self.menus.list_commands()
            await follower.catch_up()
        except Refusal as refusal:
            await follower.say(refusal.message)
        self._spawn(self._prompter.run())
        self._spawn(self.menus.keep_models_listed())
        self._greeted.set()

    async def prompt(self, blocks: Sequence[prompts.Block]) -> s.StopReason:
        follower = self.follower
        prompt = prompts.read(blocks, self.follower.session)
        cancelled = asyncio.Event()
        self._open_prompts.append(cancelled)
        try:
            await self._greeted.wait()
            follower.echoes = False
            earlier = len(follower.transcript.endings)
            postponed = self._prompter.postponed
            try:
                if self._servers:  # A service that was restarted has forgotten them.
                    await self.lend_servers()
                await self._offer(cancelled)
                await self._submit(prompt, cancelled)
                await follower.changes.unless(cancelled.is_set, self._wait_until_over(postponed))
            except Refusal:
                if not cancelled.is_set():
                    raise
            if cancelled.is_set():
                async with self._requesting:
                    return "cancelled"
            return _stop_reason(follower.transcript.endings[earlier:])
        finally:
            self._open_prompts.remove(cancelled)
            follower.echoes = not self._open_prompts

    async def cancel(self) -> None:
        self._cancel_prompts()
        async with self._requesting:
            try:
                turn = await service.ask(self._link, q.Cancel(session=self._id))
                await self._link.ask(q.Wait(self._id, turn.id))
                await self.follower.catch_up()
            except Refusal as refusal:
                if refusal.code != Code.NOTHING_PENDING:
                    await self.follower.say(refusal.message)

    def _cancel_prompts(self) -> None:
        self._query = None
        for cancelled in self._open_prompts:
            cancelled.set()
        self.follower.changes.announce()

    async def _wait_until_over(self, postponed: str | None) -> None:
        follower = self.follower
        await follower.catch_up()
        self._prompter.ask_again(postponed)
        await follower.changes.until(self._is_over)
        if follower.failure:
            raise follower.failure
        is_explained = self._prompter.text_question or follower.session.stalled
        if (other := follower.session.controller) not in (None, "editor"):
            await follower.say(f"The {other} has taken control. The turn is not over, and goes on there.")
        elif follower.session.controller == "editor" and not is_explained:
            await follower.say("The turn still waits for you. Your next message brings the question back.")
        await self.menus.refresh()

    def _is_over(self) -> bool:
        session = self.follower.session
        if self.follower.failure or session.stalled or session.controller not in (None, "editor"):
            return True
        return self._prompter.is_idle and (session.controller is None or session.waits_for_person)

    async def _offer(self, cancelled: asyncio.Event) -> None:
        """Offers trust and an install before the first prompt, so that it runs with what the user accepts."""
        if self._has_offered:
            return
        await service.start(self._link)
        await self.menus.refresh()
        untrusted = self.menus.settings and self.menus.settings.untrusted
        if untrusted:
            listed = "".join(f"\n  {words.reveal(setting)}" for setting in untrusted.settings)
            await self._decide(decisions.trust(untrusted), cancelled, f"This project asks for:{listed}")
        with contextlib.suppress(Refusal):
            known = await self._link.ask(q.GetPreparation(self._id))
            if known.offered:
                await self._decide(decisions.preparation(self._id, known), cancelled, words.PREPARATION)
        self._has_offered = not cancelled.is_set()

    async def _submit(self, prompt: prompts.Prompt, cancelled: asyncio.Event) -> None:
        is_command = self.menus.has_commands and words.is_slash_or_shell_command(prompt.typed)
        asked = self._query or (None if is_command else self._prompter.text_question)
        if prompt.images and (asked or is_command):
            raise Refusal(Code.BAD_REQUEST, "Only a prompt can have an image, not a command or an answer.")
        request: q.Request[Any]
        if asked and asked.typed and not (is_command and asked.suggestions):
            request = asked.typed(prompt.text)
        elif is_command:
            request = q.RunCommand(prompt.typed, {}, session=self._id)
        else:
            images = tuple(prompt.images)
            request = q.Send(prompt.text, uuid.uuid4().hex, not images, images, session=self._id)
            await self.follower.say(words.carried_changes_note(self.follower.session))
        self._query = None
        await self._perform(request, cancelled)

    async def _decide(self, decision: Decision, cancelled: asyncio.Event, detail: str = "") -> bool:
        """Asks the user and sends the chosen request. Returns whether there was one."""
        if cancelled.is_set():
            return False
        asking = permissions.ask(self.follower, decision, detail)
        choice = await self.follower.changes.unless(cancelled.is_set, asking)
        if choice is permissions.CANCELLED:
            cancelled.set()
        if not (choice and isinstance(choice.then, q.Request)):
            return False
        await self._perform(choice.then, cancelled)
        return True

    async def _perform(self, request: q.Request[Any], cancelled: asyncio.Event) -> None:
        follower = self.follower
        follower.transcript.shown_notes = ""
        try:
            async with self._requesting:
                if cancelled.is_set():
                    return None
                answer = await service.ask(self._link, request)
        except Refusal as refusal:
            if refusal.code == Code.NOT_IN_CONTROL:
                await follower.catch_up()
                control = decisions.awaited(follower.session, follower.turns, "editor")
                if control and control.id == "control" and await self._decide(control, cancelled):
                    return await self._perform(request, cancelled)
            if not isinstance(request, q.RunCommand):
                raise
            return await follower.say(refusal.message)
        if isinstance(request, q.RunCommand):
            await self._report(request, answer, cancelled)

    async def _report(self, request: q.RunCommand, done: CommandResult, cancelled: asyncio.Event) -> None:
        follower = self.follower
        await follower.catch_up()
        if done.session not in (None, self._id):
            await follower.say(
                f"That is session {done.session}, and this thread keeps to its own. Open it from your "
                f"editor's history, or with `tinyharness attach {done.session}`."
            )
        elif done.gesture:
            await follower.say("Use your editor to close this thread or to begin another.")
        elif done.text and done.text != follower.transcript.shown_notes:  # Or an update has shown it.
            await follower.show(message(markup.result(done)))
        if done.draft:
            await follower.say(f"{words.HANDED_BACK}\n\n{done.draft}")
        if not done.query:
            return
        query = decisions.query(request, done.query)
        if query.secret:
            await follower.say(_NO_KEYS)
        elif query.choices:
            await self._decide(query, cancelled)
        else:
            self._query = query
            await follower.say(
                "\n".join(filter(None, (query.question, ", ".join(query.suggestions), words.TYPE_THE_ANSWER)))
            )


def _stop_reason(endings: list[TurnView]) -> s.StopReason:
    if endings and endings[-1].state is TurnState.FAILED:
        raise Refusal(Code.PROVIDER_FAILED, endings[-1].reason or "The turn failed.")
    return _LIMITS.get(endings[-1].limit, "end_turn") if endings else "end_turn"
