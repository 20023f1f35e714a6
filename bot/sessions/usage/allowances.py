"""The dollar limits that apply to a piece of work, and the warning to owners who are near one."""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.agent.budget import Allowance, daily_limits
from bot.config.config import Config
from bot.core.amounts import dollars
from bot.core.markdown import escape
from bot.core.routes import LOCAL_ASKER, Route, user_id_of
from bot.sessions import posts
from bot.sessions.choices import agent_of
from storage import spend, trees
from storage.spend import WHOLE_BOT
from storage.tables import Origin, Session
from storage.transaction import Transaction

WARN_AT = 0.8


def in_dollars(
    tx: Transaction, config: Config, origin: Origin, session: Session, flying: Sequence[Any] = ()
) -> Iterator[Allowance]:
    """Yields the day's limits, unless an owner has lifted them for this request, and then the request's."""
    tree, budget = trees.get(tx, origin.tree_id), agent_of(config, session).budget
    if not tree.may_exceed_day:
        yield from daily(tx, config, origin, session, flying)
    reserved = sum(it.usd for it in flying if it.tree_id == tree.id)
    yield Allowance("usdPerTree", budget.usd_per_tree, tree.usd, reserved)


def daily(
    tx: Transaction, config: Config, origin: Origin, session: Session, flying: Sequence[Any] = ()
) -> Iterator[Allowance]:
    """Yields the whole bot's daily limits, and then the agent's if it has its own."""
    is_owner = config.is_owner(origin.asker)
    usual = dict(daily_limits(config.agents.defaults.budget, is_owner=is_owner))
    own = dict(daily_limits(agent_of(config, session).budget, is_owner=is_owner))
    for agent_id, limits in (("", usual), *([(session.agent_id, own)] if own != usual else [])):
        here = [it for it in flying if agent_id in ("", it.agent_id)]
        reserved = sum(it.usd for it in here), sum(it.usd for it in here if it.asker == origin.asker)
        used = spend.usd_today(tx, agent_id or WHOLE_BOT, origin.asker)
        for (name, limit), spent, in_flight in zip(limits.items(), used, reserved, strict=True):
            yield Allowance(name, limit, spent, in_flight, agent_id)


def warn_owners(tx: Transaction, config: Config, origin: Origin, session: Session) -> None:
    """Tells each owner, once a day, of a daily limit that is nearly used up."""
    for it in daily(tx, config, origin, session):
        if not (it.limit and it.used >= it.limit * WARN_AT):
            continue
        if it.name == "usdPerPersonPerDay":
            spender = "The command line" if origin.asker == LOCAL_ASKER else f"<@{user_id_of(origin.asker)}>"
        else:
            spender = f"The agent **{escape(agent_of(config, session).name)}**" if it.agent_id else "The bot"
        warning = (
            f"{spender} has used {dollars(it.used)} of today's {dollars(it.limit)} (`budget.{it.name}`). "
            "At the limit, work stops until midnight UTC, or until you press **Continue**."
        )
        for owner in config.owners:
            once = f"warning:{spend.today(tx)}:{it.agent_id}:{spender}:{owner}"
            posts.post(
                tx, config, origin, warning, once=once, route=Route.to_person(owner, config.default_account)
            )
