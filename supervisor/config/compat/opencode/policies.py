"""OpenCode's policies on providers, MCP servers and skills, applied to the settings."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from protocol.preferences import Config
from protocol.settings import Candidate, PermissionRule
from supervisor.config.compat.opencode.providers import Providers
from supervisor.config.compat.opencode.rule_syntax import Rules, Statement
from supervisor.policy.permissions import matches

NOT_IN_USE = ("integration.connect", "plugin.use")
"""These policy actions govern features that we do not have."""


class Policies:
    def __init__(self, lists: Sequence[Sequence[Statement]], providers: Providers) -> None:
        """There is one list for each file or agent, and none can lift another's denial."""
        self._lists = lists
        self._providers = providers

    def _denial(self, action: str, names: Collection[str]) -> Statement | None:
        for statements in self._lists:
            matching = (found for found in reversed(statements) if _covers(found, action, names))
            last = next(matching, None)
            if last and last.denies:
                return last
        return None

    def _reason_to_deny(self, backend: str) -> str | None:
        names = self._providers.names_of(backend)
        denial = self._denial("provider.use", names) or self._denial("integration.use", names)
        return f"{denial.source.place(denial.key)} denies the provider {names[0]}" if denial else None

    def skill_rules(self) -> Iterator[Rules]:
        for statements in self._lists:
            yield tuple(
                PermissionRule("skill", statement.resource, "deny" if statement.denies else "default")
                for statement in statements
                if statement.action == "skill.use"
            )

    def without_denied_servers(self, settings: Config) -> Config:
        servers = settings.mcp_servers
        allowed = {name: server for name, server in servers.items() if not self._denial("mcp.use", [name])}
        return replace(settings, mcp_servers=allowed)

    def without_denied_searches(self, settings: Config) -> Config:
        search = settings.web_search
        if search.use_provider and self._denial("websearch.use", self._providers.names_of(settings.backend)):
            search = replace(search, use_provider=False)
        if search.service and self._denial("websearch.use", [search.service]):
            search = replace(search, service=None, url=None)
        return replace(settings, web_search=search)

    def without_denied_tiers(self, settings: Config) -> Config:
        """Routing passes over a model whose provider is denied."""
        if settings.routing is None:
            return settings

        def checked(candidate: Candidate) -> Candidate:
            return replace(candidate, barred=candidate.barred or self._reason_to_deny(candidate.backend))

        tiers = {tier: checked(candidate) for tier, candidate in settings.routing.tiers.items()}
        selector = settings.routing.selector and checked(settings.routing.selector)
        settings = replace(settings, routing=replace(settings.routing, tiers=tiers, selector=selector))
        usable = [candidate for candidate in tiers.values() if not candidate.barred]
        if settings.is_routed and usable and self._reason_to_deny(settings.backend):
            return usable[0].applied_to(settings)
        return settings

    def with_denied_backends(self, settings: Config) -> Config:
        """Records why backends are denied. Only their use is refused, so the settings can be changed."""
        reasons = {backend: self._reason_to_deny(backend) for backend in settings.backends}
        return replace(settings, denied_backends={name: why for name, why in reasons.items() if why})


def _covers(statement: Statement, action: str, names: Collection[str]) -> bool:
    # We cannot tell which account a key belongs to, so the denial of one account covers them all.
    is_of_an_account = statement.denies and action == "integration.use"
    pattern = statement.resource.partition("#")[0] if is_of_an_account else statement.resource
    return statement.action == action and any(matches(name.lower(), pattern.lower()) for name in names)
