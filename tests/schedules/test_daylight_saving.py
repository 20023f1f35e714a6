import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from bot.schedules import expressions

DAY, QUARTER = 86_400, 900
CHANGES = {
    "America/New_York": ("2027-03-14", "2027-11-07"),
    "Europe/Lisbon": ("2027-03-28", "2027-10-31"),
    "America/Santiago": ("2027-04-04", "2027-09-05"),
    "Australia/Lord_Howe": ("2027-04-04", "2027-10-03"),
    "Antarctica/Troll": ("2027-03-28", "2027-10-31"),
}


def firings(rule, zone, start, stop):
    while (start := expressions.parse(rule).next_after(start, zone)) <= stop:
        yield start


def watched(zone, minutes, hours, start, stop):
    """What somebody would do who looked at the wall clock every quarter of an hour."""

    def reading(instant):
        return datetime.fromtimestamp(instant, zone).replace(tzinfo=None)

    def matches(time):
        return time.minute in minutes and time.hour in hours

    due, seen = set(), set()
    for instant in range(start + QUARTER, stop + 1, QUARTER):
        now, expected = reading(instant), reading(instant - QUARTER) + timedelta(seconds=QUARTER)
        if matches(now) and (len(hours) == 24 or now not in seen):
            due.add(instant)
        seen.add(now)
        skipped = range(0, int((now - expected).total_seconds()), QUARTER)
        due |= {instant + late for late in skipped if matches(expected + timedelta(seconds=late))}
    return sorted(due)


@pytest.mark.parametrize("name", CHANGES)
def test_firings_around_a_change_of_the_clocks_are_those_of_somebody_watching_the_clock(name):
    chance, zone, night = random.Random(name), ZoneInfo(name), [23, 0, 1, 2, 3]
    for day in CHANGES[name]:
        start = int(datetime.fromisoformat(f"{day}T09:00Z").timestamp()) - 2 * DAY
        stop = start + 3 * DAY
        assert len({datetime.fromtimestamp(it, zone).utcoffset() for it in (start, stop)}) == 2
        for hours in (range(24), *([it] for it in night), *(chance.sample(night, 3) for _ in range(4))):
            minutes = chance.sample([0, 15, 30, 45], chance.choice([1, 2]))
            rule = f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
            found = list(firings(rule, zone, start, stop))

            assert found == watched(zone, minutes, hours, start, stop), rule
            assert len(hours) * len(minutes) > 1 or len(found) == 3


def test_cronsim_alone_would_fire_twice_in_a_repeated_hour():
    found = CronSim("*/30 1 * * *", datetime(2027, 11, 7, tzinfo=ZoneInfo("America/New_York")))

    assert [next(found).day for _ in range(4)] == [7] * 4
