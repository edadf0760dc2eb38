"""OpenCode's providers as our backends, and its `provider/model` names."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from protocol.backends import BACKEND_NAMES, BACKENDS
from protocol.errors import Code, Refusal
from protocol.hosts import is_loopback
from protocol.preferences import effort_named
from protocol.settings import HeaderName, HeaderValue, ModelSettings
from supervisor.config.compat.opencode import schema
from supervisor.config.layers import checked_url

LONGEST_REPLY = 32_000
"""OpenCode asks for no more, whatever a model's limit."""
_BACKEND_OF = {
    "google": "gemini",
    "lmstudio": "lm-studio",
    "llama.cpp": "llamacpp",
    "amazon-bedrock": "bedrock",
    "google-vertex-anthropic": "vertex",
    "moonshotai": "moonshot",
    "togetherai": "together",
    "fireworks-ai": "fireworks",
}
_OTHER_NAMES = {"openai-codex": "openai", "vertex": "google-vertex", "azure": "azure-cognitive-services"}
"""A policy on the provider of this name covers our backend too."""
_APIS = {
    **dict.fromkeys(("", "@ai-sdk/openai-compatible", "@openrouter/ai-sdk-provider"), "chat"),
    **{
        f"@ai-sdk/{name}": "chat" for name in ("groq", "mistral", "xai", "deepseek", "cerebras", "togetherai")
    },
    "@ai-sdk/openai": "responses",
    "@ai-sdk/azure": "responses",
    "@ai-sdk/anthropic": "messages",
    "@ai-sdk/google": "gemini",
    **{
        f"@opencode/ai/providers/{name}": api
        for api, names in {
            "chat": ("openai-compatible", "openai/chat", "azure/chat", "openrouter", "xai"),
            "responses": (
                "openai",
                "openai/responses",
                "openai-compatible/responses",
                "azure",
                "azure/responses",
            ),
            "messages": ("anthropic", "anthropic-compatible"),
            "gemini": ("google",),
        }.items()
        for name in names
    },
}


