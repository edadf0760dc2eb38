"""The effective, non-secret settings of a turn. They are recorded with its prompt."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from protocol.approval_levels import ApprovalPolicy
from protocol.backends import (
    BACKEND_NAMES,
    BACKENDS,
    URL_VARIABLES,
    Api,
    Backend,
    canonical_url,
    custom_key_variable,
    is_key_variable,
)
from protocol.models import Price
from protocol.search_services import SearchSettings
from protocol.tools import DEFAULT_TOOLS

OutsideWorkspace = Literal["prompt", "deny", "allow"]
Mode = Literal["explore", "edit", "ship", "review", "custom"]
Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]
Tier = Literal["low", "medium", "high"]
Seconds = Annotated[float, Meta(gt=0)]
Amount = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
HeaderName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
HeaderValue = Annotated[str, Meta(pattern=r"\A([!-~]([ -~]*[!-~])?)?\Z")]
# Azure calls an old model gpt-35-turbo.
_TRAINED_ON_PATCHES = re.compile(r"(?i)\b(gpt-([5-9]|1\d)|codex)\b")
_RESERVED_OPTIONS = "model messages input contents system instructions tools stream truncate shift"


class ModelSettings(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The user's settings for one model. They override the server and the price list."""

    context_tokens: Count | None = None
    max_tokens: Count | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    input_usd: Amount | None = None
    """Prices are in US dollars for a million tokens."""
    output_usd: Amount | None = None
    cache_read_usd: Amount | None = None
    cache_write_usd: Amount | None = None
    images: bool | None = None
    api: Api | None = None
    sends_finish_reason: bool = True
    options: dict[str, Any] = {}
    """Extra fields for the body of each request."""

    def __post_init__(self) -> None:
        if reserved := [name for name in _RESERVED_OPTIONS.split() if name in self.options]:
            raise ValueError(f"`{reserved[0]}` is part of the conversation, and cannot be an option")

    @property
    def price(self) -> Price | None:
        if self.input_usd is None or self.output_usd is None:
            return None
        return Price(self.input_usd, self.output_usd)


