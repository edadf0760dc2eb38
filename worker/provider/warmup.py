"""Makes one request to a mock, because a process's first request costs ten times a later one."""

import ssl

import httpx
import trio

from protocol.backends import BACKENDS, Endpoint
from protocol.conversation import Prompt
from protocol.jobs import Ask
from protocol.tools import TOOLS
from worker.provider.client import Provider, ignore

_REPLY = b'data: {"choices": [{"delta": {"content": "Yes."}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


def warm_up(certificates: ssl.SSLContext) -> None:
    endpoint = Endpoint(BACKENDS["openai"], "http://warmup.invalid")
    nowhere = httpx.MockTransport(lambda _: httpx.Response(200, content=_REPLY))
    ask = Ask(endpoint=endpoint, model="none", messages=[Prompt("Ready?")], tools=tuple(TOOLS))
    trio.run(Provider(endpoint, certificates, nowhere).attempt, ask, ignore)
