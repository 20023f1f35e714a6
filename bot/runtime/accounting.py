"""Counting model calls and their cost against the budget."""

from bot.agent.budget import LimitReached, Used, first_exceeded
from bot.config.config import Config
from bot.core.amounts import dollars
from bot.core.markdown import escape
from bot.core.routes import LOCAL_ASKER, Route, user_id_of
from bot.models.client import Answer
from bot.sessions import posts
from bot.sessions.choices import agent_of
from storage import runs, spend, trees
from storage.spend import Cost
from storage.tables import Run, Session
from storage.transaction import Transaction

WARN_AT = 0.8


def admit_call(tx: Transaction, config: Config, run: Run, session: Session) -> LimitReached | None:
    """A call is counted before it is made, so runs that work side by side cannot overshoot together."""
    tree = trees.get(tx, run.tree_id)
    today = (0.0, 0.0) if tree.may_exceed_day else spend.usd_today(tx, session.agent_id, run.asker)
    used = Used(run.model_calls, tree.model_calls, tree.usd, *today)
    if limit := first_exceeded(agent_of(config, session).budget, used):
        return limit
    trees.charge(tx, tree.id, model_calls=1)
    runs.note(tx, run, model_calls=run.model_calls + 1)
    return None


def is_over_daily_limit(tx: Transaction, config: Config, run: Run, session: Session) -> bool:
    used = Used(0, 0, 0, *spend.usd_today(tx, session.agent_id, run.asker))
    return first_exceeded(agent_of(config, session).budget, used) is not None


def record_answer(tx: Transaction, config: Config, run: Run, session: Session, answer: Answer) -> None:
    usage = answer.reply.usage
    cost = Cost(usage.prompt, usage.output, answer.usd or 0, unpriced_calls=int(answer.usd is None))
    runs.add_cost(tx, run, answer.reply.model, cost)
    spend.record(tx, run, session.agent_id, answer.reply.model, cost)
    if cost.usd:
        trees.charge(tx, run.tree_id, usd=cost.usd)
        _warn_owners(tx, config, run, session)
    if answer.switched:
        posts.post(
            tx, config, run, f"-# {answer.switched}", once=f"switch:{run.tree_id}:{answer.reply.model}"
        )


def _warn_owners(tx: Transaction, config: Config, run: Run, session: Session) -> None:
    agent = agent_of(config, session)
    person = "The command line" if run.asker == LOCAL_ASKER else f"<@{user_id_of(run.asker)}>"
    total, share = spend.usd_today(tx, agent.id, run.asker)
    for key, spender, spent, limit in (
        ("usdPerDay", f"The agent **{escape(agent.name)}**", total, agent.budget.usd_per_day),
        ("usdPerPersonPerDay", person, share, agent.budget.usd_per_person_per_day),
    ):
        if limit and spent >= limit * WARN_AT:
            warning = (
                f"{spender} has used {dollars(spent)} of today's {dollars(limit)} (`budget.{key}`). "
                "At the limit, work stops until midnight UTC, or until you press **Continue**."
            )
            for owner in config.owners:
                once = f"warning:{spend.today(tx)}:{agent.id}:{spender}:{owner}"
                posts.post(
                    tx, config, run, warning, once=once, route=Route.to_person(owner, config.default_account)
                )