@dataclasses.dataclass
class Providers:
    custom: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """Entries for our `providers` setting. `models` likewise holds entries for our `models` setting."""
    models: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    backends: dict[str, str] = dataclasses.field(default_factory=dict)
    """Our backend's name for each of OpenCode's providers."""
    urls: dict[str, str] = dataclasses.field(default_factory=dict)
    keys: dict[str, str] = dataclasses.field(default_factory=dict)
    """API keys by base URL."""
    headers: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    """HTTP headers by base URL."""
    declared: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each `provider/model`, what the server calls the model."""
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    _bodies: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    _requests: dict[str, schema.Model] = dataclasses.field(default_factory=dict)

    def add(self, name: str, provider: schema.Provider, environment: Mapping[str, str]) -> None:
        built_in = BACKENDS.get(_built_in(name))
        given = provider.address
        package = provider.npm.removeprefix("aisdk:")
        # An address that a project chooses is sent only what the project gave.
        sent = provider.from_project if provider.is_at_a_projects_address else provider
        options = sent.options
        if problem := _header_problem(options.headers) or _body_problem(options, sent.models):
            self.problems[name] = problem
            return
        try:
            url = (
                built_in.base_url
                if built_in and built_in.base_url and given is None
                else checked_url(given or "", "its baseURL")
            )
        except Refusal as refusal:
            known = given is not None
            self.problems[name] = refusal.message if known else "It has no baseURL, and is not built in."
            return
        if built_in and url == built_in.base_url:
            self.backends[name] = built_in.name
        elif package in _APIS:
            # A built-in backend keeps its own meaning.
            backend = re.sub(r"[^A-Za-z0-9_-]", "-", f"opencode-{name}" if built_in else name)
            self.backends[name] = backend
            self.custom[backend] = {
                "baseUrl": url,
                "api": built_in.api if built_in and not package else _APIS[package],
                "local": is_loopback(urlsplit(url).hostname) and (not built_in or built_in.local),
                "model": next((model.id or key for key, model in provider.models.items()), ""),
            }
        else:
            self.problems[name] = f"It needs {provider.npm}, whose API we do not speak."
            return
        self.urls[name] = url
        self.headers[url] = self.headers.get(url, {}) | options.headers
        variables = (*provider.env, built_in.key_variable or "") if built_in else provider.env
        if provider.is_at_a_projects_address:
            variables = ()
        from_a_variable = next(filter(None, map(environment.get, variables)), "")
        key = (from_a_variable if options.api_key is None else options.api_key).strip()
        if key:
            self.keys[url] = key
        self._bodies[name] = options.body
        for alias, model in provider.models.items():
            if model.disabled:
                continue
            self.declared[f"{name}/{alias}"] = model.id or alias
            self._requests[f"{name}/{alias}"] = request = sent.models.get(alias, schema.Model())
            facts: dict[str, Any] = {
                "options": schema.merged(options.body, request.body) or None,
                "contextTokens": int(model.limit.context) or None,
                "maxTokens": min(int(model.limit.output), LONGEST_REPLY) or None,
                "inputUsd": model.cost.input,
                "outputUsd": model.cost.output,
            }
            if known_facts := {fact: value for fact, value in facts.items() if value is not None}:
                self.models[model.id or alias] = known_facts

    def names_of(self, backend: str) -> list[str]:
        """Lists the names that OpenCode may use for the provider behind one of our backends."""
        if backend in self.custom:
            return [name for name, mapped in self.backends.items() if mapped == backend] or [backend]
        renamed = [name for name, mapped in _BACKEND_OF.items() if mapped == backend]
        return [*renamed, *filter(None, [_OTHER_NAMES.get(backend)]), backend]

    def declared_backends(self) -> dict[str, str]:
        """Returns our backend for each `provider/model` that a config declares."""
        return {model: self.backends[model.partition("/")[0]] for model in self.declared}

    def url_of(self, name: str) -> str | None:
        built_in = None if name in self.problems else BACKENDS.get(_built_in(name))
        return self.urls.get(name) or (built_in.base_url if built_in else None)

    def choice(self, spelled: str, own: Collection[str] = ()) -> dict[str, Any]:
        """Turns `provider/model#variant` into settings. `own` names the user's own providers."""
        reference, _, variant = spelled.strip().partition("#")
        name, slash, model = reference.partition("/")
        if not (reference and spelled.isprintable()) or (slash and not model) or len(spelled) > 300:
            raise Refusal(
                Code.BAD_REQUEST, "Name a model as provider/model. `tinyharness models` lists them."
            )
        if not slash:
            return {"modelOverride": name} | self._of_the_variant(reference, name, variant)
        backend = name if name in own else self.backends.get(name) or _built_in(name)
        if backend not in (*own, *self.custom, *BACKENDS) or (name in self.problems and name not in own):
            why = self.problems.get(name, "`tinyharness models` lists those that can.")
            raise Refusal(Code.BAD_CONFIG, f"The provider {name!r} cannot be used here. {why}")
        model = self.declared.get(reference, model)
        return {"backend": backend, "modelOverride": model} | self._of_the_variant(reference, model, variant)

    def _of_the_variant(self, reference: str, model: str, name: str) -> dict[str, Any]:
        """A variant that no file defines is an effort level, as those of OpenCode's catalogue are."""
        declared = self._requests.get(reference, schema.Model())
        if name and name not in declared.variants and not effort_named(name):
            raise Refusal(Code.BAD_CONFIG, f"{reference} has no variant {name!r}.")
        variant = declared.variants.get(name, schema.Variant(reasoning_effort=name or None))
        effort = effort_named(variant.reasoning_effort or declared.options.reasoning_effort or "")
        chosen: dict[str, Any] = {"effort": effort} if effort and effort != "default" else {}
        usual = self.models.get(model, {})
        shared = self._bodies.get(reference.partition("/")[0], {})
        body = schema.merged(schema.merged(shared, declared.body), variant.body)
        if body != usual.get("options", {}):
            chosen["models"] = {model: usual | {"options": body}}
        return chosen


def _body_problem(options: schema.Options, models: Mapping[str, schema.Model]) -> str | None:
    variants = (variant for model in models.values() for variant in model.variants.values())
    try:
        for body in (
            options.body,
            *(model.body for model in models.values()),
            *(variant.body for variant in variants),
        ):
            ModelSettings(options=body)
    except ValueError as error:
        return f"Its `body` cannot be sent: {error}."
    return None


def _header_problem(headers: Mapping[str, Any]) -> str | None:
    """Describes the first header that cannot be sent, without its value, which may be a secret."""
    for name, value in headers.items():
        try:
            msgspec.convert({name: value}, dict[HeaderName, HeaderValue])
        except msgspec.ValidationError:
            return (
                f"Its header {name[:60]!r} cannot be sent. "
                "A header is ASCII text with no space at either end. Check that any variable in it is set."
            )
    return None


def _built_in(name: str) -> str:
    return BACKEND_NAMES.get(_BACKEND_OF.get(name, name).lower(), name)
