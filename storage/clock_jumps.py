"""Deadlines are stored as times of day, so a clock that is set back would put each of them off."""

import time
from collections.abc import Callable
from datetime import timedelta

from loguru import logger
from sqlalchemy import Float, bindparam

from storage.tables import Approval, Run, Task, Turn
from storage.topics import Topic
from storage.transaction import Transaction, table_of

SMALLEST_JUMP = 30
_LONGEST_READING = 1

_SHIFTS = tuple(
    table.update()
    .where(table.c.ended_at.is_(None), table.c.due_at.is_not(None), table.c.owner == bindparam("process"))
    .values(due_at=table.c.due_at + bindparam("seconds", type_=Float))
    for table in (table_of(Run), table_of(Task), table_of(Turn), table_of(Approval))
)


class ClockWatch:
    """Looks before each transaction, so every deadline that it finds was set by the clock as it was."""

    def __init__(self, owner: str, clock: Callable[[], float]) -> None:
        self._owner = owner
        self._clock = clock
        self.read()
        self._offset = self._seen

    def read(self) -> float:
        """The next transaction's time. A freeze between reading the two clocks would pass for a jump."""
        while True:
            before, now, after = time.monotonic(), self._clock(), time.monotonic()
            if after - before < _LONGEST_READING:
                self._seen = now - after
                return now

    def look(self, tx: Transaction) -> None:
        """A jump forwards counts as time that has passed, since that is what it is after a sleep."""
        if abs(jump := self._seen - self._offset) >= SMALLEST_JUMP:
            tx.wake(Topic.DEADLINES)
            for shift in _SHIFTS if jump < 0 else ():
                tx.run(shift, process=self._owner, seconds=jump)

    def note_commit(self) -> None:
        jump, self._offset = self._seen - self._offset, self._seen
        span = timedelta(seconds=round(abs(jump)))
        if jump >= SMALLEST_JUMP:
            logger.warning("The machine slept, or its clock went forward, by {}.", span)
        elif jump <= -SMALLEST_JUMP:
            logger.warning("The clock went back by {}. Timeouts and retries keep their length.", span)
