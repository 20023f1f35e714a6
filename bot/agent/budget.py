"""The limits that are checked before every model call, and the check for a model that is stuck."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.config.schema.agents import Budget
from bot.core.amounts import dollars
from bot.core.entries import Entry, Input, Reply, ToolResult
from bot.core.errors import UserError

WARN_AT_REPEATS = 5
STOP_AT_REPEATS = 8


class LimitReached(UserError):
    def __init__(self, limit: str, sentence: str, *, shared: bool) -> None:
        super().__init__(sentence)
        self.limit = limit
        self.shared = shared  # by all the runs of a tree, which then reach it together


@dataclass(frozen=True, slots=True)
class Used:
    calls_in_run: int
    calls_in_tree: int
    usd_in_tree: float
    usd_today: float
    usd_today_by_asker: float


def first_exceeded(budget: Budget, used: Used) -> LimitReached | None:
    checks = (
        ("usdPerDay", used.usd_today, budget.usd_per_day, "a day"),
        ("usdPerPersonPerDay", used.usd_today_by_asker, budget.usd_per_person_per_day, "a person each day"),
        ("usdPerTree", used.usd_in_tree, budget.usd_per_tree, "for one request"),
        ("modelCallsPerTree", used.calls_in_tree, budget.model_calls_per_tree, "for one request"),
        ("modelCallsPerRun", used.calls_in_run, budget.model_calls_per_run, "in a row"),
    )
    for name, amount, limit, scope in checks:
        if limit and amount >= limit:
            size = dollars(limit) if name.startswith("usd") else f"{limit} model calls"
            sentence = f"The limit of {size} {scope} (`budget.{name}`) was reached."
            sentence += " It starts afresh at midnight UTC." if name.endswith("PerDay") else ""
            return LimitReached(name, sentence, shared=name != "modelCallsPerRun")
    return None


def stuck() -> LimitReached:
    sentence = f"The model made the same tool call with the same result {STOP_AT_REPEATS} times running."
    return LimitReached("repeats", sentence, shared=False)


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
