"""The variables that a program of ours starts with. The bot's own hold secrets, so few are passed on."""

import os
from collections.abc import Iterable

_HARMLESS = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


def clean_environment(also: Iterable[str] = ()) -> dict[str, str]:
    return {"PATH": os.defpath, "TERM": "dumb"} | passed_on((*_HARMLESS, *also))


def passed_on(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
