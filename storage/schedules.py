"""Scheduled jobs, and when each is due."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Literal, TypedDict, Unpack

from sqlalchemy import bindparam, func, select

from storage.tables import Job, Task
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of


class Terms(TypedDict):
    name: str
    text: str
    session_key: str
    asker: str
    route: str
    kind: Literal["at", "every", "cron"]
    rule: str
    zone: str
    pings: bool


class Course(TypedDict, total=False):
    next_at: float | None
    due_at: float | None
    paused: str
    task_id: str | None
    fired_at: float
    last_status: str
    failures: int


_jobs, _tasks = table_of(Job), table_of(Task)
_ALL = rows_of(Job).order_by(_jobs.c.created_at)
_OF_SESSION = _ALL.where(_jobs.c.session_key == bindparam("session"))
_DUE = rows_of(Job).where(_jobs.c.due_at <= bindparam("now")).order_by(_jobs.c.due_at)
_NEXT_DUE = select(func.min(_jobs.c.due_at)).where(_jobs.c.due_at.is_not(None))
_ITS_END = select(_tasks.c.ended_at).where(_tasks.c.id == _jobs.c.task_id).scalar_subquery()
_WITH_ENDED_FIRING = rows_of(Job).where(_jobs.c.task_id.is_not(None), _ITS_END.is_not(None))
_REMOVE = _jobs.delete().where(_jobs.c.id == bindparam("job"))


def create(tx: Transaction, first_at: float, **terms: Unpack[Terms]) -> Job:
    times = {"created_at": tx.now, "next_at": first_at, "due_at": first_at}
    tx.insert(Job, {"id": (job_id := token_hex(4)), **times, **terms})
    tx.wake(Topic.DEADLINES)
    return tx.get(Job, job_id)


def find(tx: Transaction, job_id: str) -> Job | None:
    return tx.find(Job, job_id)


def change(tx: Transaction, job: Job, **course: Unpack[Course]) -> Job:
    tx.update(Job, job.id, **course)
    tx.wake(Topic.DEADLINES)
    return tx.get(Job, job.id)


def pause(tx: Transaction, job: Job, reason: str) -> Job:
    return change(tx, job, paused=reason, next_at=None, due_at=None)


def remove(tx: Transaction, job: Job) -> None:
    tx.run(_REMOVE, job=job.id)


def everywhere(tx: Transaction) -> Sequence[Job]:
    return tx.all(_ALL)


def of_session(tx: Transaction, session_key: str) -> Sequence[Job]:
    return tx.all(_OF_SESSION, session=session_key)


def due(tx: Transaction) -> Sequence[Job]:
    return tx.all(_DUE, now=tx.now)


def with_ended_firing(tx: Transaction) -> Sequence[Job]:
    """Those whose latest firing has ended, and is yet to be counted."""
    return tx.all(_WITH_ENDED_FIRING)


def next_due(tx: Transaction) -> float | None:
    due_at: float | None = tx.now if with_ended_firing(tx) else tx.scalar(_NEXT_DUE)
    return due_at
