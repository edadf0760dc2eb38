"""Keeps a Telegram client running for as long as the settings ask for one, and answers it."""

import contextlib
import importlib.util
import logging
import math
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import msgspec
import trio

from protocol import telegram as t
from protocol.channel import Channel
from protocol.errors import Code, Failure, Refusal
from protocol.home import Home
from protocol.preferences import Telegram
from protocol.views import Check
from supervisor.base.concurrency import Signal, first_of
from supervisor.base.redaction import Redactor
from supervisor.config.keys import Keyring, checked_bot_token
from supervisor.config.layers import user_layer
from supervisor.processes.children import Children, inherit, python_module
from supervisor.processes.workers import NETWORK_VARIABLES
from supervisor.telegram import ledger, pairing

LOOK_EVERY_SECONDS = 2
LEAVING_SECONDS = 2
FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 30
_SPEECH_MODEL_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT", "HF_HUB_OFFLINE")
log = logging.getLogger(__name__)


class _Plan(NamedTuple):
    token: str
    settings: Telegram


class TelegramProcess:
    def __init__(self, home: Home, children: Children, keys: Keyring, redactor: Redactor) -> None:
        self._home = home
        self._children = children
        self._keys = keys
        self._redactor = redactor
        self._running: _Plan | None = None
        self._pairing: pairing.Pairing | None = None
        self._wakeup = Signal()
        self.pid: int | None = None
        self.health = t.Health()
        self.changed = Signal()

    def recheck_settings(self) -> None:
        self._wakeup.fire()

    def _settings(self) -> Telegram:
        return msgspec.convert(user_layer(self._home).values.get("telegram", {}), Telegram)

    def _plan(self) -> _Plan | None:
        token = self._pairing.token if self._pairing else self._keys.bot_token()
        if not token:
            return None
        settings = self._settings()
        if not (settings.allowed_users or self._pairing):
            return None
        if importlib.util.find_spec("telegram") is None:
            raise Refusal(
                Code.BAD_CONFIG, "The Bot API library is missing. Install TinyHarness's extra `telegram`."
            )
        return _Plan(checked_bot_token(token), settings)

    @contextlib.contextmanager
    def pairing(self, token: str) -> Iterator[pairing.Pairing]:
        if self._pairing:
            raise Refusal(Code.CONFLICT, "Another set-up is waiting for its code. Finish it, or end it.")
        self._pairing = pairing.Pairing(token)
        try:
            if self._plan() != self._running:
                self.health = t.Health()
            self.recheck_settings()
            yield self._pairing
        finally:
            self._pairing = None
            self.recheck_settings()

    async def serve(self) -> NoReturn:
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                plan = self._plan()
                was_healthy = plan and await self._run(plan)
            except (Failure, OSError) as error:
                self._report(t.Health(problems=(str(error),)))
                await self._sleep(LOOK_EVERY_SECONDS)
                continue
            except Exception:  # A defect here must not stop the supervisor's turns.
                log.exception("Serving the Telegram client hit a defect.")
                self._report(t.Health(problems=(f"It hit an internal error. See {self._home.log_file}.",)))
                await self._sleep(LONGEST_PAUSE_SECONDS)
                continue
            if plan is None:
                await self._sleep(math.inf)
            else:
                pause = FIRST_PAUSE_SECONDS if was_healthy else min(pause * 2, LONGEST_PAUSE_SECONDS)
                await self._sleep(pause)

    async def _sleep(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self._wakeup.next.wait()

    async def _run(self, plan: _Plan) -> bool:
        """Runs the client until it ends. Returns False if it crashed early, so the restart backs off."""
        kept = ledger.load(ledger.file_of(self._home, plan.token))
        began = trio.current_time()
        environment = inherit(*NETWORK_VARIABLES, *_SPEECH_MODEL_VARIABLES)
        child, channel = await self._children.spawn_linked(python_module("ui.telegram"), environment)
        self.pid = child.process.pid
        self._running = plan
        self.health = t.Health()
        folders = [str(folder) for folder in (self._home.config, self._home.state, self._home.data)]
        try:
            await channel.send(t.Start(folders, plan.token, plan.settings, kept))
            await first_of(lambda: self._answer_all(channel, plan), self._until_outdated)
            return True
        except EOFError:
            self._report(
                t.Health(problems=(f"The client ended, and is started again. See {self._home.log_file}.",))
            )
            return trio.current_time() - began > LONGEST_PAUSE_SECONDS
        finally:
            # A message that was sent but not yet recorded in the ledger would be sent again.
            with trio.move_on_after(LEAVING_SECONDS if self.health.bot else 0, shield=True):
                with contextlib.suppress(EOFError, Failure):
                    await channel.send(t.Leave())
                    await self._answer_all(channel, plan)
            self.pid = self._running = None
            channel.close()
            await child.end()

    async def _until_outdated(self) -> None:
        """Returns when the settings change, or cannot be read, since then nobody is allowed."""
        with contextlib.suppress(Failure):
            while self._plan() == self._running:
                await self._sleep(LOOK_EVERY_SECONDS)

    async def _answer_all(self, channel: Channel, plan: _Plan) -> NoReturn:
        while True:
            message = await channel.receive(t.FromClient)
            with trio.CancelScope(shield=True):  # The client waits for each answer, also when it is to leave.
                try:
                    answer = await self._answer(message, plan)
                except Failure as refusal:
                    answer = t.Answer(refusal.message)
                await channel.send(answer)

    async def _answer(self, message: t.FromClient, plan: _Plan) -> t.Answer:
        match message:
            case t.Keep():
                path = ledger.file_of(self._home, plan.token)
                await trio.to_thread.run_sync(ledger.save, path, self._redactor.struct(message.ledger))
            case t.Health():
                if self._is_wanted(plan):
                    self._report(message)
            case t.Claim():
                self._pair(message, plan)
            case t.GetVoiceKey():
                return t.Answer(key=self._keys.key_for(plan.settings.voice.base_url or ""))
        return t.Answer()

    def _is_wanted(self, plan: _Plan) -> bool:
        """During a pairing, only the bot being paired counts. Another bot's late messages are ignored."""
        return self._pairing is None or self._pairing.token == plan.token

    def _pair(self, claim: t.Claim, plan: _Plan) -> None:
        if not (self._pairing and self._is_wanted(plan) and self._pairing.accepts(claim)):
            raise Refusal(Code.NOTHING_PENDING, "That is not the code.")
        self._keys.store_bot_token(plan.token)
        pairing.allow(self._home, claim.user)
        self._pairing.paired = claim
        users = tuple(dict.fromkeys([*plan.settings.allowed_users, claim.user]))
        self._running = _Plan(plan.token, msgspec.structs.replace(plan.settings, allowed_users=users))
        self.changed.fire()

    def _report(self, health: t.Health) -> None:
        health = self._redactor.struct(health)
        for problem in set(health.problems) - set(self.health.problems):
            log.warning("Telegram: %s", problem)
        self.health = health
        self.changed.fire()

    def examine(self) -> list[Check]:
        """Returns `doctor`'s checks, or none if Telegram has never been set up."""
        self.recheck_settings()
        has_token = bool(self._keys.bot_token())
        try:
            if self._plan() is None:
                detail = f"Off: it has no {'allowed user' if has_token else 'token'}."
                advice = "Run `tinyharness telegram setup`."
                off = Check(name="Telegram", outcome="warning", detail=detail, advice=advice)
                return [off] if has_token or self._settings().allowed_users else []
        except Failure as refusal:
            return [Check(name="Telegram", outcome="problem", detail=refusal.message)] if has_token else []
        if self.health.problems:
            return [
                Check(name="Telegram", outcome="problem", detail=problem) for problem in self.health.problems
            ]
        if self.health.bot is None:
            return [Check(name="Telegram", outcome="warning", detail="Connecting.")]
        return [Check(name="Telegram", outcome="ok", detail=f"@{self.health.bot} is listening.")]
