"""What the parts of the client share: the ledger, and the ways to Telegram and to the supervisor."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.telegram import Chat, Letter, Place, Start
from ui.link import Supervisor
from ui.telegram.api import Api
from ui.telegram.notifications import Status
from ui.telegram.pipe import Pipe
from ui.waiting import Changes

SERVICE_GONE = (Code.SERVICE_STOPPED, Code.SERVICE_UNAVAILABLE)
_LINGERING_SECONDS = 3


class BotState:
    def __init__(self, start: Start, pipe: Pipe) -> None:
        self.pipe = pipe
        self.settings = start.settings
        self.allowed = set(start.settings.allowed_users)
        self.api = Api(start.token, start.settings.api_url, pipe)
        self.link = Supervisor(Client(Home(*map(Path, start.home)), "telegram"))
        self.ledger = start.ledger
        self.ledger.chats = [chat for chat in self.ledger.chats if chat.place.chat in self.allowed]
        self.ledger.outbox = [letter for letter in self.ledger.outbox if letter.place.chat in self.allowed]
        self.statuses: dict[Place, Status | None] = {}
        """Missing until a chat's session has been looked at."""
        self.used_buttons: list[tuple[int, int]] = []
        """The chat and the message."""
        self.pressed_at = float("-inf")
        """When a button was last pressed."""
        self.changes = Changes()

    def chat(self, place: Place) -> Chat:
        if not (found := next((chat for chat in self.ledger.chats if chat.place == place), None)):
            self.ledger.chats.append(found := Chat(place))
        return found

    def post(self, letters: Iterable[Letter]) -> None:
        self.ledger.outbox.extend(letters)

    async def keep(self) -> None:
        await self.pipe.keep(self.ledger)
        self.changes.announce()

    async def ask(self, request: q.Request[q.Result]) -> q.Result:
        try:
            return await self.link.ask(request)
        except Refusal as refusal:
            if refusal.code in SERVICE_GONE:
                await linger()
            raise


class ServiceGone(BaseException):
    """No refusal: whatever was under way stays unconfirmed, and the next client takes it up."""


async def linger() -> NoReturn:
    """A supervisor that is stopping ends us in good order."""
    await asyncio.sleep(_LINGERING_SECONDS)
    raise ServiceGone
