"""What models have cost, per day."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from sqlalchemy import bindparam, func, select, text

from storage import trees
from storage.tables import DailyTotal, Origin, Run, Session, Spend, Tree
from storage.transaction import Transaction, equal_if_given, table_of


class Cost(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    unpriced_calls: int = 0

    @classmethod
    def of(cls, row: Run | Session) -> Self:
        return cls(row.input_tokens, row.output_tokens, row.usd, row.unpriced_calls)

    @classmethod
    def total(cls, costs: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*costs, strict=True)))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def known_usd(self) -> float | None:
        """The price, or None if that of any call is unknown."""
        return None if self.unpriced_calls else self.usd


SUMS = ("calls", *Cost._fields)
WHOLE_BOT = "*"  # in place of an agent's id

_spend, _totals = table_of(Spend), table_of(DailyTotal)
_runs, _sessions = table_of(Run), table_of(Session)
_ADD_TO_TOTAL = (
    _totals.update().where(_totals.c.key == bindparam("total")).values(usd=_totals.c.usd + bindparam("more"))
)
_RESERVED_FOR = (_sessions.c.agent_id, _runs.c.asker, _runs.c.tree_id)
_IN_FLIGHT = (
    select(*_RESERVED_FOR, func.sum(_runs.c.reserved_usd).label("usd"))
    .where(text("reserved_usd > 0"), _sessions.c.key == _runs.c.session_key)
    .group_by(*_RESERVED_FOR)
)
_SUMMED = [func.sum(_spend.c[name]).label(name) for name in SUMS]
_ADD = (
    _spend.update()
    .where(*(column == bindparam(f"of_{column.name}") for column in _spend.primary_key))
    .values(calls=_spend.c.calls + 1)
    .values({name: _spend.c[name] + bindparam(f"more_{name}") for name in Cost._fields})
)
_BY_MODEL = (
    select(_spend.c.agent_id, _spend.c.model, *_SUMMED)
    .where(_spend.c.day == bindparam("today"))
    .group_by(_spend.c.agent_id, _spend.c.model)
)
_BETWEEN = tuple(
    select(*columns, *_SUMMED)
    .where(_spend.c.day.between(bindparam("first"), bindparam("last")))
    .where(equal_if_given(_spend.c.asker), equal_if_given(_spend.c.root_key))
    .group_by(*columns)
    for columns in ((_spend.c.day, _spend.c.model), (_spend.c.asker, _spend.c.root_key, _spend.c.job_id))
)


def today(tx: Transaction) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(tx.now))


def record(tx: Transaction, origin: Origin, session: Session, model: str, cost: Cost) -> None:
    key = {
        "day": today(tx),
        "agent_id": session.agent_id,
        "asker": origin.asker,
        "root_key": session.root_key,
        "model": model,
        "job_id": tx.get(Tree, origin.tree_id).job_id or "",
    }
    where = {f"of_{name}": value for name, value in key.items()}
    more = {f"more_{name}": value for name, value in cost._asdict().items()}
    if not tx.run(_ADD, **where, **more):
        tx.insert(Spend, key | cost._asdict() | {"calls": 1})


def count_toward_limits(tx: Transaction, origin: Origin, agent_id: str, usd: float) -> None:
    """Adds a cost, known or estimated, to the totals that the limits are checked against."""
    trees.charge(tx, origin.tree_id, usd=usd)
    for key in (*_total_keys(tx, agent_id, origin.asker), *_total_keys(tx, WHOLE_BOT, origin.asker)):
        if not tx.run(_ADD_TO_TOTAL, total=key, more=usd):
            tx.insert(DailyTotal, {"key": key, "usd": usd})


def usd_today(tx: Transaction, agent_id: str, asker: str) -> tuple[float, float]:
    """Returns what an agent or the `WHOLE_BOT` has used of today's limit, and the asker's part of it."""
    total, share = (tx.find(DailyTotal, key) for key in _total_keys(tx, agent_id, asker))
    return total.usd if total else 0, share.usd if share else 0


def in_flight(tx: Transaction) -> list[Any]:
    """Returns the `usd` that is reserved for each `tree_id`, `asker` and `agent_id`."""
    return tx.tuples(_IN_FLIGHT)


def today_by_model(tx: Transaction) -> list[Any]:
    """For each `agent_id` and `model`: the `calls`, and the fields of `Cost`."""
    return tx.tuples(_BY_MODEL, today=today(tx))


def between(
    tx: Transaction, first: str, last: str, asker: str | None, root_key: str | None
) -> list[list[Any]]:
    """Two lists of rows that end in `SUMS`: by `day` and `model`, and by `asker`, `root_key` and `job_id`."""
    return [tx.tuples(it, first=first, last=last, asker=asker, root_key=root_key) for it in _BETWEEN]


def _total_keys(tx: Transaction, agent_id: str, asker: str) -> tuple[str, str]:
    of_agent = f"{today(tx)} {agent_id}"
    return of_agent, f"{of_agent} {asker}"
