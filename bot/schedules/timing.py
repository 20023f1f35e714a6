"""The three kinds of schedule: reading one, finding its firings, and putting it into words."""

import re
from datetime import datetime, time, timedelta
from time import strptime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from bot.core.durations import LONGEST_SECONDS, in_words, parse_duration
from bot.core.errors import UserError
from bot.core.markdown import in_quotes
from bot.schedules import expressions
from storage.tables import Job

SHORTEST_INTERVAL = 60

_TIME_OF_DAY = re.compile(
    r"(?:(today|tomorrow|\d{4}-\d\d-\d\d),? )?(?:at )?(\d\d?)(?::(\d\d)|(?= ?[ap]m)) ?([ap]m)?"
)


class Schedule(NamedTuple):
    kind: Literal["at", "every", "cron"]
    rule: str
    zone: str
    created_at: float  # intervals count from here

    @classmethod
    def of(cls, job: Job) -> "Schedule":
        return cls(job.kind, job.rule, job.zone, job.created_at)

    def next_after(self, instant: float) -> float:
        """A one-off has only its one time, even if that has passed."""
        if self.kind == "cron":
            return expressions.parse(self.rule).next_after(instant, ZoneInfo(self.zone))
        seconds = float(self.rule)
        if self.kind == "at":
            return seconds
        # The millisecond keeps rounding from giving a firing as its own successor.
        return self.created_at + ((instant - self.created_at + 0.001) // seconds + 1) * seconds

    def is_over(self, now: float) -> bool:
        return self.kind == "at" and float(self.rule) <= now

    def local(self, instant: float) -> str:
        return f"{datetime.fromtimestamp(instant, ZoneInfo(self.zone)):%a %Y-%m-%d %H:%M %Z}"

    def __str__(self) -> str:
        if self.kind == "cron":
            return f"{expressions.parse(self.rule).in_words()} ({self.zone})"
        seconds = float(self.rule)
        return f"once, {self.local(seconds)}" if self.kind == "at" else f"every {in_words(seconds)}"


def read(now: float, zone: str, *, at: str = "", every: str = "", cron: str = "") -> Schedule:
    if sum(map(bool, (at, every, cron))) != 1:
        raise UserError("Give exactly one of at, every and cron.")
    if cron:
        expressions.parse(rule := " ".join(cron.split()))
        return Schedule("cron", rule, zone, now)
    if at:
        return Schedule("at", repr(_instant(" ".join(at.split()), now, zone)), zone, now)
    if (seconds := _length(every.lower().removeprefix("every "))) is None:
        raise UserError(f"{in_quotes(every)} is not an interval. Try 30m, 1h30m or 2 days, up to ten years.")
    if seconds < SHORTEST_INTERVAL:
        raise UserError("A job can run at most every minute.")
    return Schedule("every", repr(seconds), zone, now)


def _instant(written: str, now: float, zone: str) -> float:
    if delay := _length(written.lower().removeprefix("in ").removeprefix("+")):
        return now + delay
    present = datetime.fromtimestamp(now, ZoneInfo(zone))
    try:
        given = _time_of_day(written.lower(), present) or datetime.fromisoformat(written.upper())
    except ValueError:
        raise UserError(
            f"{in_quotes(written)} is not a time. Try 17:30, tomorrow 9am, 2030-01-31T09:00 or a delay: 20m."
        ) from None
    instant = given.replace(tzinfo=given.tzinfo or ZoneInfo(zone)).timestamp()
    if instant <= now:
        raise UserError(f"That time has passed. It is now {present:%Y-%m-%dT%H:%M} in {zone}.")
    if instant > now + LONGEST_SECONDS:
        raise UserError("That is over ten years from now.")
    return instant


def _time_of_day(written: str, present: datetime) -> datetime | None:
    """Without a day, it is the next time that the clock shows this."""
    if not (found := _TIME_OF_DAY.fullmatch(written)):
        return None
    day, hour, minute, half = found.groups("")
    clock = time(*strptime(f"{hour}:{minute or 0}{half}", "%I:%M%p" if half else "%H:%M")[3:5])
    if day[:1].isdigit():
        return datetime.combine(datetime.fromisoformat(day), clock)
    is_tomorrow = day == "tomorrow" or (not day and clock <= present.time())
    return datetime.combine(present + timedelta(days=is_tomorrow), clock)


def _length(written: str) -> float | None:
    """A bare number is refused: it could be an hour of the day, minutes or milliseconds."""
    written = re.sub(r"^(an? |(?=[a-z]))", "1 ", written.strip())  # "an hour", "day"
    try:
        return (parse_duration(written) or None) if written[-1:].isalpha() else None
    except UserError:
        return None
