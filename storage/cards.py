"""Cards: which of them still have something to show."""

from collections.abc import Sequence

from sqlalchemy import bindparam

from storage.tables import Binding, Card, Origin, Task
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
    return sorted(tx.all(_TASKS, card=card_id), key=lambda task: task.number)


def close_if_finished(tx: Transaction, card_id: str, tasks_shown: int) -> None:
    """Its run may have started another task since the card was drawn."""
    if len(tasks_on(tx, card_id)) == tasks_shown:
        tx.update(Card, card_id, closed_at=tx.now)
