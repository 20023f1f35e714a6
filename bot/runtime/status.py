"""The read model of the status: how one session stands, and how the whole bot does."""

from dataclasses import dataclass
from typing import Self

from bot.core.entries import Reply
from bot.host import sandbox
from bot.runtime.services import Services
from bot.sessions import history
from bot.sessions.choices import models_of, thinking_of
from bot.sessions.views import SessionView
from bot.subagents.caller import Caller
from bot.tools.shell import rules
from storage import mail, runs, spend, transcripts
from storage.transaction import Transaction


@dataclass(frozen=True, slots=True)
class SessionStatus:
    """The model, the context and the queue of a session that the agent loop runs."""

    view: SessionView
    model: str
    thinking: str | None
    context_tokens: int
    context_window: int
    is_window_known: bool
    waiting_messages: int
    shell_rules: str

    @classmethod
    def load(cls, tx: Transaction, services: Services, caller: Caller) -> Self:
        config, session = caller.config, caller.session
        model = services.models.model(models_of(config, session)[0])
        kept = history.newest_first(tx, session.id, transcripts.get(tx, session.id).kept_from)
        context_sizes = (it.usage.prompt + it.usage.output for it in kept if isinstance(it, Reply))
        sandbox_fault = sandbox.known_fault(services.holdings)
        return cls(
            view=SessionView.load(tx, session),
            model=model.ref,
            thinking=thinking_of(config, session),
            context_tokens=next(filter(None, context_sizes), 0),
            context_window=model.context_window,
            is_window_known=model.is_window_known,
            waiting_messages=sum(item.kind != "completion" for item in mail.unread(tx, session.key)),
            shell_rules=rules.summary(config, caller.agent, session.key, sandbox_fault),
        )


@dataclass(frozen=True, slots=True)
class BotStatus:
    """The load, the spend and the faults of the whole bot."""

    usd_today: float
    usd_per_day: float | None
    subagent_slots: int
    running_subagents: int
    queued_subagents: int
    workers: int | None  # how many are alive, if the store is on PostgreSQL
    store_damage: str
    config_error: str  # why the config on disk is not the one in force
    awaits_restart: list[str]  # edited keys that are not in force yet

    @classmethod
    def load(cls, tx: Transaction, services: Services, caller: Caller) -> Self:
        defaults, load = caller.config.agents.defaults, runs.load(tx)
        return cls(
            usd_today=spend.usd_today(tx, spend.WHOLE_BOT, caller.origin.asker)[0],
            usd_per_day=defaults.budget.usd_per_day,
            subagent_slots=defaults.subagents.max_concurrent,
            running_subagents=load.get(("subagent", "running"), 0),
            queued_subagents=load.get(("subagent", "queued"), 0),
            workers=services.workers,
            store_damage=services.store.condition.damage,
            config_error=services.broken_edit,
            awaits_restart=services.awaits_restart,
        )
