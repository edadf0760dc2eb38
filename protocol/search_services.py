"""The services that `web_search` can use, and the setting that chooses one."""

from typing import Literal, NamedTuple

import msgspec

ServiceName = Literal["searxng", "brave", "exa", "tavily"]


class SearchService(NamedTuple):
    label: str
    url: str
    """Empty for one that the user hosts."""
    key_variable: str


SEARCH_SERVICES: dict[ServiceName, SearchService] = {
    "searxng": SearchService("SearXNG", "", ""),
    "brave": SearchService("Brave", "https://api.search.brave.com", "BRAVE_API_KEY"),
    "exa": SearchService("Exa", "https://api.exa.ai", "EXA_API_KEY"),
    "tavily": SearchService("Tavily", "https://api.tavily.com", "TAVILY_API_KEY"),
}


class SearchSettings(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    use_provider: bool = False
    """Where the model's provider has a search of its own, it is used in place of the service."""
    service: ServiceName | None = None
    url: str | None = None

    @property
    def address(self) -> str:
        return self.url or (SEARCH_SERVICES[self.service].url if self.service else "")
