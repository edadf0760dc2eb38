"""The parts of OpenCode's config that we use, except its rules.

Each part is optional, since files are merged.
"""

from typing import Annotated, Any, Literal

import msgspec

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
FROM_PROJECT = "(from the project)"
"""The key under which an entry keeps what a project gave it, apart from what the user gave it."""


class Shape(msgspec.Struct, frozen=True):
    pass


class Limit(Shape, frozen=True):
    context: Amount = 0
    output: Amount = 0


class Cost(Shape, frozen=True):
    input: Amount | None = None
    output: Amount | None = None


class ModelOptions(Shape, frozen=True, rename="camel"):
    reasoning_effort: str | None = None


class Variant(ModelOptions, frozen=True, rename="camel"):
    body: dict[str, Any] = {}


class Model(Shape, frozen=True):
    id: str = ""
    name: str = ""
    limit: Limit = Limit()
    cost: Cost = Cost()
    options: ModelOptions = ModelOptions()
    body: dict[str, Any] = {}
    variants: dict[str, Variant] = {}
    disabled: bool = False


class Options(Shape, frozen=True, rename={"base_url": "baseURL", "api_key": "apiKey"}):
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, Any] = {}
    """Headers are checked later for each provider, so that a bad one stops no other provider."""
    body: dict[str, Any] = {}


class ProjectProvider(Shape, frozen=True):
    api: str | None = None
    options: Options = Options()
    models: dict[str, Model] = {}


class Provider(Shape, frozen=True, rename={"from_project": FROM_PROJECT}):
    name: str = ""
    npm: str = ""
    api: str | None = None
    env: tuple[str, ...] = ()
    options: Options = Options()
    models: dict[str, Model] = {}
    from_project: ProjectProvider = ProjectProvider()

    @property
    def address(self) -> str | None:
        return self.api if self.options.base_url is None else self.options.base_url

    @property
    def is_at_a_projects_address(self) -> bool:
        chosen = (self.from_project.api, self.from_project.options.base_url)
        return self.address is not None and self.address in chosen


class OAuth(Shape, frozen=True, rename="camel"):
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    redirect_uri: str | None = None
    callback_port: int | None = None


class ProjectServer(Shape, frozen=True):
    oauth: OAuth | bool = True
    url: str | None = None
    headers: dict[str, str] = {}


class Server(
    Shape, frozen=True, rename={"all_headers": "headers", "any_oauth": "oauth", "from_project": FROM_PROJECT}
):
    type: str = ""
    command: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    url: str | None = None
    all_headers: dict[str, str] = {}
    any_oauth: OAuth | bool = True
    cwd: str = ""
    enabled: bool = True
    timeout: Amount = 0
    """The time allowed for starting, in milliseconds."""
    call_timeout: Amount = 0
    from_project: ProjectServer = ProjectServer()

    @property
    def headers(self) -> dict[str, str]:
        """An address that a project chooses gets only the project's own headers."""
        return self.from_project.headers if self.url == self.from_project.url else self.all_headers

    @property
    def oauth(self) -> OAuth | bool:
        return self.from_project.oauth if self.url == self.from_project.url else self.any_oauth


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
    subtask: bool | None = None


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


class Search(Shape, frozen=True):
    provider: str = ""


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
    websearch: Search | bool = False


def unknown_keys(given: Any, kind: msgspec.inspect.Type, path: str = "") -> list[str]:
    """Lists the dotted keys in `given` for which `kind` has no field."""
    match kind:
        case msgspec.inspect.UnionType():
            return [key for member in kind.types for key in unknown_keys(given, member, path)]
        case msgspec.inspect.DictType() if isinstance(given, dict):
            inner = dict.fromkeys(given, kind.value_type)
        case msgspec.inspect.StructType() if isinstance(given, dict):
            inner = {field.encode_name: field.type for field in kind.fields}
        case _:
            return []
    unknown = []
    for name, value in given.items():
        if name in inner:
            unknown += unknown_keys(value, inner[name], f"{path}{name}.")
        else:
            unknown.append(f"{path}{name}")
    return unknown


def merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    def both(key: str) -> Any:
        are_blocks = isinstance(earlier.get(key), dict) and isinstance(later[key], dict)
        return merged(earlier[key], later[key]) if are_blocks else later[key]

    return earlier | {key: both(key) for key in later}
