"""Options that several commands have, and what is suggested for them."""

from typing import Annotated

from bot.commands import task_views
from bot.commands.command import About, Choice
from bot.config.config import Config
from bot.core.thinking import THINKING_LEVELS
from bot.runtime.inbox import Approach, session_key
from bot.subagents import casting, coding_agents
from bot.subagents.targets import STATES
from storage import owners, sessions
from storage.transaction import Transaction


def task_choices(tx: Transaction, requester_key: str, *, by_id: bool = False) -> list[Choice]:
    """One for each sub-agent. A number will not do where several conversations are on offer."""
    return [
        Choice(
            " · ".join(filter(None, (f"#{task.number} {task.label}", task.name, STATES[task.status]))),
            task.id if by_id else str(task.number),
        )
        for task, *_ in task_views.rows(tx, requester_key)
    ]


def _tasks(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    session = sessions.find(tx, session_key(tx, config, approach))
    return task_choices(tx, session.root_key) if session else []


def _tasks_or_all(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [*_tasks(tx, config, approach), Choice("all", "all")]


def _agents(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    own = config.agents_by_id[approach.agent_id]
    native = [agent.id for agent in casting.spawnable_agents(config, own) if not agent.harness]
    return [Choice(name, name) for name in (*native, *coding_agents.on_offer(config, own))]


def _models(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(model, model) for model in config.models_for(approach.origin(owners.GATEWAY).asker)]


def _models_or_default(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice("default", "default"), *_models(tx, config, approach)]


def _levels(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(level, level) for level in THINKING_LEVELS]


Target = Annotated[str, About("Its number, name or label, or last", _tasks)]
TargetOrAll = Annotated[str, About("Its number, name or label, or last, or all", _tasks_or_all)]
Message = Annotated[str, About("What to tell it")]
AgentId = Annotated[str | None, About("The agent that does the work", _agents)]
ModelName = Annotated[str | None, About("A model's name or alias", _models)]
ModelOrDefault = Annotated[str | None, About("A model's name or alias, or default", _models_or_default)]
ThinkingLevel = Annotated[str | None, About("How hard the model thinks", _levels)]
