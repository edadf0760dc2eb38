"""The one message from the supervisor to a gateway. The gateway exits when that pipe closes."""

import msgspec


class GatewayStart(msgspec.Struct, frozen=True):
    home: list[str]
    """The config, state and data folders."""
    listener: int
    """The inherited descriptor of the listening socket."""
    token: str
