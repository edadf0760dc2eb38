"""The file in which the Telegram client's ledger is kept. Each bot has its own."""

from pathlib import Path

import msgspec

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.telegram import LEDGER_FORMAT, Ledger
from supervisor.base.storage import NewerFormat, make_folder, replace_file, writing_to


class _Versioned(msgspec.Struct):
    version: int


def file_of(home: Home, token: str) -> Path:
    return home.state / "telegram" / f"{token.partition(':')[0]}.json"


def load(path: Path) -> Ledger:
    try:
        content = path.read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).version) > LEDGER_FORMAT:
            raise NewerFormat(path, version)
        return msgspec.json.decode(content, type=Ledger)
    except FileNotFoundError:
        return Ledger()
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise Refusal(
            Code.STORAGE_FAILED, f"Cannot read {path} ({error}). Move it away, and attach your chats again."
        ) from None


def save(path: Path, ledger: Ledger) -> None:
    with writing_to(path.parent):
        make_folder(path.parent)
    replace_file(path, msgspec.json.encode(ledger))
