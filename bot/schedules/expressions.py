"""Cron expressions, read as crontab(5) reads them.

APScheduler finds the dates and times that match. It is given plain lists and no time zone, because it
counts weekdays from Monday, wants both day fields to match, and fires a daily job twice in a repeated hour.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from bot.core.errors import UserError
from bot.core.markdown import in_quotes

LONGEST_EXPRESSION = 400

_DAY = 86_400
_MONTHS = "january february march april may june july august september october november december"
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_PART = re.compile(r"(?:\*|([a-z0-9]+)(?:-([a-z0-9]+))?)(?:/([0-9]+))?")
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: str = ""


_WEEKDAY = _Field("weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day", 1, 31),
    _Field("month", 1, 12, _MONTHS),
    _WEEKDAY,
)


@dataclass(frozen=True, slots=True)
class Expression:
    _trigger: Any  # over readings of a wall clock, written as if they were UTC
    _is_hourly: bool

    def next_after(self, instant: float, zone: ZoneInfo) -> float:
        """Around a change of the clocks, a later reading can be an earlier instant, so several are tried."""
        best = inf
        for reading in self._readings_after(instant + min(_offsets_around(instant, zone))):
            if reading.timestamp() - max(_offsets_around(reading.timestamp(), zone)) >= best:
                break
            best = min([best, *(it for it in self._instants(reading, zone) if it > instant)])
        return best

    def _readings_after(self, seconds: float) -> Iterator[datetime]:
        while reading := self._trigger.get_next_fire_time(
            None, datetime.fromtimestamp(seconds // 1 + 1, UTC)
        ):
            yield reading
            seconds = reading.timestamp()

    def _instants(self, reading: datetime, zone: ZoneInfo) -> tuple[float, ...]:
        """A skipped reading comes late by what was skipped. A repeated one counts twice if hourly."""
        first, second = (reading.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        return (first, second) if self._is_hourly and second > first else (first,)


@lru_cache(maxsize=256)
def parse(written: str) -> Expression:
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    words = _SHORTHANDS.get(written.lower(), written.lower()).replace("?", "*").split()
    if len(words) != len(_FIELDS) or len(written) > LONGEST_EXPRESSION:
        raise UserError(
            "A cron expression has five fields: minute, hour, day, month and weekday, as in `0 9 * * 1-5`. "
            f"It can also be one of {', '.join(_SHORTHANDS)}."
        )
    minutes, hours, days, months, weekdays = map(_values, words, _FIELDS)
    either_day = not words[2].startswith("*") and not words[4].startswith("*")
    dates_exist = min(days) <= max(_MONTH_LENGTHS[month - 1] for month in months)
    if not (dates_exist or either_day):
        raise UserError("That would never fire: none of those months has such a day.")
    times = {"minute": _listed(minutes), "hour": _listed(hours), "month": _listed(months), "timezone": UTC}
    by_date, by_weekday = {"day": _listed(days)}, {"day_of_week": _listed({(it - 1) % 7 for it in weekdays})}
    choices = [by_date | by_weekday]
    if either_day:
        choices = [by_date, by_weekday] if dates_exist else [by_weekday]
    return Expression(OrTrigger([CronTrigger(**times, **it) for it in choices]), len(hours) == 24)


def _values(word: str, field: _Field) -> set[int]:
    values: set[int] = set()
    for part in word.split(","):
        if not (found := _PART.fullmatch(part)):
            raise _misread(part, field)
        first, last, step = found.groups()
        low = _number(first, field) if first else field.low
        high = _number(last, field) if last else low if first and not step else field.high
        if field is _WEEKDAY and high == 0 and low:  # as in fri-sun
            high = 7
        if low > high or (step and not 0 < int(step) <= field.high + 1):
            raise _misread(part, field)
        values.update(range(low, high + 1, int(step or 1)))
    return values


def _number(word: str, field: _Field) -> int:
    for number, name in enumerate(field.names.split(), field.low):
        if name.startswith(word) and len(word) >= 3:
            return number
    if word.isdecimal() and field.low <= int(word) <= field.high:
        return int(word)
    raise _misread(word, field)


def _misread(part: str, field: _Field) -> UserError:
    return UserError(
        f"{in_quotes(part, 20)} does not fit the {field.title} field, which takes "
        f"{field.low} to {field.high}, rising ranges, lists and steps: `1-5`, `1,3`, `*/2`."
    )


def _listed(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))


def _offsets_around(seconds: float, zone: ZoneInfo) -> Iterator[float]:
    for instant in (seconds - _DAY, seconds + _DAY):
        yield datetime.fromtimestamp(instant, zone).replace(tzinfo=UTC).timestamp() - instant
