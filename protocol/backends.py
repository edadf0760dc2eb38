"""The model servers that can be named, and the variables that configure each."""

import msgspec


class Backend(msgspec.Struct, frozen=True):
    name: str
    label: str
    base_url: str
    default_model: str
    url_variable: str | None = None
    key_variable: str | None = None
    needs_key: bool = False
    local: bool = False
    aliases: tuple[str, ...] = ()


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("ollama", "Ollama", "http://localhost:11434/v1", "qwen2.5:7b", "OLLAMA_BASE_URL", local=True),
        Backend(
            "lm-studio",
            "LM Studio",
            "http://localhost:1234/v1",
            "qwen2.5-coder-7b-instruct",
            "LM_STUDIO_BASE_URL",
            local=True,
        ),
        Backend(
            "llamacpp",
            "llama.cpp",
            "http://localhost:8080/v1",
            "gpt-3.5-turbo",
            "LLAMACPP_BASE_URL",
            "LLAMACPP_API_KEY",
            local=True,
            aliases=("llama-cpp", "llama.cpp"),
        ),
        Backend(
            "mlx",
            "MLX",
            "http://localhost:8080/v1",
            "mlx-community/Qwen2.5-Coder-7B-Instruct-4bit",
            "MLX_BASE_URL",
            local=True,
        ),
        Backend(
            "openai",
            "OpenAI",
            "https://api.openai.com/v1",
            "gpt-4o-mini",
            "OPENAI_BASE_URL",
            "OPENAI_API_KEY",
            needs_key=True,
            aliases=("open-ai",),
        ),
        Backend(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "qwen/qwen-2.5-coder-32b-instruct",
            key_variable="OPENROUTER_API_KEY",
            needs_key=True,
        ),
        Backend(
            "compatible", "Another compatible server", "", "", "TINYHARNESS_BASE_URL", "TINYHARNESS_API_KEY"
        ),
    )
}

KEY_VARIABLES = frozenset(b.key_variable for b in BACKENDS.values() if b.key_variable)
URL_VARIABLES = frozenset(b.url_variable for b in BACKENDS.values() if b.url_variable)


class Endpoint(msgspec.Struct, frozen=True):
    """A server and its key. It travels on pipes and is never recorded."""

    backend: str
    base_url: str
    key: str | None = None

    def __repr__(self) -> str:
        return f"Endpoint({self.backend}, {self.base_url})"
