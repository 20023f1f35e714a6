"""The process's log: lines of text or JSON on stderr, with secrets redacted.

Fields come from loguru's `bind` and `contextualize`. Stored events become lines only once they are committed.
"""

import json
import logging
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from loguru import logger

if TYPE_CHECKING:
    from loguru import Message

    from storage.tables import Event

_LEVELS = {"warn": "WARNING", "fatal": "CRITICAL"}
_DEBUG_EVENTS = {"run.queued", "model.called", "tool.called"}


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "voice will NOT be supported" not in message:
            logger.opt(exception=record.exc_info).log(record.levelname, "{}: {}", record.name, message)


def start_logging(level: str, redact: Callable[[str], str], style: str = "pretty") -> None:
    """Replace the log's sink. `level` and `style` are values of the config's `logging` section."""
    logger.remove()
    logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING, force=True)
    if level == "silent":
        return
    render = {"pretty": _pretty, "compact": _compact, "json": _json}[style]
    logger.add(
        lambda message: print(redact(render(message)), file=sys.stderr, flush=True),
        level=_LEVELS.get(level, level.upper()),
        format=lambda _: "{exception}",  # the rest is rendered from the message's record
        backtrace=False,
        diagnose=False,  # it would print the values of variables
    )


def log_event(event: "Event") -> None:
    """Write a stored event to the log, as in `Run ended outcome=succeeded seconds=1.2 session=...`."""
    fields = {
        "outcome": event.outcome,
        "seconds": None if event.seconds is None else round(event.seconds, 3),
        **event.details,
        "session": event.session_key,
        "run": event.run_id,
        "task": event.task_id,
        "tree": event.tree_id,
    }
    level = "DEBUG" if event.kind in _DEBUG_EVENTS else "INFO"
    logger.bind(**fields).log(level, event.kind.replace(".", " ").capitalize())


def _pretty(message: "Message") -> str:
    return f"{message.record['time']:%Y-%m-%d %H:%M:%S} {_compact(message)}"


def _compact(message: "Message") -> str:
    record = message.record
    fields = "".join(f" {name}={value}" for name, value in _fields(message).items())
    return f"{record['level'].name:<7} {record['message']}{fields}\n{message}".rstrip()


def _json(message: "Message") -> str:
    record = message.record
    line = {
        "time": record["time"].isoformat(timespec="milliseconds"),
        "level": record["level"].name.lower(),
        "message": record["message"],
        **_fields(message),
    }
    if record["exception"]:
        line["exception"] = message.rstrip()
    return json.dumps(line, ensure_ascii=False, default=str)


def _fields(message: "Message") -> dict[str, object]:
    return {name: value for name, value in message.record["extra"].items() if value is not None}
