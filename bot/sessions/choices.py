"""What a session runs with: its own choice, as far as today's config allows it, else its agent's."""

from typing import cast

from bot.config.config import Agent, Config
from bot.core import keys
from bot.core.errors import UserError
from bot.core.routes import LOCAL_ASKER
from bot.core.thinking import Thinking
from storage.tables import Session

MAX_LISTED_MODELS = 12


def agent_of(config: Config, session: Session) -> Agent:
    if agent := config.agents_by_id.get(session.agent_id):
        return agent
    raise UserError(f"The agent {session.agent_id} is no longer in the config. Add it back, or use another.")


def models_of(config: Config, session: Session) -> tuple[str, ...]:
    """The model, then its fallbacks. One that was chosen on purpose has none: they may cost far more."""
    if session.harness:
        return (f"acp/{session.harness}",)
    defaults = agent_of(config, session).models
    chosen = find_model(config, session, session.model) if session.model else None
    return (chosen,) if chosen and chosen != defaults[0] else defaults


def find_model(config: Config, session: Session, name: str, asker: str = LOCAL_ASKER) -> str | None:
    """The model of that name, if the asker may choose it for this session or a child of it."""
    return config.find_model(name, _chooser(config, session, asker))


def model_choices(config: Config, session: Session, asker: str) -> str:
    """What the asker may choose here, for a refusal to list."""
    refs = config.models_for(_chooser(config, session, asker))
    return ", ".join([*refs[:MAX_LISTED_MODELS], *config.model_patterns[:MAX_LISTED_MODELS]])


def _chooser(config: Config, session: Session, asker: str) -> str:
    """Whose rights decide. A choice that is stored in a person's DMs is theirs, however long ago it was made.

    Until the bot has logged in, it may not know its owners.
    """
    person = keys.person_of(session.root_key)
    return person if person and config.owners and config.is_owner(asker) else asker


def thinking_of(config: Config, session: Session) -> Thinking | None:
    return cast("Thinking | None", session.thinking) or agent_of(config, session).thinking


def is_sandboxed(agent: Agent, session_key: str) -> bool:
    """Whether the admin has shut the session off from the host, with no way to ask for more."""
    mode = agent.sandbox.mode
    return mode == "all" or (mode == "non-main" and session_key != f"agent:{agent.id}:main")
