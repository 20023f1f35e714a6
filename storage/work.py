"""A piece of work is a task or, in a conversation, a run."""

from collections.abc import Iterable

from storage.tables import Run, Task
from storage.transaction import Transaction


def id_of(run: Run) -> str:
    return run.task_id or run.id


def ended_among(tx: Transaction, work_ids: Iterable[str]) -> list[str]:
    def goes_on(work_id: str) -> bool:
        work = tx.find(Task, work_id) or tx.find(Run, work_id)
        return work is not None and work.ended_at is None

    return [work_id for work_id in work_ids if not goes_on(work_id)]
