"""Anthropic's Messages API as Amazon Bedrock and Google Vertex AI serve it."""

import base64
import struct
from collections.abc import Iterator
from urllib.parse import quote

import msgspec

from protocol.backends import BACKENDS, CloudAccess
from protocol.bounded_json import decode_shallow
from protocol.jobs import Ask
from protocol.models import ModelInfo
from worker.provider import fields
from worker.provider.errors import ProviderError
from worker.provider.framing import Framing
from worker.provider.wire import Fetch, Post
from worker.provider.wires.messages import Messages

_VERTEX_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class _Cloud(Messages):
    @property
    def _access(self) -> CloudAccess:
        assert self.endpoint.cloud
        return self.endpoint.cloud

    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        """The clouds list their models on other hosts, and with other permissions."""
        return []


class Vertex(_Cloud):
    def request(self, ask: Ask) -> Post:
        body = super().request(ask).body | {"anthropic_version": "vertex-2023-10-16"}
        model = quote(body.pop("model"), safe="@")
        region = self._access.region
        root = self.endpoint.base_url
        if root == BACKENDS["vertex"].base_url:
            root = f"https://{_VERTEX_HOSTS.get(region, f'{region}-aiplatform.googleapis.com')}/v1"
        place = f"projects/{quote(self._access.project, safe=':')}/locations/{region}"
        return Post(f"{root}/{place}/publishers/anthropic/models/{model}:streamRawPredict", body)

    def headers(self, url: str, content: bytes | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._access.token}"}


class Bedrock(_Cloud):
    def request(self, ask: Ask) -> Post:
        body = super().request(ask).body | {"anthropic_version": "bedrock-2023-05-31"}
        model = quote(body.pop("model"), safe=":")
        del body["stream"]
        root = self.endpoint.base_url.replace("{region}", self._access.region)
        return Post(f"{root}/model/{model}/invoke-with-response-stream", body)

    def headers(self, url: str, content: bytes | None) -> dict[str, str]:
        if self.endpoint.key:
            return {"Authorization": f"Bearer {self.endpoint.key}"}
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        access = self._access
        request = AWSRequest("POST", url, data=content)
        credentials = Credentials(access.key_id, access.secret, access.token or None)
        SigV4Auth(credentials, "bedrock", access.region).add_auth(request)
        return dict(request.headers)

    def framing(self) -> Framing:
        return _EventStream()


class _EventStream:
    """Amazon's binary frames, each with one of Anthropic's events in base64."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()
        self.pending = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(data)
        self.pending += len(data)
        try:
            for frame in self._buffer:
                self.pending -= frame.prelude.total_length
                yield _event_in(frame.headers, frame.payload)
        # botocore checks a frame's sums, but not the types and lengths of its headers.
        except (ParserError, ValueError, KeyError, struct.error) as error:
            raise ProviderError(f"The server sent a malformed event ({error}).", transient=True) from None

    def close(self) -> Iterator[bytes]:
        return iter(())


def _event_in(headers: dict[str, str], payload: bytes) -> bytes:
    content = decode_shallow(payload or b"{}", object)
    if headers.get(":message-type") == "event":
        return base64.b64decode(fields.text(content, "bytes")) or b"{}"
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = fields.text(content, "message") or headers.get(":error-message")
    return msgspec.json.encode({"error": {"type": kind, "message": message}})
