"""Cards: which of them still have something to show."""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from storage.spend import Cost
from storage.tables import Binding, Card, Origin, Run, Task
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of

_OPEN = rows_of(Card).where(table_of(Card).c.closed_at.is_(None))
_TASKS = rows_of(Task).where(table_of(Task).c.card_id == bindparam("card"))
_bindings = table_of(Binding)
_ENDED_WITH = rows_of(Binding).where(
    _bindings.c.ended_at == bindparam("ended"),
    _bindings.c.session_key == bindparam("session"),
    _bindings.c.place.is_not(None),
)
_tasks, _runs = table_of(Task), table_of(Run)
_TRAITS = [_tasks.c[name] for name in ("id", "child_key", "tree_id", "started_at", "ended_at")]
_family = select(*_TRAITS).where(_tasks.c.id == bindparam("task")).cte("family", recursive=True)
# A session works on one task at a time, so what it started meanwhile was for that task.
_family = _family.union(
    select(*_TRAITS).where(
        _tasks.c.requester_key == _family.c.child_key,
        _tasks.c.tree_id == _family.c.tree_id,
        _tasks.c.created_at.between(
            _family.c.started_at, func.coalesce(_family.c.ended_at, _tasks.c.created_at)
        ),
    )
)
_FAMILY_COST = select(*(func.coalesce(func.sum(_runs.c[name]), 0) for name in Cost._fields)).where(
    _runs.c.session_key == _family.c.child_key, _runs.c.task_id == _family.c.id
)


def keep_open(tx: Transaction, card_id: str, origin: Origin) -> None:
    if not (card := tx.find(Card, card_id)):
        tx.insert(Card, {"id": card_id, "created_at": tx.now, **origin_columns(origin)})
    elif card.closed_at is not None:
        tx.update(Card, card_id, closed_at=None)
    tx.wake(Topic.CARDS)


def all_open(tx: Transaction) -> Sequence[Card]:
    return tx.all(_OPEN)


def is_open(tx: Transaction, card_id: str) -> bool:
    card = tx.find(Card, card_id)
    return card is not None and card.closed_at is None


def thread_left_by(tx: Transaction, ended: Task) -> Binding | None:
    """The binding that ended with this task. Its thread holds the result."""
    return tx.first(_ENDED_WITH, session=ended.child_key, ended=ended.ended_at)


def tasks_on(tx: Transaction, card_id: str) -> list[Task]:
    return sorted(tx.all(_TASKS, card=card_id), key=lambda task: task.sequence)


def cost_with_descendants(tx: Transaction, task: Task) -> Cost:
    return Cost(*tx.tuples(_FAMILY_COST, task=task.id)[0])


def close_if_finished(tx: Transaction, card_id: str, tasks_shown: int) -> None:
    """Its run may have started another task since the card was drawn."""
    if len(tasks_on(tx, card_id)) == tasks_shown:
        tx.update(Card, card_id, closed_at=tx.now)
