"""The event log's table."""

from typing import Literal

from sqlalchemy import JSON, String
from sqlmodel import Field

from storage.tables.base import Table, serial

EventKind = Literal[
    "run.queued",
    "run.started",
    "run.ended",
    "task.spawned",
    "task.started",
    "task.ended",
    "model.called",
    "tool.called",
]
Detail = str | float | None


class Event(Table, table=True):
    """One transition or call. It holds ids, names from the code or the config, and numbers: no free text."""

    __tablename__ = "events"
    # Ids are cursors, so SQLite must not reuse those of deleted rows.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = serial()  # in the order of the commits, since one process writes at a time
    kind: EventKind = Field(sa_type=String)
    created_at: float = Field(index=True)

    root_key: str
    session_key: str  # for a task, its child's
    tree_id: str
    run_id: str | None = None
    task_id: str | None = None

    outcome: str | None = None
    seconds: float | None = None  # how long the run, task or call took
    details: dict[str, Detail] = Field(sa_type=JSON)
