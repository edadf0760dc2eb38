"""Asks the user about whatever a session waits for, whether or not the editor has a prompt open."""

import asyncio
from collections.abc import Callable

from protocol.errors import Refusal
from ui import decisions, words
from ui.decisions import Choice, Decision
from ui.editor import permissions, service
from ui.editor.follower import Follower
from ui.editor.transcript import FILES_LISTED


class DecisionPrompter:
    def __init__(self, follower: Follower, open_prompts: list[asyncio.Event]) -> None:
        self._follower = follower
        self._open_prompts = open_prompts
        self._is_asking = False
        self.postponed: str | None = None
        """The id of a decision that is still open, but is not on the screen."""
        self._follow_up: Decision | None = None

    @property
    def _awaited(self) -> Decision | None:
        session = self._follower.session
        # Another client's turn is only watched, until it needs someone.
        if not session.waits_for_person:
            return None
        return decisions.awaited(session, self._follower.turns, "editor")

    @property
    def _awaited_id(self) -> str | None:
        awaited = self._awaited
        return awaited.id if awaited else None

    @property
    def is_idle(self) -> bool:
        return not self._is_asking and self._awaited_id == self.postponed

    @property
    def text_question(self) -> Decision | None:
        """The question that the user's next message answers, if there is one."""
        awaited = self._awaited
        if awaited and awaited.typed:
            return awaited
        return self._follow_up if awaited and awaited.id == self.postponed else None

    def ask_again(self, decision: str | None) -> None:
        """Asks a postponed question again if it blocks a turn. Others have slash commands, like /commit."""
        if decision == self.postponed and self._follower.session.controller == "editor":
            self.postponed = self._follow_up = None
            self._follower.changes.announce()

    async def run(self) -> None:
        changes = self._follower.changes
        while True:
            await changes.until(lambda: self._awaited_id != self.postponed)
            self.postponed = self._follow_up = None
            if decision := self._awaited:
                self._is_asking = True
                try:
                    await self._resolve(decision)
                except Refusal as refusal:
                    self.postponed = decision.id
                    await self._follower.say(refusal.message)
                self._is_asking = False
            changes.announce()

    def _is_moot(self, decision: Decision) -> Callable[[], bool]:
        return lambda: self._awaited_id != decision.id

    async def _ask(self, decision: Decision) -> Choice:
        """A choice that must be confirmed is asked about at once, and a no brings the question back."""
        follower = self._follower
        conflict = decisions.open_conflict(follower.session)
        detail = words.conflict_summary(follower.session, conflict, FILES_LISTED) if conflict else ""
        while True:
            choice = await permissions.ask(follower, decision, detail)
            if not (isinstance(choice.then, Decision) and choice.then.choices):
                return choice
            confirmed = await permissions.ask(follower, choice.then)
            if confirmed not in choice.then.choices or confirmed.then:
                return confirmed

    async def _resolve(self, decision: Decision) -> None:
        follower = self._follower
        prompts = list(self._open_prompts)
        if not decision.choices:
            self.postponed = decision.id
            return await follower.say(words.TYPE_THE_ANSWER)
        choice = await follower.changes.unless(self._is_moot(decision), self._ask(decision))
        if choice is None:
            return None
        if choice.then is None:
            self.postponed = decision.id
            if choice is permissions.CANCELLED:
                for cancelled in prompts:
                    cancelled.set()
        elif isinstance(choice.then, Decision):
            self.postponed = decision.id
            self._follow_up = choice.then
            await follower.say(f"{choice.then.question} {words.TYPE_THE_ANSWER}".strip())
        else:
            await service.ask(follower.link, choice.then)
            await follower.catch_up()
