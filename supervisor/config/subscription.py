"""Signing in to a ChatGPT subscription, with OAuth."""

import base64
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
import trio

from protocol import __version__, codex
from protocol.errors import Code, Refusal
from protocol.frames import MIB

REQUEST_SECONDS = 30
DEVICE_SECONDS = 15 * 60
RENEW_AHEAD_SECONDS = 60

T = TypeVar("T")


class Login(msgspec.Struct, frozen=True):
    access: str
    refresh: str
    expires: float
    account: str

    @property
    def expires_soon(self) -> bool:
        return time.time() > self.expires - RENEW_AHEAD_SECONDS


class _Tokens(msgspec.Struct):
    access_token: str
    expires_in: float
    refresh_token: str = ""


class _Device(msgspec.Struct):
    device_auth_id: str
    user_code: str
    interval: float = 5


class _Granted(msgspec.Struct):
    authorization_code: str
    code_verifier: str


class _Declined(Refusal):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(
            Code.PROVIDER_FAILED,
            f"The sign-in server answered {status}: {body[:300]} Run `tinyharness login`.",
        )
        self.is_slow_down = "slow_down" in body
        self.is_pending = status in (403, 404) or "authorization_pending" in body or self.is_slow_down


async def _post(path: str, fields: dict[str, str], kind: type[T], *, as_form: bool = False) -> T:
    body = urlencode(fields).encode() if as_form else msgspec.json.encode(fields)
    media = "application/x-www-form-urlencoded" if as_form else "application/json"
    headers = {"Content-Type": media, "User-Agent": f"tinyharness/{__version__}"}

    def post() -> bytes:
        request = urllib.request.Request(codex.issuer() + path, body, headers)
        try:
            with urllib.request.urlopen(request, timeout=REQUEST_SECONDS) as response:
                return bytes(response.read(MIB))
        except urllib.error.HTTPError as error:
            raise _Declined(error.code, " ".join(error.read(MIB).decode(errors="replace").split())) from None

    try:
        answer = await trio.to_thread.run_sync(post, abandon_on_cancel=True)
        return msgspec.json.decode(answer, type=kind, strict=False)
    except (OSError, ValueError, http.client.HTTPException, msgspec.DecodeError) as error:
        raise Refusal(
            Code.PROVIDER_FAILED, f"No usable answer from {codex.issuer()} ({error}). Try again."
        ) from None


async def _tokens(grant: dict[str, str], earlier_refresh: str = "") -> Login:
    tokens = await _post("/oauth/token", grant | {"client_id": codex.CLIENT_ID}, _Tokens, as_form=True)
    try:
        claims = msgspec.json.decode(
            base64.urlsafe_b64decode(tokens.access_token.split(".")[1] + "=="), type=dict[str, Any]
        )
        account = str(claims["https://api.openai.com/auth"]["chatgpt_account_id"])
    except (LookupError, TypeError, ValueError, msgspec.DecodeError):
        raise Refusal(
            Code.PROVIDER_FAILED, "That account has no ChatGPT subscription. Sign in with another."
        ) from None
    return Login(
        tokens.access_token, tokens.refresh_token or earlier_refresh, time.time() + tokens.expires_in, account
    )


async def exchange(code: str, verifier: str, redirect: str = codex.REDIRECT) -> Login:
    return await _tokens(
        {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": verifier,
            "redirect_uri": redirect,
        }
    )


async def renew(login: Login) -> Login:
    return await _tokens({"grant_type": "refresh_token", "refresh_token": login.refresh}, login.refresh)


async def with_device(show: Callable[[str, str], Awaitable[None]]) -> Login:
    device = await _post("/api/accounts/deviceauth/usercode", {"client_id": codex.CLIENT_ID}, _Device)
    await show(f"{codex.issuer()}/codex/device", device.user_code)
    pause = max(device.interval, 0.1)
    fields = {"device_auth_id": device.device_auth_id, "user_code": device.user_code}
    with trio.move_on_after(DEVICE_SECONDS):
        while True:
            await trio.sleep(pause)
            try:
                granted = await _post("/api/accounts/deviceauth/token", fields, _Granted)
            except _Declined as declined:
                if not declined.is_pending:
                    raise
                if declined.is_slow_down:
                    pause += 5
            else:
                return await exchange(
                    granted.authorization_code, granted.code_verifier, f"{codex.issuer()}/deviceauth/callback"
                )
    raise Refusal(Code.PROVIDER_FAILED, "The code has expired. Sign in again.")
