"""Cron expressions, read as crontab(5) reads them.

cronsim finds the dates and times that match, and puts them into words. It is given no time zone: around a
change of the clocks it would drop or double the firings of a rule such as `*/30 2 * * *`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from bot.core.errors import UserError
from bot.core.markdown import in_quotes

MAX_EXPRESSION_LENGTH = 400

_DAY = 86_400
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAMES = (
    "january february march april may june july august september october november december "
    "sunday monday tuesday wednesday thursday friday saturday"
)
_RANGE_TO_SUNDAY = re.compile(r"(?<!sun)(?<!0)-(?:sun|0+)\b")
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, slots=True)
class Expression:
    """A valid expression. A reading is what a wall clock shows, written as if it were UTC."""

    _rule: str
    _is_hourly: bool

    def in_words(self) -> str:
        """Returns a phrase such as "at 09:00 on Monday through Friday"."""
        sentence = CronSim(self._rule, _EPOCH).explain()
        return sentence[0].lower() + sentence[1:]

    def next_after(self, instant: float, zone: ZoneInfo) -> float:
        """Around a change of the clocks, a later reading can be an earlier instant, so several are tried."""
        best = inf
        for reading in self._readings_after(instant + min(_offsets_around(instant, zone))):
            if reading.timestamp() - max(_offsets_around(reading.timestamp(), zone)) >= best:
                break
            best = min([best, *(it for it in self._instants(reading, zone) if it > instant)])
        return best

    def _readings_after(self, seconds: float) -> Iterator[datetime]:
        return CronSim(self._rule, datetime.fromtimestamp(seconds // 1, UTC))

    def _instants(self, reading: datetime, zone: ZoneInfo) -> tuple[float, ...]:
        """A skipped reading comes late by what was skipped. A repeated one counts twice if hourly."""
        first, second = (reading.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        return (first, second) if self._is_hourly and second > first else (first,)


@lru_cache(maxsize=256)
def parse(written: str) -> Expression:
    """Checks an expression. Whole names, `?` and `fri-sun` are taken too, though cronsim lacks them."""
    fields = _SHORTHANDS.get(written.lower(), written.lower()).replace("?", "*").split()
    if len(fields) != 5 or len(written) > MAX_EXPRESSION_LENGTH:
        raise UserError(
            "A cron expression has five fields: minute, hour, day, month and weekday, as in `0 9 * * 1-5`. "
            f"It can also be one of {', '.join(_SHORTHANDS)}."
        )
    *others, weekdays = (re.sub("[a-z]{4,}", _abbreviate, field) for field in fields)
    rule = " ".join([*others, _RANGE_TO_SUNDAY.sub("-7", weekdays)])
    try:
        readings = CronSim(rule, _EPOCH)
    except CronSimError as error:
        raise UserError(
            f"{error} in {in_quotes(written)}. The fields are minute (0-59), hour (0-23), day (one that the "
            "month has), month (1-12) and weekday (0-7), with rising ranges, lists and steps: `1-5,8`, `*/2`."
        ) from None
    if next(readings, None) is None:
        raise UserError("That would never fire: no date has both that day and that weekday.")
    return Expression(rule, len(readings.hours) == 24)


def _abbreviate(word: re.Match[str]) -> str:
    return word[0][:3] if any(name.startswith(word[0]) for name in _NAMES.split()) else word[0]


def _offsets_around(seconds: float, zone: ZoneInfo) -> Iterator[float]:
    for instant in (seconds - _DAY, seconds + _DAY):
        yield datetime.fromtimestamp(instant, zone).replace(tzinfo=UTC).timestamp() - instant
