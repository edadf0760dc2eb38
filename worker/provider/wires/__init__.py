"""One module for each API."""

from protocol.backends import Account, Api, Endpoint
from worker.provider.wire import Wire
from worker.provider.wires.chat import Chat
from worker.provider.wires.clouds import Bedrock, Vertex
from worker.provider.wires.gemini import Gemini
from worker.provider.wires.messages import Messages
from worker.provider.wires.ollama import Ollama
from worker.provider.wires.responses import ChatGpt, Responses

_BY_API: dict[Api, type[Wire]] = {
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
    "gemini": Gemini,
    "ollama": Ollama,
}
_BY_ACCOUNT: dict[Account, type[Wire]] = {"chatgpt": ChatGpt, "aws": Bedrock, "google": Vertex}


def wire_for(endpoint: Endpoint, api: Api) -> Wire:
    account = endpoint.backend.account
    return (_BY_ACCOUNT[account] if account else _BY_API[api])(endpoint)
