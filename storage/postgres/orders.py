"""Hands runs to workers. An order, which Procrastinate calls a job, is one attempt and is never retried."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from procrastinate import App, PsycopgConnector, SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from procrastinate.types import JSONDict
from psycopg import AsyncConnection, OperationalError
from sqlalchemy import bindparam, column, exists, func, select, table, text

from storage.location import Location
from storage.postgres.connecting import conninfo
from storage.runs import MOST_RESUMES
from storage.tables import Run
from storage.transaction import Transaction, rows_of, table_of

SERVER_FAULTS = (ConnectorException, OperationalError)

FORGET_WORKER_SECONDS = 3600

_TASK = "carry_out"
_DEFERRING = App(connector=SyncPsycopgConnector())  # only ever on a transaction's own connection

_runs = table_of(Run)
_orders = table("procrastinate_jobs", column("id"), column("status"), column("worker_id"))
_workers = table("procrastinate_workers", column("id"), column("last_heartbeat"))
_A_LEASE_AGO = func.now() - bindparam("lease", 0.0) * text("interval '1 second'")
_ALIVE = select(_workers.c.id).where(_workers.c.last_heartbeat > _A_LEASE_AGO)
_COUNT_ALIVE = select(func.count()).select_from(_ALIVE.subquery())
_DROP_STALLED = _orders.delete().where(
    text("status = 'doing'"),
    ~exists(_ALIVE.where(_workers.c.id == _orders.c.worker_id)),
    func.pg_postmaster_start_time() < _A_LEASE_AGO,  # no heart could beat while the server was down
)
_DROP_UNWANTED = _orders.delete().where(
    text("status = 'todo'"), ~exists().where(_runs.c.ended_at.is_(None), _runs.c.order_id == _orders.c.id)
)
_WITHOUT_ORDER = rows_of(Run).where(
    _runs.c.ended_at.is_(None),
    _runs.c.order_id.is_not(None),
    ~exists().where(_orders.c.id == _runs.c.order_id),
)


def hand_out(tx: Transaction, claimed: Sequence[Run]) -> None:
    """Runs on their last chance go one at a time, so one that kills workers takes no other with it."""
    _defer(tx, [run for run in claimed if run.resumes < MOST_RESUMES], lock=None)
    _defer(tx, [run for run in claimed if run.resumes >= MOST_RESUMES], lock="last chance")


def _defer(tx: Transaction, claimed: Sequence[Run], lock: str | None) -> None:
    if claimed:
        deferrer = _DEFERRING.configure_task(_TASK, connection=tx.link.driver, lock=lock)
        orders: list[JSONDict] = [{"run_id": run.id, "attempt": run.attempt} for run in claimed]
        for run, order_id in zip(claimed, deferrer.batch_defer(*orders), strict=True):
            tx.update(Run, run.id, order_id=order_id)


def abandoned_runs(tx: Transaction, lease_seconds: float) -> Sequence[Run]:
    tx.run(_DROP_STALLED, lease=lease_seconds)
    tx.run(_DROP_UNWANTED)
    return tx.all(_WITHOUT_ORDER)


def workers_alive(tx: Transaction, lease_seconds: float) -> int:
    return int(tx.scalar(_COUNT_ALIVE, lease=lease_seconds))


async def work(
    location: Location,
    concurrency: int,
    carry_out: Callable[..., Awaitable[None]],
    is_stopping: Callable[[], bool],
) -> None:
    """Calls `carry_out(run_id=, attempt=)` for each order. If the server goes away, cancels them and ends."""
    for library in ("procrastinate", "psycopg"):  # they tell of one outage in pages of tracebacks
        logging.getLogger(library).setLevel(logging.CRITICAL)
    connector = PsycopgConnector(
        conninfo=conninfo(location.url), min_size=1, max_size=4, timeout=2, configure=_commit_at_once
    )
    app = App(connector=connector)
    app.job_manager = _Manager(connector, is_stopping)
    app.task(name=_TASK)(carry_out)
    async with app.open_async():
        await app.run_worker_async(
            concurrency=concurrency,
            delete_jobs="always",
            install_signal_handlers=False,
            shutdown_graceful_timeout=0,
            fetch_job_polling_interval=1,
            update_heartbeat_interval=location.lease_seconds / 5,
            stalled_worker_timeout=FORGET_WORKER_SECONDS,
        )


async def _commit_at_once(connection: AsyncConnection[Any]) -> None:
    """A worker that froze before its COMMIT would keep an order locked, and the gateway waiting for it."""
    await connection.set_autocommit(True)


class _Manager(JobManager):
    def __init__(self, connector: PsycopgConnector, is_stopping: Callable[[], bool]) -> None:
        super().__init__(connector)
        self._is_stopping = is_stopping

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        """A stopping worker takes no more orders, but its heartbeat goes on for those that it has."""
        return None if self._is_stopping() else await super().fetch_job(queues, worker_id)

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        with suppress(*SERVER_FAULTS):  # the gateway has dropped the order, or will
            await super().finish_job(job, status, delete_job)
