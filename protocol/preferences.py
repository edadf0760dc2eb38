"""The settings that no turn depends on, and that are therefore never recorded with one."""

from typing import Annotated, Any, Literal, get_args

import msgspec

from protocol.settings import Amount, Count, Effort, Seconds, Settings

MergeStyle = Literal["merge", "rebase", "squash"]
MERGE_STYLES: dict[MergeStyle, str] = {
    "merge": "Keep the commits, and add a merge commit if your branch has moved",
    "rebase": "Put the commits on top of your branch, with no merge commit",
    "squash": "Make one commit of them all",
}


class Display(msgspec.Struct, frozen=True, rename="camel"):
    tool_display: Literal["emoji", "grouped", "minimal", "hidden", "verbose"] = "grouped"
    input_style: Literal["block", "bordered", "plain"] = "bordered"
    loader_text: str = "Thinking"
    loader_style: Literal["gradient", "spinner", "minimal"] = "spinner"
    reasoning: bool = False
    trace: bool = False
    show_banner: bool = True
    color: Literal["auto", "always", "never"] = "auto"
    ascii: bool = False
    vi_keys: bool = False


class History(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    max_entries: Count = 200
    path: str | None = None


class OAuthClient(msgspec.Struct, frozen=True, rename="camel"):
    """Most servers need none of this: a client is registered with them when the user signs in."""

    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    redirect_uri: str | None = None


class McpServer(msgspec.Struct, frozen=True, rename="camel"):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    loopback: bool = False
    """Its `localhost` is the session's, so that it can reach a dev server there."""
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: OAuthClient | bool = True
    enabled: bool = True
    start_timeout_sec: Seconds = 30
    call_timeout_sec: Seconds = 120

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either `command` or `url`")
        texts = [self.command or "", self.cwd, *self.args, *self.env, *self.env.values()]
        if any("\0" in text for text in texts) or any("=" in name for name in self.env):
            raise ValueError("A command or variable cannot hold a NUL, nor a variable's name `=`")

    @property
    def oauth_client(self) -> OAuthClient | None:
        """None if the user cannot sign in to this server."""
        has_a_key = "authorization" in map(str.lower, self.headers)
        if not self.url or has_a_key or self.oauth is False:
            return None
        return OAuthClient() if self.oauth is True else self.oauth


_EFFORTS = {
    **dict.fromkeys(("off", "disabled"), "none"),
    **dict.fromkeys(("x-high", "extra-high", "extra_high", "extra high"), "xhigh"),
    **dict.fromkeys(("maximum", "highest"), "max"),
    "min": "minimal",
    "med": "medium",
    **{level: level for level in get_args(Effort)},
}


def effort_named(name: str | None) -> str | None:
    return _EFFORTS.get((name or "default").strip().lower())


class ModelRef(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    backend: str
    model: str
    effort: str | None = None
    thinking_depth: Any = None
    notes: str | None = None

    def __post_init__(self) -> None:
        if effort_named(self.effort) is None:
            raise ValueError(f"The effort {self.effort!r} is not one of {', '.join(get_args(Effort))}")

    def __str__(self) -> str:
        return f"{self.backend}:{self.model}{f' ({self.effort} effort)' if self.effort else ''}"

    def as_overrides(self, settings: Settings) -> dict[str, Any]:
        return {
            "backend": settings.backend_named(self.backend),
            "modelOverride": self.model,
            "effort": effort_named(self.effort),
        }


class Tiers(msgspec.Struct, frozen=True):
    low: ModelRef | None = None
    medium: ModelRef | None = None
    high: ModelRef | None = None


class Reviewers(msgspec.Struct, frozen=True):
    play: ModelRef | None = None
    production: ModelRef | None = None


class ModelSystem(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = False
    planner: ModelRef | None = None
    selector: ModelRef | None = None
    orchestrators: Tiers = Tiers()
    coders: Tiers = Tiers()
    reviewers: Reviewers = Reviewers()
    security_reviewer: ModelRef | None = None
    allow_cloud: bool = False


class Paths(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    max_paths: Count = 5


class Fix(msgspec.Struct, frozen=True, rename="camel"):
    max_attempts: Count = 5


class Iterate(msgspec.Struct, frozen=True, rename="camel"):
    max_iters: Count = 6
    evaluator_model: str | None = None


class Auto(msgspec.Struct, frozen=True, rename="camel"):
    max_rounds: Count = 12
    budget_usd: Amount | None = None
    reset_ratio: Annotated[float, msgspec.Meta(ge=0.5, le=0.95)] = 0.75
    deadline: Annotated[str, msgspec.Meta(pattern=r"^\d{1,9}[hms]$")] | None = None


class Scorecard(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    quality_threshold: Annotated[int, msgspec.Meta(ge=0, le=100)] = 80
    nudge_min_turns: Annotated[int, msgspec.Meta(ge=0)] = 3
    folder: str | None = None


class Fable(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool = True
    weekly_token_budget: Count | None = None
    cap_share: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = 0.5
    week_starts_on: Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"] = (
        "monday"
    )
    fable_model_matches: tuple[str, ...] = ("fable",)
    claude_model_matches: tuple[str, ...] = ("anthropic/", "claude", "fable")


class Inherit(msgspec.Struct, frozen=True):
    opencode: bool = True
    smallharness: bool = True


class Voice(msgspec.Struct, frozen=True, rename="camel"):
    base_url: str | None = None
    model: str = "whisper-1"
    local_model: str | None = None
    language: Annotated[str, msgspec.Meta(pattern=r"^[a-z]{2,3}$")] | None = None

    def __post_init__(self) -> None:
        if self.base_url and self.local_model:
            raise ValueError("Give either `baseUrl` or `localModel`")


class Telegram(msgspec.Struct, frozen=True, rename="camel"):
    api_url: str = "https://api.telegram.org"
    allowed_users: tuple[Count, ...] = ()
    voice: Voice = Voice()


class Limits(msgspec.Struct, frozen=True, rename="camel"):
    """A session's commands are killed when they pass these limits."""

    memory_percent: Annotated[float, msgspec.Meta(gt=0, le=100)] = 80
    free_gib: Annotated[float, msgspec.Meta(ge=0)] = 1
    free_percent: Annotated[float, msgspec.Meta(ge=0, le=100)] = 2
    """Applies in place of `free_gib` on a disk where it is the smaller amount."""


class Config(Settings, frozen=True, rename="camel"):
    """All that a config file can hold."""

    display: Display = Display()
    history: History = History()
    slash_commands: bool = True
    warmup: bool = True
    model_system: ModelSystem = ModelSystem()
    paths: Paths = Paths()
    fix: Fix = Fix()
    iterate: Iterate = Iterate()
    auto: Auto = Auto()
    scorecard: Scorecard = Scorecard()
    fable: Fable = Fable()
    inherit: Inherit = Inherit()
    telegram: Telegram = Telegram()
    limits: Limits = Limits()
    max_turns: Annotated[int, msgspec.Meta(ge=1)] = 16
    live_projects: tuple[str, ...] = ()
    hooks: dict[str, Any] = {}
    mcp_servers: dict[str, McpServer] = {}
    grants: dict[str, tuple[str, ...]] = {}
    """The extra folders in which an MCP server or a hook may write, by server name or hook key."""

    def turn_settings(self) -> Settings:
        return Settings(*(getattr(self, name) for name in Settings.__struct_fields__))
