import contextlib

import pytest

from tests.support.needs import need
from tests.ui.telegram.bot_api import OWNER, TOKEN, BotApi
from tests.ui.telegram.forks import ClientForks
from tests.ui.telegram.phone import Phone


def equip(desk, api, client_forks, *instruments, **settings):
    """From the service's next start."""
    desk.configure(telegram={"apiUrl": api.url, "allowedUsers": [OWNER], **settings})
    desk.env["TELEGRAM_BOT_TOKEN"] = TOKEN
    if client_forks:
        desk.instruments.append(["tests.ui.telegram.forks:install", client_forks.address, *instruments])
    return Phone(api)


@pytest.fixture(scope="session")
def client_forks(forks):
    need(forks, "Linux, to fork a Telegram client with a quicker clock")
    with contextlib.closing(ClientForks()) as server:
        yield server


@pytest.fixture
def api():
    with contextlib.closing(BotApi()) as server:
        yield server


@pytest.fixture
def connect(api, desk, client_forks):
    return lambda **settings: equip(desk, api, client_forks, **settings)


@pytest.fixture
def phone(desk, connect):
    """Attached to the desk's session."""
    phone = connect()
    phone.asks(f"/attach {desk.open().id}", "Attached to")
    return phone
