"""The event log: what has happened to runs and tasks, and each model and tool call.

An event is written in the transaction that causes it, so the log holds exactly what was committed.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from storage.tables import Detail, Event, EventKind, Run, Task
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of

BATCH_SIZE = 500

_events = table_of(Event)
_LAST_ID = select(func.coalesce(func.max(_events.c.id), 0))
_AFTER = rows_of(Event).where(_events.c.id > bindparam("cursor")).order_by(_events.c.id).limit(BATCH_SIZE)


def record(
    tx: Transaction,
    kind: EventKind,
    subject: Run | Task,
    /,
    outcome: str | None = None,
    seconds: float | None = None,
    **details: Detail,
) -> None:
    """Append an event about a run or a task.

    The outcome and the details are logged, so they must never hold what a person, a model or a tool wrote.
    """
    if isinstance(subject, Task):
        ids = {"session_key": subject.child_key, "run_id": None, "task_id": subject.id}
    else:
        ids = {"session_key": subject.session_key, "run_id": subject.id, "task_id": subject.task_id}
    row = {
        "kind": kind,
        "created_at": tx.now,
        "root_key": subject.root_key,
        "tree_id": subject.tree_id,
        "outcome": outcome,
        "seconds": seconds,
        "details": details,
    }
    tx.insert(Event, row | ids)
    tx.wake(Topic.EVENTS)


def last_id(tx: Transaction) -> int:
    """Return the cursor from which only later events are read."""
    return int(tx.scalar(_LAST_ID))


def after(tx: Transaction, cursor: int) -> Sequence[Event]:
    """Return the next events, oldest first and at most `BATCH_SIZE`."""
    return tx.all(_AFTER, cursor=cursor)
