"""Finding Chromium, without starting or importing anything."""

import shutil
from functools import cache
from os.path import expanduser

from bot.config.config import Config
from bot.core.extras import lack_of

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


@cache  # asked for every reply
def find_chromium(named: str | None) -> str | None:
    return next(filter(None, map(shutil.which, [expanduser(named)] if named else _NAMES)), None)  # noqa: PTH111


def why_unavailable(config: Config) -> str | None:
    return _lack(config.browser.executable_path) if config.browser.enabled else "browser.enabled is off"


@cache
def _lack(named: str | None) -> str | None:
    if find_chromium(named):
        return lack_of("browser")
    no_program = (
        "browser.executablePath names no program"
        if named
        else "it needs Chromium; install it with `sudo apt install chromium`, or set browser.executablePath"
    )
    return ", and ".join(filter(None, (lack_of("browser"), no_program)))
