"""The model servers that can be named, and how each differs from the API that it speaks.

No other module branches on a backend's name. What is special about a server is a field of its row here.
"""

import re
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

Api = Literal["chat", "responses", "messages", "gemini", "ollama"]
Account = Literal["chatgpt", "aws", "google"]
CUSTOM_KEY_PREFIX = "TINYHARNESS_KEY_"


class Quirks(msgspec.Struct, frozen=True, omit_defaults=True):
    api_by_model: tuple[tuple[str, Api], ...] = ()
    """A model whose name matches one of these patterns uses that API, and not the backend's usual one."""
    key_header: str | None = None
    """The header that carries the key, if it is not the API's usual one."""
    session_header: str | None = None
    """The header that sends a conversation's requests to the same cache."""
    takes_cache_key: bool = False
    takes_reply_schema: bool = False
    """A chat request can have a JSON Schema for its reply. Local servers are taken to."""
    cache_control_for: str | None = None
    """A pattern for the models that cache only when a chat request asks for it."""
    max_tokens_field: str = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning.effort"] = "reasoning_effort"
    efforts: tuple[str, ...] = ()
    """The effort levels that the server accepts, if not all. The nearest one is sent."""
    takes_plugins: bool = False
    takes_stream_options: bool = True
    needs_reasoning_content: bool = False
    """The server refuses an assistant message without `reasoning_content`, even another model's."""
    refuses_reasoning_content: bool = False
    """The server refuses `reasoning_content`, whichever model it serves."""
    needs_call_signatures: bool = False
    """The server refuses a reply whose calls have no signature, even another model's."""
    needs_short_call_ids: bool = False
    """The server takes only call ids of nine letters or digits."""
    needs_reply_after_results: bool = False
    """The server refuses a user message that directly follows a tool result."""


class Backend(msgspec.Struct, frozen=True):
    name: str
    label: str
    base_url: str
    url_variable: str | None = None
    key_variable: str | None = None
    needs_key: bool = False
    account: Account | None = None
    """The kind of account whose credentials are used in place of a key."""
    local: bool = False
    aliases: tuple[str, ...] = ()
    api: Api = "chat"
    search_api: Api | None = None
    """The API on which the provider can search the web, if it can."""
    priced_as: str | None = None
    """The backend's name in genai-prices. Without one, prices are looked up by URL."""
    quirks: Quirks = Quirks()
    custom: bool = False
    """True for a provider that the user defined."""
    default_model: str = ""
    """Only a custom provider has one. A name in this file would go stale."""

    @property
    def is_set_up_by_hand(self) -> bool:
        """Setup cannot detect this backend as running or signed in, so it always offers it."""
        return not self.local and self.account != "chatgpt"

    @property
    def is_free(self) -> bool:
        """Requests cost nothing, so the server's first model may be used when none is named."""
        return self.local or self.account == "chatgpt"


_MISTRAL_TEMPLATE = {"needs_short_call_ids": True, "needs_reply_after_results": True}
_QUIRKS_OF_MODELS = {
    r"mistral|mixtral|devstral|codestral|magistral|ministral": _MISTRAL_TEMPLATE,
    r"deepseek|kimi": {"needs_reasoning_content": True},
    r"gemini-(?![12]\b)": {"needs_call_signatures": True},
}
# Azure calls an old model gpt-35-turbo.
_NEEDS_RESPONSES: tuple[str, Api] = (r"^(ft:)?(gpt-([5-9]|1\d)\b|codex|o\d-pro)", "responses")
_OPENAI = Quirks(
    (_NEEDS_RESPONSES,),
    takes_cache_key=True,
    takes_reply_schema=True,
    max_tokens_field="max_completion_tokens",
)
_OPENCODE = Quirks(
    (_NEEDS_RESPONSES, (r"^(grok|muse)", "responses"), (r"^claude", "messages"), (r"^gemini", "gemini")),
    session_header="x-opencode-session",
)
_OPENROUTER = Quirks(
    session_header="x-session-id",
    cache_control_for=r"^~?anthropic/",
    effort_field="reasoning.effort",
    efforts=("none", "minimal", "low", "medium", "high", "xhigh"),
    takes_plugins=True,
)
_THINKS_IN_EVERY_REPLY = Quirks(needs_reasoning_content=True)
_REFUSES_REASONING = Quirks(refuses_reasoning_content=True)
_MISTRAL = Quirks(takes_stream_options=False, needs_short_call_ids=True, needs_reply_after_results=True)


