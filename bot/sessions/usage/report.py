"""Spend over a period, summed by day, person, channel, model and job."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from bot.core.amounts import counted, dollars, tokens
from bot.core.errors import WrongUsage
from storage import spend, trees
from storage.transaction import Transaction

DEFAULT_DAYS, MOST_DAYS = 30, 366


class Share(NamedTuple):
    name: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0  # of the calls whose price is known
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> str:
        return dollars(self.usd, self.unpriced_calls)

    @property
    def summary(self) -> str:
        cost = "cost unknown" if self.unpriced_calls and not self.usd else self.cost
        return f"{cost} · {tokens(self.tokens)} tokens · {counted(self.calls, 'call')}"


@dataclass(frozen=True, slots=True)
class Report:
    total: Share
    days: list[Share]  # every one, oldest first; the other lists have the dearest first
    people: list[Share]  # by asker
    channels: list[Share]  # by the conversation's key
    models: list[Share]
    jobs: list[Share]

    @property
    def period(self) -> str:
        return " to ".join(dict.fromkeys((self.days[0].name, self.days[-1].name))) + " (UTC)"

    def size_of(self, share: Share) -> float:
        """For a bar: dollars or, if nothing has a price, tokens."""
        return share.usd if self.total.usd else share.tokens


def days_up_to(now: float, count: int) -> list[str]:
    if not 1 <= count <= MOST_DAYS:
        raise WrongUsage(f"The period must be 1 to {MOST_DAYS} days.")
    today = datetime.fromtimestamp(now, UTC).date()
    return [str(today - timedelta(back)) for back in reversed(range(count))]


def report_of(
    tx: Transaction | None, days: list[str], asker: str | None = None, root_key: str | None = None
) -> Report:
    """Without `tx`, for a bot that has never run."""
    when, who = spend.between(tx, days[0], days[-1], asker, root_key) if tx else ([], [])
    by_day = {share.name: share for share in _shares(when, lambda row: row.day)}
    jobs = _shares([row for row in who if row.job_id], lambda row: row.job_id)
    return Report(
        total=next(iter(_shares(when, lambda _: "total")), Share("total")),
        days=[by_day.get(day, Share(day)) for day in days],
        people=_shares(who, lambda row: row.asker),
        channels=_shares(who, lambda row: row.root_key),
        models=_shares(when, lambda row: row.model),
        jobs=[share._replace(name=_job_name(tx, share.name)) for share in jobs if tx],
    )


def summed(name: str, parts: Iterable[Any]) -> Share:
    columns = zip(*(part[-len(spend.SUMS) :] for part in parts), strict=True)
    return Share(name, *map(sum, columns))


def in_stretches(days: list[Share], most: int) -> list[Share]:
    """Days or, if they are over `most`, whole weeks counted back from the last, named for their first day."""
    size = 1 if len(days) <= most else 7 * -(-len(days) // (7 * most))
    parts = (days[max(0, stop - size) : stop] for stop in reversed(range(len(days), 0, -size)))
    return [summed(part[0].name, part) for part in parts]


def _shares(rows: Iterable[Any], name_of: Callable[[Any], str]) -> list[Share]:
    groups = defaultdict(list)
    for row in rows:
        groups[name_of(row)].append(row)
    shares = (summed(name, group) for name, group in groups.items())
    return sorted(shares, key=lambda share: (-share.usd, -share.tokens, share.name))


def _job_name(tx: Transaction, job_id: str) -> str:
    return f"{trees.job_name(tx, job_id) or 'A past job'} ({job_id})"
