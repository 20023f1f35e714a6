from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.core.errors import UserError
from bot.core.zones import zone_named
from bot.schedules import timing


def firings(count, since="2027-01-02T15:00", zone="America/New_York", **when):
    instant = datetime.fromisoformat(since).replace(tzinfo=ZoneInfo(zone)).timestamp()
    schedule = timing.read(instant, zone, **when)
    return [schedule.local(instant := schedule.next_after(instant))[9:] for _ in range(count)]


@pytest.mark.parametrize(
    ("cron", "since", "expected"),
    [
        ("30 2 * * *", "2027-03-13T12:00", ["03-14 03:30 EDT", "03-15 02:30 EDT"]),
        ("30 1 * * *", "2027-11-06T12:00", ["11-07 01:30 EDT", "11-08 01:30 EST"]),
        ("30 2,3 * * *", "2027-03-13T12:00", ["03-14 03:30 EDT", "03-15 02:30 EDT"]),
        ("@hourly", "2027-03-14T00:30", ["03-14 01:00 EST", "03-14 03:00 EDT", "03-14 04:00 EDT"]),
        ("@hourly", "2027-11-07T00:30", ["11-07 01:00 EDT", "11-07 01:00 EST", "11-07 02:00 EST"]),
    ],
)
def test_a_change_of_the_clocks_neither_drops_nor_doubles_a_firing(cron, since, expected):
    assert firings(len(expected), since, cron=cron) == expected


def test_days_are_read_as_in_a_crontab():
    for cron, days in {
        "0 9 * * 0": ["01-03", "01-10"],
        "0 9 * * 7": ["01-03", "01-10"],
        "0 9 ? * MON-friday": ["01-04", "01-05"],
        "0 9 * * fri-sun": ["01-03", "01-08"],
        "0 9 6 * mon": ["01-04", "01-06"],
        "0 9 31 * *": ["01-31", "03-31"],
        "0 9 30 february tues": ["02-02", "02-09"],
        "0 9 * * sun-sun": ["01-03", "01-10"],
        "0 9 * * 6-0": ["01-03", "01-09"],
        "0 9 L * *": ["01-31", "02-28"],
        "0 9 * * mon#2": ["01-11", "02-08"],
    }.items():
        assert [it[:5] for it in firings(2, cron=cron)] == days, cron


def test_times_are_read_as_people_write_them():
    for at, expected in {
        "17:30": "01-02 17:30",
        "9:00": "01-03 09:00",
        "12am": "01-03 00:00",
        "Tomorrow at 5:15 PM": "01-03 17:15",
        "2027-02-01 9:00": "02-01 09:00",
        "2027-02-01T14:00Z": "02-01 09:00",
        "in an hour": "01-02 16:00",
        "20m": "01-02 15:20",
    }.items():
        assert firings(1, at=at) == [f"{expected} EST"], at
    assert firings(2, every="every hour") == ["01-02 16:00 EST", "01-02 17:00 EST"]


def test_what_is_unclear_past_or_too_often_is_refused():
    for kind, values in {
        "at": ("9", "25:00", "13pm", "today 9am", "2020-01-01", "9999-12-31", "soon"),
        "every": ("59s", "5", "off", "1 month"),
        "cron": (
            "* * * * * *",
            "0 0 30 2 *",
            "0 9 * * 8",
            "*/0 * * * *",
            "0 9 5W * *",
            "0 0 */31 * 1#2",
            "0 9 * * monkey",
        ),
    }.items():
        for value in values:
            with pytest.raises(UserError):
                firings(1, **{kind: value})


def test_a_zone_is_a_place_in_any_case_and_never_a_misleading_name():
    assert [zone_named(it) for it in ("utc", "america/new york")] == ["UTC", "America/New_York"]
    for written, hint in (("EST", "such as"), ("Etc/GMT+2", "such as"), ("tokyo", "Asia/Tokyo")):
        with pytest.raises(UserError, match=hint):
            zone_named(written)


def test_schedules_are_put_into_words():
    for when, words in [
        ({"cron": "0 9 * * mon-friday"}, "at 09:00 on Monday through Friday (Asia/Tokyo)"),
        ({"cron": "@monthly"}, "at 00:00 on the first day of every month (Asia/Tokyo)"),
        ({"cron": "0 9 6 * mon"}, "at 09:00 on the sixth day of month and on Monday (Asia/Tokyo)"),
        ({"every": "90m"}, "every 1 hour 30 minutes"),
        ({"at": "1h"}, "once, Thu 1970-01-01 10:00 JST"),
    ]:
        assert str(timing.read(0, "Asia/Tokyo", **when)) == words
