"""What the parts of the client share: the ledger, and the connections to Telegram and the supervisor."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.telegram import Chat, OutgoingMessage, Place, Start
from ui.link import Supervisor
from ui.telegram.api import Api
from ui.telegram.notifications import Status
from ui.telegram.pipe import Pipe
from ui.waiting import Changes

SERVICE_GONE = (Code.SERVICE_STOPPED, Code.SERVICE_UNAVAILABLE)
_SHUTDOWN_SECONDS = 3


class BotState:
    def __init__(self, start: Start, pipe: Pipe) -> None:
        self.pipe = pipe
        self.settings = start.settings
        self.allowed = set(start.settings.allowed_users)
        self.api = Api(start.token, start.settings.api_url, pipe)
        self.link = Supervisor(Client(Home(*map(Path, start.home)), "telegram"))
        self.ledger = start.ledger
        self.ledger.chats = [chat for chat in self.ledger.chats if chat.place.chat in self.allowed]
        self.ledger.outbox = [
            outgoing for outgoing in self.ledger.outbox if outgoing.place.chat in self.allowed
        ]
        self.statuses: dict[Place, Status | None] = {}
        """Each chat's progress. A chat has no entry until its session has been read."""
        self.used_buttons: list[tuple[int, int]] = []
        """The chat id and message id of each message whose buttons are still to be removed."""
        self.pressed_at = float("-inf")
        """When a button was last pressed."""
        self.changes = Changes()

    def chat(self, place: Place) -> Chat:
        for chat in self.ledger.chats:
            if chat.place == place:
                return chat
        chat = Chat(place)
        self.ledger.chats.append(chat)
        return chat

    def post(self, messages: Iterable[OutgoingMessage]) -> None:
        self.ledger.outbox.extend(messages)

    async def save(self) -> None:
        await self.pipe.keep(self.ledger)
        self.changes.announce()

    async def ask(self, request: q.Request[q.Result]) -> q.Result:
        try:
            return await self.link.ask(request)
        except Refusal as refusal:
            if refusal.code in SERVICE_GONE:
                await await_shutdown()
            raise


class ServiceGone(BaseException):
    """Ends the process. It is not a `Refusal`, so the update stays unconfirmed for the next process."""


async def await_shutdown() -> NoReturn:
    """Gives a supervisor that is stopping the time to end this process cleanly."""
    await asyncio.sleep(_SHUTDOWN_SECONDS)
    raise ServiceGone
