"""How much of the model's window the next request would use."""

from msgspec.structs import replace

from protocol.session import Session
from protocol.views import ContextView
from supervisor.agent.model import model_request
from supervisor.agent.model.instructions import gather
from supervisor.config.resolve import Resolved
from supervisor.service import Service


def measure(service: Service, state: Session, resolved: Resolved) -> ContextView:
    state = replace(state, instructions=gather(service, state, resolved).instructions)
    settings = resolved.settings
    parts = model_request.breakdown(state, settings)
    limit = model_request.limit(state, settings, service.known_model(settings).info.window)
    compacts = settings.context.auto_compact is not False
    threshold = int(limit * settings.context.compact_threshold) if limit and compacts else None
    return ContextView(tokens=sum(parts.values()), parts=parts, limit=limit, compacts_at=threshold)