def _variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def custom_key_variable(name: str) -> str:
    return CUSTOM_KEY_PREFIX + _variable(name)


def _local(name: str, label: str, port: int, **fields: object) -> Backend:
    url = f"http://localhost:{port}/v1"
    return replace(Backend(name, label, url, f"{_variable(name)}_BASE_URL", local=True), **fields)


def _hosted(name: str, label: str, base_url: str, **fields: object) -> Backend:
    prefix = _variable(name)
    usual = Backend(name, label, base_url, f"{prefix}_BASE_URL", f"{prefix}_API_KEY", True, priced_as=name)
    return replace(usual, **fields)


_TABLE = (
    _local("ollama", "Ollama", 11434, api="ollama"),
    _local("lm-studio", "LM Studio", 1234),
    _local(
        "llamacpp", "llama.cpp", 8080, key_variable="LLAMACPP_API_KEY", aliases=("llama-cpp", "llama.cpp")
    ),
    _local("mlx", "MLX", 8080),
    _hosted(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        aliases=("open-ai",),
        search_api="responses",
        quirks=_OPENAI,
    ),
    Backend(
        "openai-codex",
        "ChatGPT subscription",
        "https://chatgpt.com/backend-api",
        "OPENAI_CODEX_BASE_URL",
        account="chatgpt",
        aliases=("open-ai-codex", "codex", "chatgpt"),
        api="responses",
        search_api="responses",
        priced_as="openai",
        quirks=Quirks(session_header="session-id"),
    ),
    _hosted(
        "openrouter", "OpenRouter", "https://openrouter.ai/api/v1", search_api="chat", quirks=_OPENROUTER
    ),
    _hosted("anthropic", "Anthropic", "https://api.anthropic.com/v1", api="messages", search_api="messages"),
    _hosted(
        "gemini",
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        api="gemini",
        search_api="gemini",
        priced_as="google",
    ),
    _hosted("deepseek", "DeepSeek", "https://api.deepseek.com/v1", quirks=_THINKS_IN_EVERY_REPLY),
    _hosted("groq", "Groq", "https://api.groq.com/openai/v1", quirks=_REFUSES_REASONING),
    _hosted("mistral", "Mistral", "https://api.mistral.ai/v1", quirks=_MISTRAL),
    _hosted("xai", "xAI", "https://api.x.ai/v1", priced_as="x-ai"),
    _hosted(
        "azure", "Azure OpenAI", "", quirks=replace(_OPENAI, key_header="api-key", takes_cache_key=False)
    ),
    Backend(
        "bedrock",
        "Claude on Amazon Bedrock",
        "https://bedrock-runtime.{region}.amazonaws.com",
        "BEDROCK_BASE_URL",
        "AWS_BEARER_TOKEN_BEDROCK",
        account="aws",
        api="messages",
        priced_as="aws",
        quirks=Quirks(key_header="Authorization"),
    ),
    Backend(
        "vertex",
        "Claude on Google Vertex AI",
        "https://aiplatform.googleapis.com/v1",
        "VERTEX_BASE_URL",
        account="google",
        api="messages",
        priced_as="google",
        quirks=Quirks(key_header="Authorization"),
    ),
    _hosted("opencode", "OpenCode Zen", "https://opencode.ai/zen/v1", quirks=_OPENCODE),
    _hosted(
        "opencode-go",
        "OpenCode Go",
        "https://opencode.ai/zen/go/v1",
        key_variable="OPENCODE_API_KEY",
        quirks=replace(_OPENCODE, api_by_model=(*_OPENCODE.api_by_model, (r"^(minimax|qwen)", "messages"))),
    ),
    _hosted("zai", "Z.AI", "https://api.z.ai/api/paas/v4"),
    _hosted(
        "zai-coding-plan",
        "Z.AI Coding Plan",
        "https://api.z.ai/api/coding/paas/v4",
        key_variable="ZAI_API_KEY",
    ),
    _hosted(
        "moonshot",
        "Moonshot (Kimi)",
        "https://api.moonshot.ai/v1",
        priced_as="moonshotai",
        quirks=_THINKS_IN_EVERY_REPLY,
    ),
    _hosted("minimax", "MiniMax", "https://api.minimax.io/anthropic/v1", api="messages"),
    _hosted("cerebras", "Cerebras", "https://api.cerebras.ai/v1", quirks=_REFUSES_REASONING),
    _hosted("together", "Together AI", "https://api.together.ai/v1"),
    _hosted("fireworks", "Fireworks AI", "https://api.fireworks.ai/inference/v1"),
    _hosted("nvidia", "NVIDIA", "https://integrate.api.nvidia.com/v1"),
    Backend("compatible", "Another compatible server", "", "TINYHARNESS_BASE_URL", "TINYHARNESS_API_KEY"),
)

