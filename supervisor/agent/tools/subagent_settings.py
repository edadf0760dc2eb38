"""The settings of a subagent: its parent's, with the agent and the model that its call names."""

from msgspec.structs import replace

from protocol.errors import Refusal
from protocol.session import Operation
from protocol.settings import Candidate, Settings
from protocol.tools.outcome import ToolError
from protocol.tools.question import Question
from protocol.tools.task import BUILT_IN_AGENTS, Task
from supervisor.agent.model import prompts
from supervisor.agent.turn.context import TurnContext
from supervisor.config.keys import require_allowed
from supervisor.service import Caller


def of(context: TurnContext, operation: Operation, tool: Task) -> Settings:
    """An agent's permissions are added to the parent's, so they can only forbid more."""
    inherited = context.resolved.inherited
    name = tool.agent_name
    _require_offered(context, operation, name)
    agent = inherited.agents.get(name)
    own = context.turn.settings
    settings = replace(
        own,
        routing=None,
        tools=tuple(offered for offered in own.tools if offered != Question.name),
        permissions=(*own.permissions, *(inherited.permissions(name) if agent else ())),
    )
    if agent and agent.prompt:
        settings = replace(settings, system_prompt=f"{own.system_prompt or prompts.SYSTEM}\n\n{agent.prompt}")
    if agent and (steps := agent.steps or agent.max_steps):
        settings = replace(settings, max_steps=min(steps, own.max_steps))
    model = tool.model or (agent.model if agent else None)
    try:
        return _model_named(context, model).applied_to(settings) if model else settings
    except Refusal as refusal:
        raise ToolError(f"The model {model!r:.100} cannot be used. {refusal.message}") from None


def _require_offered(context: TurnContext, operation: Operation, name: str) -> None:
    """The user may name any agent, and the model those that it was told of."""
    inherited = context.resolved.inherited
    if problem := inherited.unusable.get(f"agent.{name}"):
        raise ToolError(problem)
    listed = [subagent.name for subagent in context.session.state.subagents]
    if name not in (*BUILT_IN_AGENTS, *(listed if operation.attempt else inherited.agents)):
        known = f"Choose from {', '.join(listed)}, or name none." if listed else "Name none."
        raise ToolError(f"There is no agent {name[:60]!r}. {known}")


def _model_named(context: TurnContext, name: str) -> Candidate:
    own = context.turn.settings
    overrides = {"backend": own.backend, "baseUrl": own.base_url}
    chosen = context.resolved.model_named(name)
    overrides = chosen if chosen.get("backend", own.backend) != own.backend else overrides | chosen
    caller = Caller(context.turn.variables)
    settings = context.service.resolve(context.session.state, caller, overrides).settings
    require_allowed(settings, settings.backend)
    context.endpoint(settings)  # Refuses if its key is missing.
    provider = settings.for_journal().providers.get(settings.backend)
    return Candidate(
        settings.backend, settings.url, settings.model, own.effort, provider, settings.model_settings
    )
