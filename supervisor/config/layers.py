"""One source of settings, checked by itself so that a mistake can be blamed on the right place."""

import dataclasses
import io
import math
import re
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dotenv
import msgspec

from protocol.backends import BACKEND_NAMES, BACKENDS, canonical_url
from protocol.errors import Refusal
from protocol.home import Home
from protocol.preferences import Config
from protocol.settings import SETTING_VARIABLES, CustomProvider
from protocol.tools import SELECTABLE_TOOLS, TOOLS
from protocol.tools.added import ADDED_PREFIXES
from supervisor.config.descriptions import WITHOUT_EFFECT
from supervisor.config.files import JsonFile, mistake, read_json, read_text, split_error
from supervisor.config.flatten import flatten, settable

_RETIRED = {key.lower(): f"it has no effect. {why}" for key, why in WITHOUT_EFFECT.items()}


@dataclasses.dataclass
class Layer:
    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    warnings: list[str] = dataclasses.field(default_factory=list)
    origin: str = ""
    is_explicit: bool = False
    """True if the values were chosen for this session or this prompt, and are not defaults."""


def checked_url(url: str, place: str) -> str:
    url = canonical_url(url)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise mistake(place, "expected a URL such as http://localhost:8080/v1")
    if parts.username or parts.password or parts.query:
        raise mistake(place, "a base URL is recorded with each turn, so it may hold no password or query")
    return url


def checked_layer(
    given: Mapping[str, Any],
    place: Callable[[str], str],
    *,
    strict: bool = True,
    custom: Collection[str] = (),
) -> Layer:
    """Validates and normalizes one source of settings. `custom` names the user's own providers."""
    layer = Layer()
    values = _known_settings(given, Config, "", place, layer.warnings)
    layer.values = values
    try:
        settings = msgspec.convert(values, Config, strict=strict)
    except msgspec.ValidationError as error:
        problem, key = split_error(error)
        raise mistake(place(key), problem) from None
    for key, _, value in flatten(settings, among=values):
        if isinstance(value, float) and not math.isfinite(value):  # A journal could not read it back.
            raise mistake(place(key), "expected a finite number")
    for name, provider in settings.providers.items():
        if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
            raise mistake(place(f"providers.{name}"), "choose a name of letters, digits, `-` and `_`")
        if provider.base_url or name not in BACKENDS:
            url = checked_url(provider.base_url, place(f"providers.{name}.baseUrl"))
            values["providers"][name]["baseUrl"] = url
        elif provider.for_journal() != CustomProvider(concurrency=provider.concurrency):
            raise mistake(
                place(f"providers.{name}"),
                "without a baseUrl, a built-in backend takes only headers and concurrency",
            )
    if "backend" in values:
        names = BACKEND_NAMES | {name.lower(): name for name in (*custom, *settings.providers)}
        name = settings.backend.strip().lower()
        if name not in names:
            known = ", ".join(dict.fromkeys(names.values()))
            raise mistake(place("backend"), f"{settings.backend!r} is not one of {known}")
        values["backend"] = names[name]
    if settings.base_url:
        values["baseUrl"] = checked_url(settings.base_url, place("baseUrl"))
    telegram = values.get("telegram", {})
    for block, key, name in (
        (telegram, "apiUrl", "telegram.apiUrl"),
        (telegram.get("voice", {}), "baseUrl", "telegram.voice.baseUrl"),
        (values.get("webSearch", {}), "url", "webSearch.url"),
    ):
        if block.get(key) is not None:
            block[key] = checked_url(block[key], place(name))
    if settings.web_search.service and not settings.web_search.address:
        raise mistake(place("webSearch.service"), "give the `url` of your own server too")
    for verdict, rules in values.get("rules", {}).items():
        # A deny rule that is misspelt must not pass for one that works.
        values["rules"][verdict] = [_checked_rule(rule, place(f"rules.{verdict}")) for rule in rules]
    if "tools" in values:
        tools = dict.fromkeys(name.strip().lower() for name in settings.tools if name.strip())
        layer.warnings += [
            f"{place('tools')}: there is no tool {name!r}." for name in tools if name not in SELECTABLE_TOOLS
        ]
        values["tools"] = [name for name in tools if name in SELECTABLE_TOOLS]
        if not tools:
            del values["tools"]
    return layer


