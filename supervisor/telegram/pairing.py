"""The one-time code that makes a Telegram account one of the allowed users."""

import dataclasses
import secrets

from protocol.home import Home
from protocol.telegram import Claim
from supervisor.config.files import read_json, write_json
from supervisor.config.layers import user_layer

CODE_LIFETIME_SECONDS = 600
_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def _new_code() -> str:
    return "".join(secrets.choice(_CODE_ALPHABET) for _ in range(10))


@dataclasses.dataclass
class Pairing:
    token: str
    code: str = dataclasses.field(default_factory=_new_code)
    paired: Claim | None = None

    def accepts(self, claim: Claim) -> bool:
        return not self.paired and secrets.compare_digest(claim.code.upper().encode(), self.code.encode())


def allow(home: Home, user: int) -> None:
    own = user_layer(home).values.get("telegram", {})
    own["allowedUsers"] = list(dict.fromkeys([*own.get("allowedUsers", ()), user]))
    others = {
        key: value for key, value in read_json(home.config_file).values.items() if key.lower() != "telegram"
    }
    write_json(home.config_file, others | {"telegram": own})
