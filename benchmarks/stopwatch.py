"""Times an act, and the longest that it keeps the store's writer from everything else."""

import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from bot.commands.desk import Desk
from storage.writer import Writer


class Timing(NamedTuple):
    seconds: float
    held: float
    refused: bool


class Stopwatch:
    def __init__(self):
        self.timings = {}
        self.refused = False
        self._held = 0.0

    @contextmanager
    def attached(self):
        commit, explain = Writer._commit_patiently, Desk._explain

        def timed_commit(*arguments):
            began = time.monotonic()
            reports = commit(*arguments)
            self._held = max(self._held, time.monotonic() - began)
            return reports

        def noted_refusal(*arguments):
            self.refused = True
            return explain(*arguments)

        with (
            patch.object(Writer, "_commit_patiently", timed_commit),
            patch.object(Desk, "_explain", noted_refusal),
        ):
            yield self

    @contextmanager
    def timing(self, name):
        """Of several with one name, the quickest counts."""
        self._held, self.refused, began = 0.0, False, time.monotonic()
        yield
        timing = Timing(time.monotonic() - began, self._held, self.refused)
        self.timings[name] = min(
            timing, self.timings.get(name, timing), key=lambda it: (it.refused, it.seconds)
        )
