"""The effective, non-secret settings of a turn. They are recorded with its prompt."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from protocol.backends import BACKENDS, KEY_VARIABLES, URL_VARIABLES
from protocol.tools import TOOLS

ApprovalPolicy = Literal["always", "dangerous-only", "never"]
Mode = Literal["explore", "edit", "ship", "review", "custom"]
Seconds = Annotated[float, Meta(gt=0)]


class ProviderSettings(msgspec.Struct, frozen=True, rename="camel"):
    idle_timeout_sec: Seconds = 120
    max_retries: Annotated[int, Meta(ge=0)] = 3


class Rules(msgspec.Struct, frozen=True):
    """Each is a tool's name or `network`, alone or followed by `:` and a command prefix or a path pattern."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class CommitSettings(msgspec.Struct, frozen=True, rename="camel"):
    """The projects, by path, whose commits may have more than the usual sandbox gives."""

    network: tuple[str, ...] = ()
    signing_agent: tuple[str, ...] = ()


class CheckpointSettings(msgspec.Struct, frozen=True, rename="camel"):
    keep_days: Annotated[float, Meta(ge=0)] = 30
    keep_gib: Annotated[float, Meta(ge=0)] = 20
    """For each project."""
    max_files: Annotated[int, Meta(ge=1)] = 2_000_000
    max_gib: Annotated[float, Meta(gt=0)] = 100
    """For one worktree."""


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    backend: str = "ollama"
    base_url: str | None = None
    model_override: str | None = None
    mode: Mode = "custom"
    approval_policy: ApprovalPolicy = "always"
    outside_workspace: Literal["prompt", "deny", "allow"] = "prompt"
    tools: tuple[str, ...] = tuple(TOOLS)
    max_steps: Annotated[int, Meta(ge=1)] = 200
    system_prompt: str | None = None
    rules: Rules = Rules()
    commit: CommitSettings = CommitSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    provider: ProviderSettings = ProviderSettings()
    worker_timeout_sec: Annotated[float, Meta(ge=2)] = 30

    @property
    def model(self) -> str:
        return self.model_override or BACKENDS[self.backend].default_model

    @property
    def url(self) -> str:
        return self.base_url or BACKENDS[self.backend].base_url


SETTING_VARIABLES = {
    "BACKEND": "backend",
    "AGENT_MODEL": "modelOverride",
    "AGENT_MAX_STEPS": "maxSteps",
    "APPROVAL_POLICY": "approvalPolicy",
    "AGENT_TOOLS": "tools",
    "OUTSIDE_WORKSPACE": "outsideWorkspace",
    "SMALL_HARNESS_MODE": "mode",
}
_CLIENT_VARIABLES = frozenset({*SETTING_VARIABLES, *URL_VARIABLES, *KEY_VARIABLES, "PATH"})


def client_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The part of an environment that a command-line client sends along with its requests."""
    chosen = {name: environment.get(name, "").strip() for name in sorted(_CLIENT_VARIABLES)}
    return {name: value for name, value in chosen.items() if value}
