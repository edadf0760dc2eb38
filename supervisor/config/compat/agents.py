"""What choosing an agent does to the settings."""

from collections.abc import Collection

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.preferences import Config
from protocol.settings import Permissions
from protocol.tools.skill import Skill
from supervisor.config.compat.opencode.inheritance import Inheritance
from supervisor.config.layers import Layer
from supervisor.policy import permissions


def with_agent_layer(layers: list[Layer], inherited: Inheritance, custom: Collection[str]) -> list[Layer]:
    """Inserts the agent's model and steps just below the layer that chose it.

    A default agent therefore overrides none of our own settings.
    """
    place = max((n for n, layer in enumerate(layers) if "agent" in layer.values), default=0)
    name = layers[place].values.get("agent", "build")
    if problem := inherited.unusable.get(f"agent.{name}"):
        raise Refusal(Code.BAD_CONFIG, problem)
    if (agent := inherited.agents.get(name)) is None:
        known = ", ".join(inherited.agents)
        raise Refusal(Code.BAD_CONFIG, f"There is no agent {name[:60]!r}. Choose from {known} with /agent.")
    layer = Layer(origin=f"the agent {name}", is_explicit=name != "build")
    try:
        layer.values |= inherited.providers.choice(agent.model, custom) if agent.model else {}
    except Refusal as refusal:
        layer.warnings.append(f"The model of the agent {name} is not used. {refusal.message}")
    if steps := agent.steps or agent.max_steps:
        layer.values["maxSteps"] = steps
    layers.insert(max(place, 1), layer)
    return layers


def with_agent_rules(settings: Config, inherited: Inheritance, layers: list[Layer]) -> Config:
    rules = (
        *settings.permissions,
        *inherited.permissions(None),
        *inherited.permissions(settings.agent),
        *_skipped_default_rules(inherited, layers),
    )
    settings = inherited.policies(settings.agent).without_denied_servers(settings)
    tools = (*settings.tools, *([Skill.name] if inherited.skills.exist else []))
    # With no tool at all, not even an MCP server's would be offered.
    offered = tuple(name for name in tools if not permissions.forbids(rules, name)) or tools[:1]
    # The plan agent must not edit, and a shell command could.
    must_ask = settings.agent == "plan" and settings.approval_policy == "never"
    policy = "dangerous-only" if must_ask else settings.approval_policy
    return replace(settings, permissions=rules, tools=offered, approval_policy=policy)


def _skipped_default_rules(inherited: Inheritance, layers: list[Layer]) -> Permissions:
    """Returns the restrictions of unusable default agents. They hold until the user chooses an agent."""
    if any("agent" in layer.values for layer in layers if layer is not inherited.layer):
        return ()
    names = [name for name in inherited.skipped_defaults if inherited.restrictions(name)]
    inherited.layer.warnings += [
        f"The deny and ask rules of OpenCode's default agent {name[:60]} hold until you choose an /agent."
        for name in names
    ]
    return tuple(rules for name in names for rules in inherited.restrictions(name))
