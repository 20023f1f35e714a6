"""Turns the signals that ask a command to end into an exception, so that it can clean up."""

import signal
from typing import NoReturn

from bot.core.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)


def interrupt(number: int, _: object) -> NoReturn:
    raise Interrupted(number)
