"""Why a request failed, in words for the user, and whether asking again could help."""

import email.utils
import os
import socket
import ssl
import time

import msgspec

from protocol.backends import BACKENDS, Endpoint

_TRANSIENT_STATUSES = frozenset({408, 409, 425, 429})
_MESSAGE_CHARACTERS = 600


class ProviderError(Exception):
    def __init__(self, reason: str, *, transient: bool = False, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.transient = transient
        self.retry_after = retry_after


def unreachable(endpoint: Endpoint, cause: BaseException) -> ProviderError:
    while (
        deeper := cause.exceptions[0]
        if isinstance(cause, ExceptionGroup)
        else cause.__cause__ or cause.__context__
    ):
        cause = deeper
    is_system_error = isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError | socket.gaierror)
    detail = os.strerror(number) if is_system_error and (number := getattr(cause, "errno", None)) else None
    return ProviderError(
        f"No answer from {endpoint.base_url} ({detail or str(cause) or type(cause).__name__}). "
        "Start the server, or choose another with `tinyharness setup`.",
        transient=True,
    )


def refused(endpoint: Endpoint, status: int, body: object, retry_after: str | None = None) -> ProviderError:
    reason = f"{endpoint.base_url} answered {status}: {_message(body).rstrip('.')}."
    if status in (401, 403):
        variable = BACKENDS[endpoint.backend].key_variable
        reason += f" Check {variable or 'the key'}, or enter another with `tinyharness setup`."
    elif status == 404:
        reason += " Check the base URL and the model's name with `tinyharness setup`."
    transient = status in _TRANSIENT_STATUSES or status >= 500
    return ProviderError(reason, transient=transient, retry_after=_seconds(retry_after))


def _message(body: object) -> str:
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    text = body if isinstance(body, str) else msgspec.json.encode(body).decode()
    return " ".join(text.split())[:_MESSAGE_CHARACTERS] if body else "no explanation"


def _seconds(retry_after: str | None) -> float | None:
    if retry_after is None:
        return None
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
