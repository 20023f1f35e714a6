"""Lengths of time as people type them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.durations import LONGEST_SECONDS, in_words, parse_duration
from bot.core.errors import UserError

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("written", "seconds"),
    {
        "90s": 90,
        "30m": 1800,
        "1h30m": 5400,
        "2 days": 172_800,
        " OFF ": 0,
        "0": 0,
        "2": 7200,
        ".5": 1800,
        "1,5 h": 5400,
        "1 Hour and 30 mins": 5400,
        "1w, 1d": 691_200,
        "1ms": 1,
    }.items(),
)
def test_a_duration_is_read(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize(
    "written",
    [
        "",
        "soon",
        "-1h",
        "1h30",
        "1,000s",
        "1.2.3h",
        "1e3",
        "nan",
        "2 months",
        "9999 weeks",
        "1s" * 50 + " or so",
    ],
)
def test_what_could_be_misread_is_refused(written):
    with pytest.raises(UserError, match="off"):
        parse_duration(written)


@seeded
@given(st.integers(1, LONGEST_SECONDS))
def test_what_the_bot_shows_can_be_typed_back(seconds):
    assert parse_duration(in_words(seconds)) == seconds


@seeded
@given(st.text("0123456789 .,-smhdand٣") | st.text())
def test_any_text_is_refused_or_gives_a_usable_limit(written):
    with suppress(UserError):
        seconds = parse_duration(written)
        assert seconds == 0 or 1 <= seconds <= LONGEST_SECONDS
