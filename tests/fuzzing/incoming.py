"""The parsers of what people and models write to the bot."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.agent import skills
from bot.commands import typed
from bot.commands.catalogue import COMMANDS
from bot.core import keys
from bot.core.durations import LONGEST_SECONDS, in_words, parse_duration
from bot.core.markdown import shorten
from bot.core.targets import parse_target
from bot.schedules import timing
from bot.sessions.search import words as search
from bot.tools.shell.allowlist import words_of
from tests.fuzzing.target import Target

NOW = datetime(2030, 3, 30, 12, 0, 30, tzinfo=UTC)  # the day before Europe changes its clocks
ZONES = ("UTC", "Europe/Lisbon", "Australia/Lord_Howe", "Pacific/Kiritimati", "America/St_Johns")


def check_command(text):
    if not typed.matching(COMMANDS, text):
        return
    command, values = typed.parse(COMMANDS, text)
    options = {option.name: option for option in command.options}
    assert {name for name, option in options.items() if option.required} <= values.keys()
    assert all(type(value) is options[name].type for name, value in values.items())
    assert all(value and value in text for value in values.values() if isinstance(value, str))
    # No name of a command or an option has a z, so each belongs in some value.
    assert text.count("z") == "".join(map(str, values.values())).count("z"), values


def check_duration(text):
    seconds = parse_duration(text)
    assert seconds == 0 or 1 <= seconds <= LONGEST_SECONDS
    assert "-" not in text
    assert not seconds or parse_duration(in_words(seconds)) == round(seconds)


def check_target(text):
    if target := parse_target(text):
        spelling = {"user": "user:", "channel": "channel:", "name": "#", "phone": ""}[target.kind]
        assert parse_target(spelling + target.value) == target
        assert target.kind == "name" or re.fullmatch(r"\+?[0-9]{1,25}", target.value)
        assert re.findall(r"\d", target.value) == re.findall(r"\d", text)


def check_key(text):
    if not text:
        return
    key, agent = keys.in_full(text, "main")
    assert keys.in_full(key, "other") == (key, agent)
    assert key.split(":")[:2] == ["agent", agent]
    assert text.endswith(key.split(":", 2)[2])
    for depth in range(3):
        key = keys.child_key("helper", key, depth)
        assert re.fullmatch(rf"agent:helper(:subagent:[0-9a-f-]{{36}}){{{depth + 1}}}", key)


def check_allowlist(text):
    """The shell only lists the words. Should it do more, it has no programs and a folder of its own."""
    if "\0" in text or (words := words_of(text)) is None:  # the tool refuses a NUL before it asks
        return
    with TemporaryDirectory() as folder:
        Path(folder, "a").touch()  # for a pattern to match
        shell = ["/bin/sh", "-c", "printf '%s\\0' first " + text.lstrip(" \t\n")]
        ran = subprocess.run(shell, cwd=folder, env={"PATH": folder, "HOME": folder}, capture_output=True)
    assert (ran.stdout.decode().split("\0")[1:-1], ran.stderr) == (words, b"")


def read_cron(text):
    return timing.read(NOW.timestamp(), ZONES[len(text) % len(ZONES)], cron=text)


def check_cron(text):
    schedule = read_cron(text)
    first = schedule.next_after(NOW.timestamp())
    assert NOW.timestamp() < first < schedule.next_after(first) < float("inf")
    assert schedule.next_after(first - 1) == first
    if re.fullmatch(r"[0-9*/, -]+", schedule.rule):
        in_utc = schedule._replace(zone="UTC").next_after(NOW.timestamp())
        assert in_utc == _as_crontab_would(*schedule.rule.split()).timestamp()


def _as_crontab_would(minute, hour, day, month, weekday):
    def values(field, low, high):
        for part in field.split(","):
            span, _, step = part.partition("/")
            first, _, last = (f"{low}-{high}" if span == "*" else span).partition("-")
            first, last = int(first), int(last or (high if step else first))
            yield from range(first, (7 if first > last else last) + 1, int(step or 1))

    days, months = set(values(day, 1, 31)), set(values(month, 1, 12))
    weekdays = {it % 7 for it in values(weekday, 0, 7)}
    times = sorted({(h, m) for h in values(hour, 0, 23) for m in values(minute, 0, 59)})
    combine = all if "*" in (day[0], weekday[0]) else any
    date = NOW
    while True:
        if date.month in months and combine((date.day in days, date.isoweekday() % 7 in weekdays)):
            for h, m in times:
                if (moment := date.replace(hour=h, minute=m, second=0)) > NOW:
                    return moment
        date += timedelta(days=1)


def read_time(text):
    kind = "every" if text.startswith("every") else "at"
    return timing.read(NOW.timestamp(), ZONES[len(text) % len(ZONES)], **{kind: text})


def check_time(text):
    schedule = read_time(text)
    assert 0 < (first := schedule.next_after(NOW.timestamp())) - NOW.timestamp() <= LONGEST_SECONDS
    assert str(schedule).startswith(("once, ", "every "))
    if schedule.kind == "every":
        assert round(schedule.next_after(first) - first, 3) >= timing.SHORTEST_INTERVAL


def check_search(text):
    if len(text) > search.LONGEST_QUERY or not search.words_of(text):
        return
    phrases = search.parse(text)
    # Words go into the index's query language as they are.
    assert all(re.fullmatch(r"(?:[a-z0-9]|[^\0-\x7f\s§])+", word) for it in phrases for word in it), phrases
    message = f"{'Earlier. ' * 30}{text} and later"
    assert search.has_all(message, phrases), "a text does not find itself"
    assert len(search.snippet(message, phrases)) <= search.SNIPPET + 1


def check_skill(text):
    if skill := skills.described("folder", text):
        assert len(skill.name) <= skills.LONGEST_NAME
        assert len(skill.description) <= skills.LONGEST_DESCRIPTION
        assert len(f"{skill.name} {skill.description}.".splitlines()) == 1
        assert skill.name, "it cannot be named"
    if text.isprintable() and text.strip():
        for written in (
            json.dumps(text, ensure_ascii=False),
            "'" + text.replace("'", "''") + "'",
            f">\n {text}",
        ):
            skill = skills.described("folder", f"---\ndescription: {written}\nname: it\n---\nBody")
            assert skill == ("folder", "it", shorten(text, skills.LONGEST_DESCRIPTION))


_FLAGS = sorted({f" --{option.name}" for command in COMMANDS.values() for option in command.options})
_COMMANDS = (*(f"/{name} " for name in COMMANDS), *_FLAGS, "z", "z ", " 5", " tools", "true", '""', *'"“”—=:')
_LENGTHS = (
    *("1", "30", "999999999", "0", ".5", ",", " "),
    *("ms", "s", "m", "h", " days", " weeks", " and ", "off"),
)
_TARGETS = ("discord:", "user:", "channel:", "<@", "<@!", "<#", "123456789", "555 ", *"@#>+(-.")
_SHELL = ("ls ", " ", "a", "a=", "''", '""', "$HOME", "{a,b}", *"'\"~^=:%!#*?[]\\$`;&|(\t")
_CRON = (
    *("* ", "* * ", "0 ", "*/7 ", "1-5 ", "29 2 ", "31 ", "5-0", "7", "30 1 ", "mon", "feb", "@daily"),
    *"*,-/?",
)
_TIMES = (
    *("every ", "in ", "an ", "at ", "today ", "tomorrow ", "9", "12", ":30", ":61", "am", "pm", "hour", "T"),
    *("2030-03-31", "9999-12-31", "0001-01-01", "2031-W01", "23:59", "01:30", "24:00", "Z", "+23:59", "-12"),
)
_QUERIES = (
    *("running ", " ", "a", " OR ", "NEAR(", "§", "ﷺ", "한", "\u1161", "ก", "ｶ", "\uff9e", "™"),
    *"\"“”„'*:&",
)
_FRONT_MATTER = (
    *("---\n", "\n---\n", "...", "name: ", "description: ", "disable-model-invocation: ", "true", "\n  "),
    *(">-\n", "|", " # ", "''", *"\"'\\\t"),
)

TARGETS = {
    "commands": Target(
        lambda text: typed.matching(COMMANDS, text) and typed.parse(COMMANDS, text), check_command, _COMMANDS
    ),
    "durations": Target(parse_duration, check_duration, _LENGTHS),
    "targets": Target(parse_target, check_target, _TARGETS),
    "keys": Target(lambda text: keys.in_full(text, "main"), check_key, ("agent:", "Main", ":", "subagent:")),
    "allowlist": Target(words_of, check_allowlist, _SHELL),
    "cron": Target(read_cron, check_cron, _CRON),
    "times": Target(read_time, check_time, (*_TIMES, *_LENGTHS)),
    "search": Target(search.words_of, check_search, _QUERIES),
    "skills": Target(
        lambda text: skills.described("folder", text), check_skill, _FRONT_MATTER, skills.HEAD_CHARACTERS
    ),
}
