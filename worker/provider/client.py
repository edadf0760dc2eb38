"""Requests to one model server. Retrying is the supervisor's decision, so the SDK never does."""

import contextlib
import functools
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, cast

import httpx
import msgspec
import openai
import trio
from msgspec.structs import replace

from protocol.backends import Endpoint
from protocol.bounded_json import decode_shallow
from protocol.jobs import Ask, CompleteAttempt, FailAttempt, Piece
from protocol.settings import ModelSettings
from worker.network import http_client
from worker.provider.assembler import Assembler
from worker.provider.discovery import Discovery
from worker.provider.errors import ProviderError, refused, unreachable
from worker.provider.fields import Json
from worker.provider.wire import Wire
from worker.provider.wires import wire_for

CONNECT_SECONDS = 10
LISTING_SECONDS = 8
# After the end marker, we wait this long for the close, so that the connection can be used again.
_CLOSING_SECONDS = 0.2
# No text has many more tokens than this for each one that we estimate.
_LARGEST_UNDERESTIMATE = 4

Show = Callable[[Piece], Awaitable[None]]


class Provider:
    def __init__(
        self,
        endpoint: Endpoint,
        certificates: ssl.SSLContext,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self.endpoint = endpoint
        self._own_session = secrets.token_hex(16)
        self.discovery = Discovery(endpoint, lambda wire: functools.partial(self._fetch, wire))
        if transport:
            client = httpx.AsyncClient(transport=transport)
        else:
            client = http_client(httpx.URL(endpoint.base_url), certificates)
        # Each wire gives its own URL and key header.
        self._sdk = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key="unused",
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            http_client=cast(Any, client),
        )

    async def attempt(self, ask: Ask, show: Show) -> CompleteAttempt | FailAttempt:
        if overflow := await self._would_be_cut(ask):
            return overflow
        wire = wire_for(self.endpoint, ask.api)
        assembler = Assembler(ask, wire)
        try:
            try:
                await self._stream(ask, wire, assembler, show)
            except ProviderError:
                if not assembler.done:  # After the end marker, a broken connection has lost nothing.
                    raise
            return CompleteAttempt(assembler.finish(), assembler.usage())
        except ProviderError as error:
            return replace(error.failure, usage=assembler.usage())

    async def _would_be_cut(self, ask: Ask) -> FailAttempt | None:
        """Detects an overflow in advance, for a server that silently truncates a long request."""
        window = ask.info.window
        if not (ask.info.truncates and window and ask.input_estimate * _LARGEST_UNDERESTIMATE > window):
            return None
        if ask.input_estimate > window:
            reason = (
                f"A request of about {ask.input_estimate:,} tokens would be cut to the window of {window:,}."
            )
            return FailAttempt(reason, fault="overflow")
        if ask.info.truncates != "ollama":
            return None
        # Ollama's own API can be told to refuse. It keeps what it has read, so asking twice costs little.
        trial = replace(ask, model_settings=ModelSettings(max_tokens=1, api="ollama"), effort="default")
        outcome = await self.attempt(replace(trial, info=replace(ask.info, truncates=None)), ignore)
        return outcome if isinstance(outcome, FailAttempt) and outcome.fault == "overflow" else None

    async def _stream(self, ask: Ask, wire: Wire, assembler: Assembler, show: Show) -> None:
        """Feeds the assembler until the stream ends. The deadline is on output, not on traffic."""

        def is_working() -> bool:
            # A local server may be loading the model, reading the prompt or holding a call back.
            return assembler.is_working or self.endpoint.backend.local

        def timeout() -> float:
            if assembler.done:
                return _CLOSING_SECONDS
            return ask.working_seconds if is_working() else ask.idle_seconds

        last_output = trio.current_time()
        with trio.move_on_after(timeout()) as silence, self._as_provider_errors(ask):
            async with self._post(ask, wire) as response:
                async for data in response.aiter_bytes():
                    size = assembler.size
                    piece = assembler.feed(data)
                    if piece.text or piece.reasoning:
                        await show(piece)
                    if assembler.size > size or assembler.done:
                        last_output = trio.current_time()
                    silence.deadline = last_output + timeout()
        if silence.cancelled_caught and not assembler.done:
            assembler.has_begun = True
            raise ProviderError(
                f"The model sent nothing for {timeout():g} seconds.",
                transient=True,
                fault="long_silence" if is_working() else None,
            )

    @contextlib.asynccontextmanager
    async def _post(self, ask: Ask, wire: Wire) -> AsyncIterator[httpx.Response]:
        url, body = wire.request(ask)
        # Letting the SDK build and parse typed objects would cost five times the CPU.
        content = msgspec.json.encode(body)
        options = self._options(wire.headers(url, content), ask.cache_key)
        sent: Any = await self._sdk.post(
            url, cast_to=httpx.Response, content=content, options=options, stream=True
        )
        async with contextlib.aclosing(sent) as response:
            yield response

    async def _fetch(
        self, wire: Wire, url: str, body: Json | None = None, *, seconds: float = LISTING_SECONDS
    ) -> Json:
        options = self._options(wire.headers(url, None))
        with trio.move_on_after(seconds), self._as_provider_errors():
            if body is None:
                response = await self._sdk.get(url, cast_to=httpx.Response, options=options)
            else:
                response = await self._sdk.post(url, cast_to=httpx.Response, body=body, options=options)
            try:
                answer = decode_shallow(response.content, object)
            except msgspec.DecodeError:
                answer = None
            if isinstance(answer, list):  # Together AI lists its models as a bare array.
                return {"data": answer}
            return answer if isinstance(answer, dict) else {}
        raise unreachable(self.endpoint, TimeoutError("timed out"))

    def _options(self, headers: dict[str, str], session: str | None = None) -> Any:
        """The user's own headers come last, and replace ours in any letter case."""
        # OpenCode Go refuses any request that names no session.
        if session_header := self.endpoint.quirks_for("").session_header:
            headers = headers | {session_header: session or self._own_session}
        chosen: dict[str, tuple[str, object]] = {}
        for name, value in (("Authorization", openai.omit), *headers.items(), *self.endpoint.headers):
            spelling = chosen[name.lower()][0] if name.lower() in chosen else name
            chosen[name.lower()] = (spelling, value)
        return {"headers": dict(chosen.values())}

    @contextlib.contextmanager
    def _as_provider_errors(self, ask: Ask | None = None) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise refused(self.endpoint, error.status_code, error.body, error.response.headers, ask) from None
        except openai.APIConnectionError as error:
            raise unreachable(self.endpoint, error) from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise ProviderError(f"The stream broke off ({error!r}).", transient=True) from None


async def ignore(_: Piece) -> None:
    """Discards the pieces of a reply that nobody watches."""
