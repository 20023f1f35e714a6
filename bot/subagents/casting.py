"""Which agent a child is, and what it thinks with."""

from typing import Literal

from bot.config.config import Agent, Config
from bot.core.errors import Refused
from bot.core.markdown import shorten
from bot.core.thinking import Thinking
from bot.sessions.choices import find_model, model_choices, models_of, thinking_of
from bot.subagents.caller import Caller
from storage.tables import Session

CODING_AGENT_SECONDS = 30 * 60


def source_of(child: Session) -> Literal["subagent", "acp"]:
    return "acp" if child.harness else "subagent"


def default_timeout(config: Config, child: Session) -> float:
    configured = config.agents.defaults.subagents.run_timeout_seconds
    return configured or (CODING_AGENT_SECONDS if child.harness else 0)


def spawnable_agents(config: Config, requester: Agent) -> list[Agent]:
    allowed = (
        (requester.id,) if requester.subagents.allow_agents is None else requester.subagents.allow_agents
    )
    return [agent for agent in config.agents_by_id.values() if "*" in allowed or agent.id in allowed]


def agent_for(caller: Caller, agent_id: str | None) -> Agent:
    own = caller.agent
    if agent_id is None and not own.subagents.require_agent_id:
        return own
    allowed = {agent.id: agent for agent in spawnable_agents(caller.config, own)}
    choices = (
        f"Use one of: {', '.join(allowed)}." if allowed else "No agent is allowed (subagents.allowAgents)."
    )
    if agent_id is None:
        raise Refused(f"An agentId is required. {choices}")
    if agent := allowed.get(agent_id.lower()):
        return agent
    raise Refused(f"{shorten(agent_id, 64)!r} is not an agent that can be spawned from here. {choices}")


def default_model(caller: Caller, agent: Agent) -> str:
    if agent.subagents.model:
        return agent.subagents.model
    is_own = agent.id == caller.session.agent_id
    return models_of(caller.config, caller.session)[0] if is_own else agent.models[0]


def model_for(caller: Caller, agent: Agent, wanted: str | None) -> tuple[str, str]:
    """Returns a warning too, which may be empty."""
    config, session, asker = caller.config, caller.session, caller.origin.asker
    if wanted and (found := find_model(config, session, wanted, asker)):
        return found, ""
    model = default_model(caller, agent)
    exists = wanted and config.find_model(wanted)
    if not wanted or exists == model:  # such as the one that an owner chose for this conversation
        return model, ""
    name, known = shorten(wanted, 80), model_choices(config, session, asker)
    if exists:
        raise Refused(
            f"Only an owner can choose {name!r}, as the config does not name it. Use one of: {known}."
        )
    return model, f"The model {name!r} is not available, so {model} is used. Known: {known}."


def default_thinking(caller: Caller, agent: Agent) -> Thinking | None:
    if agent.subagents.thinking:
        return agent.subagents.thinking
    is_own = agent.id == caller.session.agent_id
    return thinking_of(caller.config, caller.session) if is_own else agent.thinking
