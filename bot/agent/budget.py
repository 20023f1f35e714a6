"""The limits that are checked before every model call, and the check for a model that is stuck."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bot.agent.outcome import Limited, Waiting
from bot.config.schema.agents import Budget
from bot.core.amounts import dollars
from bot.core.entries import Entry, Input, Reply, ToolResult, Usage
from bot.models.prices import Price

WARN_AT_REPEATS = 5
STOP_AT_REPEATS = 8
MEMBER_SHARE = 0.4  # of a daily limit, for each person who is not an owner
ESTIMATED_OUTPUT = 1000  # tokens

_SCOPES = {
    "usdPerDay": "a day",
    "usdPerPersonPerDay": "a person each day",
    "usdPerTree": "for one request",
    "modelCallsPerTree": "for one request",
    "modelCallsPerRun": "in a row",
}


@dataclass(frozen=True, slots=True)
class Estimate:
    """What a model call is expected to cost."""

    usd: float = 0
    usd_per_token: float = 0  # for input that has yet to be added
    unpriced_model: str = ""  # if its price is assumed

    @classmethod
    def of(cls, ref: str, price: Price, tokens: int, ratio: float) -> "Estimate":
        """`ratio` is the provider's tokens for each that we estimate. No cache hit is counted on."""
        usd = price.usd(Usage(tokens, ESTIMATED_OUTPUT))
        return cls(usd, price.usd(Usage(1000)) / 1000 * ratio, "" if price.is_known else ref)


@dataclass(frozen=True, slots=True)
class Allowance:
    """One limit, and what has been used of it."""

    name: str  # its key under `budget`
    limit: float  # 0 is none
    used: float
    in_flight: float = 0
    agent_id: str = ""  # if it is one agent's own

    @property
    def is_money(self) -> bool:
        return self.name.startswith("usd")

    def is_spent(self, usd: float = 0) -> bool:
        """Whether a call at this price is too much. The first one never is, or it could never be made."""
        would_pass = self.is_money and self.used > 0 and self.used + usd > self.limit
        return bool(self.limit) and (self.used >= self.limit or would_pass)


def is_daily(limit_name: str) -> bool:
    return limit_name.endswith("PerDay")


def daily_limits(budget: Budget, *, is_owner: bool) -> Iterator[tuple[str, float]]:
    """Yields the limit on the day, and then the one on a person's part of it."""
    yield "usdPerDay", budget.usd_per_day
    usual = 0 if is_owner else budget.usd_per_day * MEMBER_SHARE
    yield (
        "usdPerPersonPerDay",
        usual if budget.usd_per_person_per_day is None else budget.usd_per_person_per_day,
    )


def obstacle(allowances: Iterable[Allowance], estimate: Estimate) -> Limited | Waiting | None:
    """Returns why a call may not be made now, if there is a reason.

    It waits if it would fit only should the calls in flight cost less than their estimates.
    """
    waits = False
    for it in allowances:
        if it.is_spent(estimate.usd):
            return _reached(it, estimate)
        waits |= bool(estimate.usd and it.in_flight) and 0 < it.limit < it.used + it.in_flight + estimate.usd
    return Waiting("budget") if waits else None


def _reached(spent: Allowance, estimate: Estimate) -> Limited:
    size = dollars(spent.limit) if spent.is_money else f"{spent.limit} model calls"
    whose = f" of the agent {spent.agent_id}" if spent.agent_id else ""
    sentence = f"The limit of {size} {_SCOPES[spent.name]} (`budget.{spent.name}`{whose}) was reached."
    if is_daily(spent.name):
        sentence += " It starts afresh at midnight UTC."
    if spent.is_money and estimate.unpriced_model:
        sentence += f" {estimate.unpriced_model} counts at a high assumed price while it has no `cost`."
    return Limited(spent.name, sentence, shared=spent.name != "modelCallsPerRun")


def stuck() -> Limited:
    sentence = f"The model made the same tool call with the same result {STOP_AT_REPEATS} times running."
    return Limited("repeats", sentence, shared=False)


def repeats(entries: Sequence[Entry], most_steps: int) -> int:
    """For how many of the latest steps one call has been made each time, with the same result."""
    common: set[tuple[str, str, str]] = set()
    results: dict[str, str] = {}
    steps = 0
    for entry in reversed(entries):
        if steps == most_steps or (isinstance(entry, Input) and entry.source != "runtime"):
            break
        if isinstance(entry, ToolResult):
            results[entry.call_id] = entry.text
        elif isinstance(entry, Reply):
            made = {
                (call.name, "".join(call.arguments.split()), results.get(call.id, "")) for call in entry.calls
            }
            if not (common := common & made if steps else made):
                break
            steps += 1
    return steps
