"""The bot's entry point for a machine that misbehaves: with short pauses, and a clock that a file moves."""

import os
import time
from datetime import datetime
from pathlib import Path

CLOCK_FILE = "clock-offset"  # in the home folder

_true_time = time.time


def _moved_time():
    try:
        return _true_time() + float(Path(os.environ["HOME"], CLOCK_FILE).read_text())
    except FileNotFoundError:
        return _true_time()


class _MovedDatetime(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.fromtimestamp(_moved_time(), tz)


def main():
    time.time = _moved_time  # before anything takes it as a default

    from apscheduler.schedulers import base

    from bot.cli import main as cli
    from bot.gateway import health, jobs, serving
    from bot.runtime import copier, scheduler
    from storage import condition, writer

    base.datetime = scheduler.datetime = _MovedDatetime
    condition.PATIENCE_SECONDS = 0
    writer.RETRY_SECONDS = copier.PAUSE_SECONDS = copier.PAUSE_AFTER_FAULT = 0.05
    jobs.UPKEEP_SECONDS = writer.SWEEP_SECONDS = 0.2
    health.WRITE_SECONDS = 0.5
    serving.FINISH_SECONDS, serving.STOP_SECONDS = 0.1, 1
    cli.main()