BACKENDS = {backend.name: backend for backend in _TABLE}
BACKEND_NAMES = {alias: backend.name for backend in _TABLE for alias in (backend.name, *backend.aliases)}
URL_VARIABLES = frozenset(backend.url_variable for backend in _TABLE if backend.url_variable)
_KEY_VARIABLES = frozenset(backend.key_variable for backend in _TABLE if backend.key_variable)
_AZURE = re.compile(
    r"https://[\w-]+\.(openai\.azure|cognitiveservices\.azure|services\.ai\.azure)\.com(?=/|$)"
)


def is_key_variable(name: str) -> bool:
    return name in _KEY_VARIABLES or name.startswith(CUSTOM_KEY_PREFIX)


def canonical_url(url: str) -> str:
    """Gives each server's URL one spelling, since keys are stored by URL."""
    url = url.strip().rstrip("/")
    if azure := _AZURE.match(url):
        # The portal shows a deployment's URL with an API version. The v1 API needs neither.
        is_openai = url == azure[0] or url.startswith(f"{azure[0]}/openai")
        return f"{azure[0]}/openai/v1" if is_openai else url
    return url


def main_address(url: str) -> str:
    """Google serves Gemini's own API and chat completions at two addresses, which take the same key."""
    gemini = BACKENDS["gemini"].base_url
    return gemini if url == f"{gemini}/openai" else url


def _quirks_at(url: str) -> Quirks:
    """The quirks of a built-in server that the user has set up under a name of their own."""
    if _AZURE.match(url):
        return BACKENDS["azure"].quirks
    host = urlsplit(url).hostname
    hosted = (backend for backend in _TABLE if backend.needs_key)
    return next(
        (backend.quirks for backend in hosted if urlsplit(backend.base_url).hostname == host), Quirks()
    )


class CloudAccess(msgspec.Struct, frozen=True):
    """The credentials and region that a cloud's own SDK found for the user."""

    region: str
    project: str = ""
    key_id: str = ""
    secret: str = ""
    token: str = ""
    expires: float | None = None
    """Seconds since the Unix epoch."""


class Endpoint(msgspec.Struct, frozen=True):
    """A server and its credentials. It travels on pipes and is never recorded."""

    backend: Backend
    base_url: str
    key: str | None = None
    account_id: str | None = None
    """The ChatGPT account that the key belongs to."""
    headers: tuple[tuple[str, str], ...] = ()
    cloud: CloudAccess | None = None

    def quirks_for(self, model: str) -> Quirks:
        """Some quirks come from a model's maker or its chat template, so they hold on every server."""
        quirks = self.backend.quirks if self.backend.quirks != Quirks() else _quirks_at(self.base_url)
        for pattern, fields in _QUIRKS_OF_MODELS.items():
            if re.search(pattern, model, re.IGNORECASE):
                quirks = replace(quirks, **fields)
        return quirks

    def api_for(self, model: str) -> Api:
        by_model = self.quirks_for(model).api_by_model
        return next((api for pattern, api in by_model if re.search(pattern, model)), self.backend.api)

    def __repr__(self) -> str:
        return f"Endpoint({self.backend.name}, {self.base_url})"
