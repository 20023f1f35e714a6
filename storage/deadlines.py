"""The earliest deadline among the rows that a process owns, for each kind of row."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, Table, bindparam, func, select

from storage.tables import Approval, Run, Task, Turn
from storage.transaction import Transaction, table_of


def _earliest_in(table: Table, *only: ColumnElement[bool]) -> Callable[[Transaction, str], float | None]:
    is_owned = table.c.owner == bindparam("process")
    statement = select(func.min(table.c.due_at)).where(table.c.due_at.is_not(None), is_owned, *only)
    return lambda tx, owner: tx.scalar(statement, process=owner)


next_of_tasks = _earliest_in(table_of(Task))
next_of_runs = _earliest_in(table_of(Run))
next_of_approvals = _earliest_in(table_of(Approval))
next_of_turns = _earliest_in(table_of(Turn), table_of(Turn).c.ended_at.is_(None))
