"""What a session runs with: its own choice, as far as today's config allows it, else its agent's."""

from typing import cast

from bot.config.config import Agent, Config
from bot.core.errors import UserError
from bot.core.thinking import Thinking
from storage.tables import Session


def agent_of(config: Config, session: Session) -> Agent:
    if agent := config.agents_by_id.get(session.agent_id):
        return agent
    raise UserError(f"The agent {session.agent_id} is no longer in the config. Add it back, or use another.")


def models_of(config: Config, session: Session) -> tuple[str, ...]:
    """The model, then its fallbacks. One that was chosen on purpose has none: they may cost far more."""
    if session.harness:
        return (f"acp/{session.harness}",)
    defaults = agent_of(config, session).models
    chosen = config.find_model(session.model) if session.model else None
    return (chosen,) if chosen and chosen != defaults[0] else defaults


def thinking_of(config: Config, session: Session) -> Thinking | None:
    return cast("Thinking | None", session.thinking) or agent_of(config, session).thinking


def is_sandboxed(agent: Agent, session_key: str) -> bool:
    """Whether the admin has shut the session off from the host, with no way to ask for more."""
    mode = agent.sandbox.mode
    return mode == "all" or (mode == "non-main" and session_key != f"agent:{agent.id}:main")
