"""The orders that make a worker ask a model, or describe one."""

from protocol import history_images
from protocol.backends import Endpoint
from protocol.jobs import Ask, Describe
from protocol.settings import Fusion, Settings
from supervisor.agent.model.model_request import Request, chosen_window
from supervisor.config.known_models import KnownModel

WORKING_FACTOR = 10
"""A model that is loading or thinking may be silent for this many times `provider.idleTimeoutSec`."""


def describe_order(endpoint: Endpoint, settings: Settings) -> Describe:
    return Describe(endpoint, settings.model, settings.model_settings, chosen_window(settings))


def ask_order(
    known: KnownModel, endpoint: Endpoint, settings: Settings, request: Request, conversation: str
) -> Ask:
    left_out = known.images_left_out(settings, request.messages, conversation)
    refused_tools = known.refused_tools.union(known.suspected_tools.get(conversation, ()))
    idle = settings.provider.idle_timeout_sec
    is_main_work = bool(request.tools) or request.purpose in ("turn", "query")
    return Ask(
        endpoint=endpoint,
        model=settings.model,
        info=known.info,
        model_settings=settings.model_settings,
        system=request.system,
        messages=history_images.without_unsupported(request.messages, left_out),
        tools=request.tools,
        added_tools=tuple(tool for tool in request.added_tools if tool.name not in refused_tools),
        searches=request.purpose == "search",
        reply_schema=request.reply_schema,
        effort=settings.effort if is_main_work else "default",
        fusion=settings.openrouter.fusion if request.purpose == "turn" else Fusion(),
        cache_key=conversation,
        input_estimate=request.tokens,
        idle_seconds=idle,
        # A turn can do without its selector, so it does not wait long for one.
        working_seconds=idle * (2 if request.purpose == "route" else WORKING_FACTOR),
    )
