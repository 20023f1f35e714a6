"""Admitting model calls within the budget, and counting what they cost.

A call is counted, and its estimate reserved, before it is made, so that runs which work side by side
cannot overshoot together. The reservation is then charged, or released if the provider billed nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.agent.budget import Allowance, Estimate, LimitReached, NoRoomYet, daily_limits, obstacle
from bot.config.config import Config
from bot.core.amounts import dollars
from bot.core.markdown import escape
from bot.core.routes import LOCAL_ASKER, Route, user_id_of
from bot.models.client import Answer
from bot.sessions import posts
from bot.sessions.choices import agent_of
from storage import runs, spend, trees
from storage.spend import WHOLE_BOT, Cost
from storage.tables import Run, Session
from storage.transaction import Transaction

WARN_AT = 0.8


def admit_call(
    tx: Transaction, config: Config, run: Run, session: Session, estimate: Estimate
) -> LimitReached | NoRoomYet | None:
    """Admits a call in place of any that was admitted and not billed, or returns the obstacle."""
    run = release(tx, run)
    tree, budget = trees.get(tx, run.tree_id), agent_of(config, session).budget
    flying = spend.in_flight(tx) if estimate.usd else []
    allowances = (
        *(() if tree.may_exceed_day else _daily(tx, config, run, session, flying)),
        Allowance(
            "usdPerTree", budget.usd_per_tree, tree.usd, sum(it.usd for it in flying if it.tree_id == tree.id)
        ),
        Allowance("modelCallsPerTree", budget.model_calls_per_tree, tree.model_calls),
        Allowance("modelCallsPerRun", budget.model_calls_per_run, run.model_calls),
    )
    if found := obstacle(allowances, estimate):
        return found
    trees.charge(tx, tree.id, model_calls=1)
    runs.note(tx, run, model_calls=run.model_calls + 1, reserved_usd=estimate.usd)
    return None


def release(tx: Transaction, run: Run) -> Run:
    """Takes back an admitted call that was not billed, and returns the run as it then is."""
    if run.reserved_usd is None:
        return run
    trees.charge(tx, run.tree_id, model_calls=-1)
    runs.note(tx, run, model_calls=run.model_calls - 1, reserved_usd=None)
    return runs.current(tx, run)


def is_over_daily_limit(tx: Transaction, config: Config, run: Run, session: Session) -> bool:
    return any(allowance.is_spent() for allowance in _daily(tx, config, run, session))


def charge(tx: Transaction, config: Config, run: Run, session: Session, answer: Answer) -> None:
    """Counts a call at its cost, whether or not it gave a reply."""
    usage = answer.reply.usage
    cost = Cost(usage.prompt, usage.output, answer.usd or 0, unpriced_calls=int(answer.usd is None))
    runs.note(tx, run, reserved_usd=None)
    runs.add_cost(tx, run, answer.reply.model, cost)
    spend.record(tx, run, session.agent_id, answer.reply.model, cost)
    if usd := answer.usd or answer.estimated_usd:
        spend.count_toward_limits(tx, run, session.agent_id, usd)
        _warn_owners(tx, config, run, session)


def _daily(
    tx: Transaction, config: Config, run: Run, session: Session, flying: Sequence[Any] = ()
) -> Iterator[Allowance]:
    """Yields the whole bot's daily limits, and then the agent's if it has its own."""
    is_owner = config.is_owner(run.asker)
    usual = dict(daily_limits(config.agents.defaults.budget, is_owner=is_owner))
    own = dict(daily_limits(agent_of(config, session).budget, is_owner=is_owner))
    for agent_id, limits in (("", usual), *([(session.agent_id, own)] if own != usual else [])):
        here = [it for it in flying if agent_id in ("", it.agent_id)]
        reserved = sum(it.usd for it in here), sum(it.usd for it in here if it.asker == run.asker)
        used = spend.usd_today(tx, agent_id or WHOLE_BOT, run.asker)
        for (name, limit), spent, in_flight in zip(limits.items(), used, reserved, strict=True):
            yield Allowance(name, limit, spent, in_flight, agent_id)


def _warn_owners(tx: Transaction, config: Config, run: Run, session: Session) -> None:
    for it in _daily(tx, config, run, session):
        if not (it.limit and it.used >= it.limit * WARN_AT):
            continue
        if it.name == "usdPerPersonPerDay":
            spender = "The command line" if run.asker == LOCAL_ASKER else f"<@{user_id_of(run.asker)}>"
        else:
            spender = f"The agent **{escape(agent_of(config, session).name)}**" if it.agent_id else "The bot"
        warning = (
            f"{spender} has used {dollars(it.used)} of today's {dollars(it.limit)} (`budget.{it.name}`). "
            "At the limit, work stops until midnight UTC, or until you press **Continue**."
        )
        for owner in config.owners:
            once = f"warning:{spend.today(tx)}:{it.agent_id}:{spender}:{owner}"
            posts.post(
                tx, config, run, warning, once=once, route=Route.to_person(owner, config.default_account)
            )
