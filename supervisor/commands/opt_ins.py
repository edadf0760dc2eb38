"""`/websearch` and `/formatters`: two things that stay off until the user switches them on."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from protocol.search_services import SEARCH_SERVICES, SearchService
from protocol.views import CommandResult
from supervisor.api.user_settings import save_setting
from supervisor.commands.invocation import Invocation, SlashCommand, text_result
from supervisor.config import project_approvals, project_formatters
from supervisor.config.layers import checked_url

_SEARCHES: dict[str, str] = {
    "provider": "Use the search of the model's provider, where it has one",
    **{
        str(name): f"Use {service.label}, where the provider's is not used"
        for name, service in SEARCH_SERVICES.items()
    },
    "off": "Switch it off",
}


async def websearch(invocation: Invocation) -> CommandResult:
    if invocation.verb not in ("", *_SEARCHES):
        raise invocation.usage_error()
    saved: dict[str, Any] = invocation.settings().saved.get("webSearch", {})
    service = next((found for name, found in SEARCH_SERVICES.items() if name == invocation.verb), None)
    if service:
        chosen = {"service": invocation.verb, **_ask_how_to_reach(invocation, service)}
        saved = {key: value for key, value in saved.items() if key != "url"} | chosen
    elif invocation.verb:
        saved = (
            saved | {"useProvider": True}
            if invocation.verb == "provider"
            else {"useProvider": False, "service": None}
        )
    if invocation.verb:
        save_setting(invocation.context, "webSearch", saved)
    settings = invocation.settings().settings
    if settings.search_address:
        return text_result(
            f"The model can search the web through {settings.search_address}, when you allow it."
        )
    lacking = (
        f"{settings.server.label} has no search of its own. " if settings.web_search.use_provider else ""
    )
    return text_result(
        f"{lacking}The model cannot search the web. Choose with /websearch {'|'.join(_SEARCHES)}."
    )


def _ask_how_to_reach(invocation: Invocation, service: SearchService) -> dict[str, str]:
    if not service.url:
        return {"url": checked_url(invocation.rest or invocation.ask("Its address?"), "The address")}
    keys = invocation.service.keys
    if not invocation.service.environment_of(invocation.context.caller).get(service.key_variable):
        keys.remember(service.url, invocation.ask(f"The key for {service.url}?", secret=True).strip())
        keys.store(service.url)
    return {}


async def formatters(invocation: Invocation) -> CommandResult:
    if invocation.verb not in ("", "on", "off"):
        raise invocation.usage_error()
    home = invocation.service.home
    state = invocation.state
    if invocation.verb:
        present = project_approvals.kept(home, state.origin.project)
        chosen = replace(present, formatters="on" if invocation.verb == "on" else "off")
        project_approvals.keep(home, state.origin.project, chosen)
    settings = invocation.settings().settings
    lines = [f"After an edit of {pattern}: {command}" for pattern, command in settings.formatters.items()]
    other = "any other " if settings.formatters else ""
    lines += [
        f"After an edit of {other}{pattern}: {command}"
        for pattern, command in settings.found_formatters.items()
        if pattern not in settings.formatters
    ]
    in_use = {*settings.formatters.values(), *settings.found_formatters.values()}
    found = project_formatters.found_in(
        Path(state.origin.project), Path(state.folder), invocation.session.search_path
    )
    unused = [formatter.name for formatter in found if not any(formatter.command in used for used in in_use)]
    offer = (
        f"The project is set up for {', '.join(unused)}. /formatters on uses that."
        if unused and invocation.verb != "on"
        else ""
    )
    lacking = [
        f"The project is set up for {name}, but this session lacks it. /prepare installs dependencies here."
        for name in project_formatters.lacking(Path(state.origin.project), found)
        if invocation.verb != "off"
    ]
    return text_result(*(lines or ["No formatter runs after an edit."]), offer, *lacking)


COMMANDS = (
    SlashCommand(
        "/websearch",
        "Show or choose how the model searches the web",
        websearch,
        "[provider|searxng URL|brave|exa|tavily|off]",
        _SEARCHES,
    ),
    SlashCommand(
        "/formatters",
        "Show the formatters, or use those that the project is set up for",
        formatters,
        "[on|off]",
        {"on": "Run them after each edit, in all of the project's sessions", "off": "Do not run them"},
    ),
)
