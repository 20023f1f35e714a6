"""One log, on stderr, in which no secret appears."""

import logging
import sys
from collections.abc import Callable

from loguru import logger

_LEVELS = {"warn": "WARNING", "fatal": "CRITICAL"}


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "voice will NOT be supported" not in message:
            logger.opt(exception=record.exc_info).log(record.levelname, "{}: {}", record.name, message)


def start_logging(level: str, redact: Callable[[str], str]) -> None:
    logger.remove()
    logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING, force=True)
    if level == "silent":
        return
    logger.add(
        lambda line: print(redact(line), end="", file=sys.stderr, flush=True),
        level=_LEVELS.get(level, level.upper()),
        format="{time:YYYY-MM-DD HH:mm:ss} {level: <7} {message}",
        backtrace=False,
        diagnose=False,  # it would print the values of variables
    )