def _checked_rule(rule: str, place: str) -> str:
    name, colon, pattern = (part.strip() for part in rule.partition(":"))
    if name.startswith(ADDED_PREFIXES) and not colon:
        return name
    only_allows = ("read", "look") if place.endswith("allow") else ()
    if name.lower() not in (*TOOLS, "edit", "network", *only_allows) or (colon and not pattern):
        raise mistake(
            place,
            f"{rule!r} is not a tool's name, `edit` or `network`, alone or followed by `:` and a pattern",
        )
    if name.lower() == "read" and (not pattern.startswith(("/", "~")) or "*" in pattern):
        raise mistake(place, f"{rule!r} must name one file or folder by its full path, as in `read:~/data`")
    if name.lower() in ("shell", "network") and "*" in pattern:
        raise mistake(place, f"{rule!r} has a `*`, but a command is matched by its first words")
    return name.lower() + colon + pattern


def _known_settings(
    given: Mapping[str, Any], kind: Any, prefix: str, place: Callable[[str], str], warnings: list[str]
) -> dict[str, Any]:
    fields = {field.encode_name.lower(): field for field in settable(kind)}
    values = {}
    for key, value in given.items():
        field = fields.get(key.lower())
        if field is None:
            why = _RETIRED.get((prefix + key).lower(), "this version has no such setting, so it is ignored.")
            warnings.append(f"{place(prefix + key)}: {why}")
            continue
        if prefix.lower() == "websearch." and field.name == "service" and isinstance(value, str):
            value = value.strip().lower()
        elif typing.get_origin(field.type) is typing.Literal:
            value = value.strip().lower() if isinstance(value, str) else value
            allowed = typing.get_args(field.type)
            if value not in allowed:
                raise mistake(place(prefix + key), f"{value!r} is not one of {', '.join(allowed)}")
        elif isinstance(field.default, msgspec.Struct) and isinstance(value, dict):
            value = _known_settings(value, field.type, f"{prefix}{key}.", place, warnings)
        elif field.name in ("providers", "models", "mcp_servers") and isinstance(value, dict):
            inner = typing.get_args(field.type)[1]
            value = {
                name: _known_settings(entry, inner, f"{key}.{name}.", place, warnings)
                if isinstance(entry, dict)
                else entry
                for name, entry in value.items()
            }
        values[field.encode_name] = value
    return values


def file_layer(file: JsonFile, custom: Collection[str] = ()) -> Layer:
    return dataclasses.replace(checked_layer(file.values, file.place, custom=custom), origin=str(file.path))


def user_layer(home: Home) -> Layer:
    return file_layer(read_json(home.config_file))


def _variable_layer(name: str, value: str, place: str, custom: Collection[str]) -> Layer:
    key, _, inner = SETTING_VARIABLES[name].partition(".")
    given: object = value
    if name in ("WARMUP", "AGENT_HISTORY"):  # These are on for anything but a plain no.
        given = value.lower() not in ("false", "0")
    if inner:
        given = {inner: given}
    elif key == "tools":
        given = value.split(",")
    return dataclasses.replace(
        checked_layer({key: given}, lambda _: place, strict=False, custom=custom), origin=place
    )


def variables_layers(
    variables: Mapping[str, str], custom: Collection[str], place: str = "", *, lenient: bool = False
) -> list[Layer]:
    """Makes a layer for each variable. The mode comes last, so it overrides the other variables."""
    layers = []
    for name in SETTING_VARIABLES:
        try:
            if value := variables.get(name, "").strip():
                layers.append(_variable_layer(name, value, f"{place}{name}", custom))
                layers[-1].is_explicit = name == "AGENT_MODEL" and not place
        except Refusal as refusal:
            if not lenient:
                raise
            layers.append(
                Layer(warnings=[f"{refusal.message.rpartition('. Correct')[0]}, so it is ignored."])
            )
    return layers


def dotenv_layers(path: Path, custom: Collection[str]) -> list[Layer]:
    """Reads a `.env` file. A bad value only warns, since the project's BACKEND may well be a database."""
    try:
        text = read_text(path, may_guess=True)
    except Refusal as refusal:
        return [Layer(warnings=[refusal.message])]
    found = dotenv.dotenv_values(stream=io.StringIO(text), interpolate=False) if text else {}
    return variables_layers(
        {name: value or "" for name, value in found.items()}, custom, f"{path}, ", lenient=True
    )
