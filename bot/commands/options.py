"""Options that several commands have, and what is suggested for them."""

from typing import Annotated

from bot.commands.command import Choice, Hints
from bot.config.config import Config
from bot.core.thinking import THINKING_LEVELS
from bot.runtime.inbox import Approach, session_key
from bot.subagents import casting, coding_agents
from bot.subagents.targets import STATES, listed_by_child
from storage import owners, sessions
from storage.transaction import Transaction


def task_choices(tx: Transaction, requester_key: str, *, by_id: bool = False) -> list[Choice]:
    """One for each sub-agent. A number will not do where several conversations are on offer."""
    return [
        Choice(
            " · ".join(filter(None, (f"#{task.number} {task.label}", task.name, STATES[task.status]))),
            task.id if by_id else str(task.number),
        )
        for task, *_ in listed_by_child(tx, requester_key)
    ]


def suggest_tasks(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    session = sessions.find(tx, session_key(tx, config, approach))
    return task_choices(tx, session.root_key) if session else []


def suggest_tasks_or_all(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [*suggest_tasks(tx, config, approach), Choice("all", "all")]


def suggest_agents(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    own = config.agents_by_id[approach.agent_id]
    native = [agent.id for agent in casting.spawnable_agents(config, own) if not agent.harness]
    return [Choice(name, name) for name in (*native, *coding_agents.on_offer(config, own))]


def suggest_models(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(model, model) for model in config.models_for(approach.origin(owners.GATEWAY).asker)]


def suggest_models_or_default(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice("default", "default"), *suggest_models(tx, config, approach)]


def suggest_thinking(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [Choice(level, level) for level in THINKING_LEVELS]


Target = Annotated[str, Hints(suggest_tasks)]
TargetOrAll = Annotated[str, Hints(suggest_tasks_or_all)]
Message = Annotated[str, Hints(is_for_model=True)]
AgentId = Annotated[str | None, Hints(suggest_agents)]
ModelName = Annotated[str | None, Hints(suggest_models)]
ModelOrDefault = Annotated[str | None, Hints(suggest_models_or_default)]
ThinkingLevel = Annotated[str | None, Hints(suggest_thinking)]
