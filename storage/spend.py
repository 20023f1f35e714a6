"""What models have cost, per day."""

import time
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, select

from storage.tables import Run, Spend
from storage.transaction import Transaction, table_of


class Cost(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    unpriced_calls: int = 0


_spend = table_of(Spend)
_ADD = (
    _spend.update()
    .where(*(column == bindparam(f"of_{column.name}") for column in _spend.primary_key))
    .values(calls=_spend.c.calls + 1)
    .values({name: _spend.c[name] + bindparam(f"more_{name}") for name in Cost._fields})
)
_TODAY = select(
    func.coalesce(func.sum(_spend.c.usd), 0),
    func.coalesce(func.sum(case((_spend.c.asker == bindparam("asker"), _spend.c.usd))), 0),
).where(_spend.c.day == bindparam("day"), _spend.c.agent_id == bindparam("agent_id"))


def today(tx: Transaction) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(tx.now))


def record(tx: Transaction, run: Run, agent_id: str, model: str, cost: Cost) -> None:
    key = {
        "day": today(tx),
        "agent_id": agent_id,
        "asker": run.asker,
        "root_key": run.root_key,
        "model": model,
    }
    where = {f"of_{name}": value for name, value in key.items()}
    more = {f"more_{name}": value for name, value in cost._asdict().items()}
    if not tx.run(_ADD, **where, **more):
        tx.insert(Spend, key | cost._asdict() | {"calls": 1})


def usd_today(tx: Transaction, agent_id: str, asker: str) -> tuple[float, float]:
    """The agent's spend, and the asker's share of it."""
    ((total, share),) = tx.tuples(_TODAY, day=today(tx), agent_id=agent_id, asker=asker)
    return total, share
