"""Turning `modelSystem` into the models among which a turn may be routed."""

from collections.abc import Callable, Mapping
from typing import cast

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.preferences import Config, ModelRef, effort_named
from protocol.session import Session
from protocol.settings import Candidate, Effort, ModelSettings, Routing
from supervisor.config.layers import Layer, checked_url
from supervisor.config.tier_order import TIERS, nearest, previous_turn

CHOSEN = "you chose it"
_TO_THE_CLOUD = "it is a cloud model, and modelSystem.allowCloud is off"


def with_routing(
    settings: Config,
    session: Session | None,
    layers: list[Layer],
    variables: Mapping[str, str],
    has_key: Callable[[str], bool],
) -> Config:
    """Adds the routing table.

    The last route's model serves until a turn's own route is chosen, and for every turn that is not a prompt.
    """
    system = settings.model_system
    refs = {tier: ref for tier in TIERS if (ref := getattr(system.coders, tier))}
    if not (system.enabled and refs):
        return settings
    chosen = {key for layer in layers if layer.is_explicit for key in layer.values}
    last = previous_turn(session) if session else None
    servers = [settings.backends.get(settings.backend_named(ref.backend)) for ref in refs.values()]
    is_local = any(server and server.local for server in (*servers, last.settings.server if last else None))

    def candidate(ref: ModelRef) -> Candidate:
        name = settings.backend_named(ref.backend)
        server = settings.backends.get(name)
        if server is None:
            raise Refusal(
                Code.BAD_CONFIG, f"modelSystem names {ref.backend[:60]!r}, which is no backend. Correct it."
            )
        given = variables.get(server.url_variable or "")
        usual = settings.url if name == settings.backend else server.base_url
        url = checked_url(given, server.url_variable or "") if given else usual
        is_lacking = not url or ((server.needs_key or server.account == "chatgpt") and not has_key(url))
        barred = None
        if is_local and not server.local and not system.allow_cloud:
            barred = _TO_THE_CLOUD
        elif is_lacking:
            barred = "it has no key or no address"
        effort = settings.effort
        if ref.effort and "effort" not in chosen:
            effort = cast(Effort, effort_named(ref.effort))
        return Candidate(
            name,
            url,
            ref.model,
            effort,
            settings.providers[name].for_journal() if name in settings.providers else None,
            settings.models.get(ref.model, ModelSettings()),
            has_key(url),
            barred,
        )

    routing = Routing(
        {tier: candidate(ref) for tier, ref in refs.items()},
        candidate(system.selector) if system.selector else None,
        fixed_effort="effort" in chosen,
    )
    if not chosen.isdisjoint(("backend", "modelOverride")):
        return replace(settings, routing=replace(routing, bypassed=CHOSEN))
    usable = (routing.tiers[tier] for tier in nearest((last and last.tier) or "medium", routing.tiers))
    if first := next((option for option in usable if not option.barred), None):
        return first.applied_to(replace(settings, routing=routing))
    why = next(iter(routing.tiers.values())).barred
    if last and last.settings.server.local:  # The usual model may be in the cloud as well.
        previous = last.settings
        settings = Candidate(
            previous.backend, previous.url, previous.model, previous.effort, facts=previous.model_settings
        ).applied_to(settings)
    return replace(settings, routing=replace(routing, bypassed=f"no tier can be used: {why}"))
