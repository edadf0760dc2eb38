"""One request to a model server. Retrying is the supervisor's decision, so the SDK never does."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, cast

import httpx
import msgspec
import openai
import trio

from protocol.backends import BACKENDS, Endpoint
from protocol.jobs import Piece
from worker.provider.assembler import Assembler
from worker.provider.errors import ProviderError, refused, unreachable

CONNECT_SECONDS = 10
# A local server may first have to load the model and read a long prompt.
LOCAL_FIRST_TOKEN_FACTOR = 5


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model] | None


def load_certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Provider:
    def __init__(self, endpoint: Endpoint, certificates: ssl.SSLContext) -> None:
        self.endpoint = endpoint
        self._sdk = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key=endpoint.key or "no-key",
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            http_client=cast(Any, httpx.AsyncClient(verify=certificates)),
        )

    async def stream(
        self, body: bytes, assembler: Assembler, idle_seconds: float, show: Callable[[Piece], Awaitable[None]]
    ) -> None:
        """Feeds the assembler until the stream ends. The deadline is on output, not on traffic."""
        patience = idle_seconds * (LOCAL_FIRST_TOKEN_FACTOR if BACKENDS[self.endpoint.backend].local else 1)
        with trio.move_on_after(patience) as silence, self._explained():
            async with self._post(body) as response:
                async for data in response.aiter_bytes():
                    size = assembler.size
                    piece = assembler.feed(data)
                    if piece.text or piece.reasoning:
                        await show(piece)
                    if assembler.size > size or assembler.done:
                        # After the end marker, wait a moment for the close, so that the connection is reused.
                        patience = 0.2 if assembler.done else idle_seconds
                        silence.deadline = trio.current_time() + patience
                assembler.feed(b"\n")
        if silence.cancelled_caught and not assembler.done:
            raise ProviderError(f"The model sent nothing for {patience:g} seconds.", transient=True)

    async def models(self, seconds: float) -> list[str]:
        with trio.move_on_after(seconds), self._explained():
            response = await self._sdk.get("/models", cast_to=httpx.Response)
            try:
                return sorted(
                    model.id for model in msgspec.json.decode(response.content, type=_Models).data or []
                )
            except msgspec.DecodeError:
                message = f"{self.endpoint.base_url} does not list models. A base URL usually ends in /v1."
                raise ProviderError(message) from None
        raise unreachable(self.endpoint, TimeoutError("timed out"))

    @contextlib.asynccontextmanager
    async def _post(self, body: bytes) -> AsyncIterator[httpx.Response]:
        # The body is already JSON. Letting the SDK build and parse typed objects costs five times the CPU.
        sent: Any = await self._sdk.post(
            "/chat/completions", cast_to=httpx.Response, content=body, stream=True
        )
        async with contextlib.aclosing(sent) as response:
            yield response

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after")
            raise refused(self.endpoint, error.status_code, error.body, retry_after) from None
        except openai.APIConnectionError as error:
            raise unreachable(self.endpoint, error) from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise ProviderError(f"The stream broke off ({error!r}).", transient=True) from None