class CustomProvider(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A server of the user's own. Without a base URL, it only adjusts a built-in backend."""

    base_url: str = ""
    api: Api = "chat"
    model: str = ""
    local: bool = False
    headers: dict[HeaderName, HeaderValue] = {}
    concurrency: Count | None = None

    def as_backend(self, name: str) -> Backend:
        return Backend(
            name,
            name,
            self.base_url,
            key_variable=custom_key_variable(name),
            local=self.local,
            api=self.api,
            custom=True,
            default_model=self.model,
        )

    def for_journal(self) -> "CustomProvider":
        return msgspec.structs.replace(self, headers={})


class ContextSettings(msgspec.Struct, frozen=True, rename="camel"):
    max_messages: Annotated[int, Meta(ge=4, le=80)] | None = None
    max_bytes: Count | None = None
    model_context_tokens: Count | None = None
    auto_compact: bool | None = None
    compact_threshold: Annotated[float, Meta(ge=0.5, le=0.99)] = 0.85
    reserve_ratio: Annotated[float, Meta(ge=0.05, le=0.5)] = 0.25


class Budget(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    turn_tokens: Amount | None = None
    turn_usd: Amount | None = None
    session_tokens: Amount | None = None
    session_usd: Amount | None = None
    day_tokens: Amount | None = None
    day_usd: Amount | None = None

    @property
    def is_set(self) -> bool:
        return self != Budget()


class ProjectMemory(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    auto_inject: bool = True
    auto_index: bool = False
    max_file_bytes: Count = 512 * 1024
    max_injected_bytes: Count = 8192
    allow_cloud_context: bool = False


class RubricSettings(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    rubric_path: str | None = None
    pass_threshold: Annotated[float, Meta(ge=0, le=10)] = 7
    allow_cloud: bool = False
    live_verify: bool = False
    verify_timeout_secs: Count | None = None


class ProviderSettings(msgspec.Struct, frozen=True, rename="camel"):
    idle_timeout_sec: Seconds = 120
    max_retries: Annotated[int, Meta(ge=0)] = 3
    concurrency: Count | None = None
    """How many requests may be in flight at one endpoint."""


class Rules(msgspec.Struct, frozen=True):
    """Each rule is a tool's name, `edit`, `read` or `network`, optionally with `:` and a prefix or path."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class PermissionRule(msgspec.Struct, frozen=True, array_like=True):
    """One of OpenCode's permission rules. `default` leaves the call to our own policy."""

    tool: str
    pattern: str
    action: Literal["allow", "ask", "deny", "default"]


Permissions = tuple[tuple[PermissionRule, ...], ...]
"""One list for each file or agent. Within a list, the last rule that matches wins."""


class CommitSettings(msgspec.Struct, frozen=True, rename="camel"):
    """The projects, by path, whose commits get more access than the usual sandbox gives."""

    network: tuple[str, ...] = ()
    signing_agent: tuple[str, ...] = ()


class CheckpointSettings(msgspec.Struct, frozen=True, rename="camel"):
    keep_days: Annotated[float, Meta(ge=0)] = 30
    keep_gib: Annotated[float, Meta(ge=0)] = 20
    """The limit on one project's checkpoints."""
    max_files: Annotated[int, Meta(ge=1)] = 2_000_000
    max_gib: Annotated[float, Meta(gt=0)] = 100
    """The limit on the size of one worktree."""


class Fusion(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    enabled: bool = False
    analysis_models: Annotated[tuple[str, ...], Meta(max_length=8)] = ()
    judge_model: str | None = None
    max_tool_calls: Annotated[int, Meta(ge=1, le=16)] | None = None


class OpenRouter(msgspec.Struct, frozen=True, omit_defaults=True):
    fusion: Fusion = Fusion()


class Candidate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model that routing may give a turn."""

    backend: str
    url: str
    model: str
    effort: Effort = "default"
    provider: CustomProvider | None = None
    facts: ModelSettings = ModelSettings()
    keyed: bool = False
    barred: str | None = None
    """Why routing must not choose this model."""

    def applied_to(self, settings: "AnySettings") -> "AnySettings":
        return msgspec.structs.replace(
            settings,
            backend=self.backend,
            base_url=self.url,
            model_override=self.model,
            effort=self.effort,
            small_model=settings.small_model if self.backend == settings.backend else None,
            providers=settings.providers | ({self.backend: self.provider} if self.provider else {}),
            models=settings.models | {self.model: self.facts},
        )


class Routing(msgspec.Struct, frozen=True, omit_defaults=True):
    tiers: dict[Tier, Candidate]
    selector: Candidate | None = None
    bypassed: str | None = None
    """Why no tier is used."""
    fixed_effort: bool = False


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    backend: str = "ollama"
    base_url: str | None = None
    model_override: str | None = None
    mode: Mode = "custom"
    approval_policy: ApprovalPolicy = "always"
    outside_workspace: OutsideWorkspace = "prompt"
    tools: tuple[str, ...] = DEFAULT_TOOLS
    max_steps: Annotated[int, Meta(ge=1)] = 200
    system_prompt: str | None = None
    rules: Rules = Rules()
    commit: CommitSettings = CommitSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    provider: ProviderSettings = ProviderSettings()
    worker_timeout_sec: Annotated[float, Meta(ge=2)] = 30
    effort: Effort = "default"
    providers: dict[str, CustomProvider] = {}
    models: dict[str, ModelSettings] = {}
    context: ContextSettings = ContextSettings()
    budget: Budget = Budget()
    project_memory: ProjectMemory = ProjectMemory()
    rubric: RubricSettings = RubricSettings()
    formatters: dict[str, str] = {}
    """For each file pattern, a command that is run after an edit. `{file}` stands for the path."""
    found_formatters: dict[str, str] = {}
    """Those that the project is set up for, for files that `formatters` leaves out. No file can set this."""
    linters: dict[str, str] = {}
    web_search: SearchSettings = SearchSettings()
    openrouter: OpenRouter = OpenRouter()
    agent: str = "build"
    small_model: str | None = None
    permissions: Permissions = ()
    routing: Routing | None = None
    """Derived from `modelSystem`. No file can set it."""
    model_was_picked: bool = False
    """The model is the first that its server offered. No file can set this."""
    denied_backends: dict[str, str] = {}
    """For each backend that an inherited policy denies, the reason. No file can set this."""

    @property
    def is_routed(self) -> bool:
        return self.routing is not None and not self.routing.bypassed

    @property
    def shares_context(self) -> bool:
        """Whether the model may be sent project context that it did not ask for."""
        return self.server.local or self.project_memory.allow_cloud_context

    @property
    def backends(self) -> dict[str, Backend]:
        """Every backend by name. A custom provider replaces a built-in one of the same name."""
        own = {name: custom.as_backend(name) for name, custom in self.providers.items() if custom.base_url}
        return BACKENDS | own

    def backend_named(self, name: str) -> str:
        """The backend's own name, for an alias or another letter case. An unknown name stays as it is."""
        own = {backend.name.lower(): backend.name for backend in self.backends.values() if backend.custom}
        return (BACKEND_NAMES | own).get(name.strip().lower(), name.strip())

    @property
    def server(self) -> Backend:
        return self.backends[self.backend]

    @property
    def model(self) -> str:
        """Empty until a turn has asked a server that picks its own."""
        return self.model_override or self.server.default_model

    def with_picked(self: "AnySettings", model: str) -> "AnySettings":
        return msgspec.structs.replace(self, model_override=model, model_was_picked=True)

    @property
    def model_label(self) -> str:
        return self.model or "the server's first model"

    @property
    def model_settings(self) -> ModelSettings:
        return self.models.get(self.model, ModelSettings())

    @property
    def chosen_concurrency(self) -> int | None:
        own = self.providers.get(self.backend)
        return (own.concurrency if own else None) or self.provider.concurrency

    @property
    def url(self) -> str:
        return canonical_url(self.base_url or self.server.base_url)

    @property
    def searches_with_the_provider(self) -> bool:
        return self.web_search.use_provider and self.server.search_api is not None

    @property
    def search_address(self) -> str:
        """Where a web search goes. Empty until one is set up."""
        return self.url if self.searches_with_the_provider else self.web_search.address

    @property
    def offered_tools(self) -> tuple[str, ...]:
        switched_off = {
            "repo_search": not self.project_memory.enabled,
            "web_search": not self.search_address,
            "critique": not self.rubric.enabled,
            "recall": not (self.project_memory.enabled and self.shares_context),
        }
        added = {
            "process": "shell" in self.tools,
            "apply_patch": "file_edit" in self.tools and _TRAINED_ON_PATCHES.search(self.model),
        }
        chosen = (name for name in self.tools if not switched_off.get(name))
        return tuple(dict.fromkeys([*chosen, *(name for name, is_added in added.items() if is_added)]))

    def for_journal(self) -> "Settings":
        """A copy to journal: without secrets, or the servers and models that the turn cannot use."""
        providers = {name: own.for_journal() for name, own in self.providers.items() if name == self.backend}
        used = (self.model, self.small_model) if self.model else self.models
        models = {name: facts for name, facts in self.models.items() if name in used}
        return msgspec.structs.replace(self, providers=providers, models=models, denied_backends={})


AnySettings = TypeVar("AnySettings", bound=Settings)

SETTING_VARIABLES = {
    "BACKEND": "backend",
    "AGENT_MODEL": "modelOverride",
    "AGENT_MAX_STEPS": "maxSteps",
    "APPROVAL_POLICY": "approvalPolicy",
    "AGENT_TOOLS": "tools",
    "OUTSIDE_WORKSPACE": "outsideWorkspace",
    "AGENT_CONTEXT_MAX_MESSAGES": "context.maxMessages",
    "AGENT_CONTEXT_MAX_BYTES": "context.maxBytes",
    "AGENT_CONTEXT_MODEL_TOKENS": "context.modelContextTokens",
    "AGENT_CONTEXT_AUTO_COMPACT": "context.autoCompact",
    "AGENT_CONTEXT_COMPACT_THRESHOLD": "context.compactThreshold",
    "AGENT_CONTEXT_RESERVE_RATIO": "context.reserveRatio",
    "AGENT_HISTORY": "history.enabled",
    "AGENT_HISTORY_MAX_ENTRIES": "history.maxEntries",
    "WARMUP": "warmup",
    "SMALL_HARNESS_MODE": "mode",
}
_CLIENT_VARIABLES = frozenset({*SETTING_VARIABLES, *URL_VARIABLES, "PATH"})


def client_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The part of an environment that a command-line client sends along with its requests."""
    names = (name for name in sorted(environment) if name in _CLIENT_VARIABLES or is_key_variable(name))
    chosen = {name: environment[name].strip() for name in names}
    return {name: value for name, value in chosen.items() if value}
