"""When a process next has something to do by the clock."""

from sqlalchemy import bindparam, func, select

from storage import mail
from storage.tables import Approval, Run, Task, Turn
from storage.transaction import Transaction, table_of

_turns = table_of(Turn)
_OPEN = [(it, it.c.due_at.is_not(None)) for it in (table_of(Task), table_of(Run), table_of(Approval))]
_EARLIEST = tuple(
    select(func.min(table.c.due_at)).where(is_open, table.c.owner == bindparam("process"))
    for table, is_open in (*_OPEN, (_turns, _turns.c.ended_at.is_(None)))
)


def of_owner(tx: Transaction, owner: str) -> list[float | None]:
    """The earliest of each kind of row that a process owns."""
    return [*(tx.scalar(it, process=owner) for it in _EARLIEST), mail.next_notice(tx, owner)]
