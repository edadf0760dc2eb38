"""As much of OpenCode's config as has a meaning here, but for its rules.

Each part is optional, since files are merged.
"""

from typing import Annotated, Any, Literal

import msgspec

from protocol.settings import HeaderName, HeaderValue

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Shape(msgspec.Struct, frozen=True):
    pass


class Limit(Shape, frozen=True):
    context: Amount = 0
    output: Amount = 0


class Cost(Shape, frozen=True):
    input: Amount | None = None
    output: Amount | None = None


class Model(Shape, frozen=True):
    id: str = ""
    name: str = ""
    limit: Limit = Limit()
    cost: Cost = Cost()


class Options(Shape, frozen=True, rename={"base_url": "baseURL", "api_key": "apiKey"}):
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[HeaderName, HeaderValue] = {}


class Provider(Shape, frozen=True):
    name: str = ""
    npm: str = ""
    api: str | None = None
    env: tuple[str, ...] = ()
    options: Options = Options()
    models: dict[str, Model] = {}


class Server(Shape, frozen=True):
    type: str = ""
    command: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    enabled: bool = True
    timeout: Amount = 0
    """In milliseconds."""


class Formatter(Shape, frozen=True):
    command: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    extensions: tuple[str, ...] = ()
    disabled: bool = False


class Command(Shape, frozen=True):
    template: str = ""
    description: str | None = None
    agent: str | None = None
    model: str | None = None


class Agent(Shape, frozen=True, rename="camel"):
    description: str | None = None
    prompt: str = ""
    model: str | None = None
    mode: Literal["primary", "subagent", "all"] = "all"
    steps: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_steps: Annotated[int, msgspec.Meta(ge=1)] | None = None
    disable: bool = False


class Skills(Shape, frozen=True):
    paths: tuple[str, ...] = ()


class Config(Shape, frozen=True):
    model: str | None = None
    small_model: str | None = None
    default_agent: str | None = None
    provider: dict[str, Provider] = {}
    enabled_providers: tuple[str, ...] | None = None
    disabled_providers: tuple[str, ...] = ()
    mcp: dict[str, Server] = {}
    formatter: bool | dict[str, Formatter] = False
    command: dict[str, Command] = {}
    agent: dict[str, Agent] = {}
    instructions: tuple[str, ...] = ()
    skills: Skills = Skills()


def unknown_keys(given: Any, kind: msgspec.inspect.Type, path: str = "") -> list[str]:
    """Those that no shape has a field for."""
    match kind:
        case msgspec.inspect.UnionType():
            return [key for each in kind.types for key in unknown_keys(given, each, path)]
        case msgspec.inspect.DictType() if isinstance(given, dict):
            inner = dict.fromkeys(given, kind.value_type)
        case msgspec.inspect.StructType() if isinstance(given, dict):
            inner = {field.encode_name: field.type for field in kind.fields}
        case _:
            return []
    return [
        key
        for name, value in given.items()
        for key in (
            unknown_keys(value, inner[name], f"{path}{name}.") if name in inner else [f"{path}{name}"]
        )
    ]
