"""Tasks: pieces of delegated work, and how far each result has come."""

import sys
from collections.abc import Sequence
from typing import Literal, Required, TypedDict, Unpack
from uuid import uuid4

from sqlalchemy import bindparam, func, select, text

from storage import events
from storage.tables import Awaited, Delivery, Origin, Session, Task, TaskEnd
from storage.topics import Topic
from storage.transaction import MOST, Transaction, equal_if_given, origin_columns, rows_of, table_of


class Order(TypedDict, total=False):
    text: Required[str]
    label: Required[str]
    model: Required[str]
    name: str
    source: Literal["subagent", "acp", "cron"]
    timeout_seconds: float
    output_schema: str
    reply_route: str
    card_id: str | None


_tasks = table_of(Task)
_UNFINISHED = _tasks.c.ended_at.is_(None)
_REQUESTED = _tasks.c.requester_key == bindparam("session")
_ADDRESSED = _tasks.c.recipient_key == bindparam("session")
_IN_CHILD = _tasks.c.child_key == bindparam("session")
_IN_ROOT = _tasks.c.root_key == bindparam("root")

_LAST_SEQUENCE = select(func.coalesce(func.max(_tasks.c.sequence), 0)).where(_REQUESTED)
_HIGHEST_NUMBERS = [
    select(func.coalesce(func.max(column), 0)).where(_IN_ROOT, column.is_not(None))
    for column in (_tasks.c.number, _tasks.c.old_number)
]
_BY_NUMBER = rows_of(Task).where(_IN_ROOT, _tasks.c.number == bindparam("number"))
_BY_OLD_NUMBER = rows_of(Task).where(
    _REQUESTED, _tasks.c.sequence == bindparam("number"), _tasks.c.old_number.is_not(None)
)
_UNFINISHED_CHILDREN = rows_of(Task).where(_REQUESTED, _UNFINISHED)
_ENDED_CHILDREN = rows_of(Task).where(_REQUESTED, _tasks.c.ended_at >= bindparam("since"))
_OF_CHILD = rows_of(Task).where(_IN_CHILD).order_by(_tasks.c.created_at, _tasks.c.sequence)
_UNFINISHED_OF_CHILD = _OF_CHILD.where(_UNFINISHED)
_ALL_UNFINISHED = rows_of(Task).where(_UNFINISHED).order_by(_tasks.c.created_at)
_MATCHING = [equal_if_given(_tasks.c[it]) for it in ("status", "source")]
_ALL = (
    rows_of(Task).where(*_MATCHING).order_by(_tasks.c.created_at.desc(), _tasks.c.sequence.desc()).limit(MOST)
)
_COUNT = select(func.count()).where(*_MATCHING)
_ENDED_SINCE = rows_of(Task).where(_tasks.c.ended_at >= bindparam("since")).order_by(_tasks.c.ended_at.desc())
_BEING_READ = rows_of(Task).where(_ADDRESSED, text("delivery = 'reading'"))
_UNDELIVERED = rows_of(Task).where(
    _ADDRESSED, _tasks.c.tree_id == bindparam("tree"), _tasks.c.delivery == "failed"
)
_DELIVERED = rows_of(Task).where(
    _ADDRESSED, _tasks.c.tree_id == bindparam("tree"), _tasks.c.delivery == "delivered"
)
_OF_TREE = rows_of(Task).where(_tasks.c.tree_id == bindparam("tree"))
_UNFINISHED_IN_TREE = rows_of(Task).where(_tasks.c.tree_id == bindparam("tree"), _UNFINISHED).limit(2)
_DUE = rows_of(Task).where(_tasks.c.due_at <= bindparam("now")).order_by(_tasks.c.due_at)


def create(
    tx: Transaction, requester: Session, child_key: str, origin: Origin, **order: Unpack[Order]
) -> Task:
    row = {
        "id": (task_id := str(uuid4())),
        "sequence": tx.scalar(_LAST_SEQUENCE, session=requester.key) + 1,
        "root_key": requester.root_key,
        "number": number_for(tx, requester.root_key, child_key),
        "requester_key": requester.key,
        "child_key": child_key,
        "created_at": tx.now,
    }
    tx.insert(Task, {**row, **origin_columns(origin), **order})
    task = get(tx, task_id)
    events.record(tx, "task.spawned", task, requester=requester.key, source=task.source, model=task.model)
    return task


def find(tx: Transaction, task_id: str) -> Task | None:
    return tx.find(Task, task_id)


def get(tx: Transaction, task_id: str) -> Task:
    return tx.get(Task, task_id)


def number_for(tx: Transaction, root_key: str, child_key: str) -> int:
    """Returns a sub-agent's number in a conversation, or the one that its first task there will get."""
    own = next((task.number for task in of_child(tx, child_key) if task.root_key == root_key), None)
    return own or 1 + max(int(tx.scalar(highest, root=root_key)) for highest in _HIGHEST_NUMBERS)


def numbered(tx: Transaction, requester: Session, number: int) -> Sequence[Task]:
    """Returns the task that had this number before an upgrade, else those of the sub-agent that has it."""
    old = tx.all(_BY_OLD_NUMBER, session=requester.key, number=number)
    return old or tx.all(_BY_NUMBER, root=requester.root_key, number=number)


def unfinished_children(tx: Transaction, requester_key: str) -> list[Task]:
    return sorted(tx.all(_UNFINISHED_CHILDREN, session=requester_key), key=lambda task: task.sequence)


def unfinished_delegated(tx: Transaction, requester_key: str) -> list[Task]:
    """Without the firings of jobs, which the session did not start."""
    return [task for task in unfinished_children(tx, requester_key) if task.source != "cron"]


def children_ended_since(tx: Transaction, requester_key: str, since: float) -> list[Task]:
    return sorted(tx.all(_ENDED_CHILDREN, session=requester_key, since=since), key=lambda task: task.sequence)


def of_child(tx: Transaction, child_key: str) -> Sequence[Task]:
    """A child session's tasks, in the order in which it works on them."""
    return tx.all(_OF_CHILD, session=child_key)


def unfinished_of_child(tx: Transaction, child_key: str) -> Sequence[Task]:
    return tx.all(_UNFINISHED_OF_CHILD, session=child_key)


def in_hand(tx: Transaction, child_key: str) -> Task | None:
    """The task that a child session is working on, or will work on next."""
    return min(unfinished_of_child(tx, child_key), key=lambda task: task.started_at is None, default=None)


def of_tree(tx: Transaction, tree_id: str) -> Sequence[Task]:
    return tx.all(_OF_TREE, tree=tree_id)


def unfinished_in_tree(tx: Transaction, tree_id: str) -> Sequence[Task]:
    """Two at most: enough to tell whether a given one is the last."""
    return tx.all(_UNFINISHED_IN_TREE, tree=tree_id)


def all_unfinished(tx: Transaction) -> Sequence[Task]:
    return tx.all(_ALL_UNFINISHED)


def newest_first(
    tx: Transaction, status: str | None = None, source: str | None = None, most: int = sys.maxsize
) -> Sequence[Task]:
    return tx.all(_ALL, status=status, source=source, most=most)


def count(tx: Transaction, status: str | None, source: str | None) -> int:
    return int(tx.scalar(_COUNT, status=status, source=source))


def ended_since(tx: Transaction, since: float) -> Sequence[Task]:
    return tx.all(_ENDED_SINCE, since=since)


def start(tx: Transaction, task: Task, first_position: int) -> None:
    tx.wake(Topic.CARDS)
    if task.started_at is not None:
        tx.update(Task, task.id, status="running")
        return
    due_at = tx.now + task.timeout_seconds if task.timeout_seconds else None
    tx.update(
        Task, task.id, status="running", started_at=tx.now, due_at=due_at, first_position=first_position
    )
    events.record(tx, "task.started", task)
    if due_at:
        tx.wake(Topic.DEADLINES)


def wait_for_children(tx: Transaction, task: Task) -> None:
    tx.update(Task, task.id, status="waiting")
    tx.wake(Topic.CARDS)


def set_awaited(tx: Transaction, task: Task, awaited: Awaited) -> None:
    tx.update(Task, task.id, awaited=awaited)


def use_correction(tx: Transaction, task: Task) -> None:
    tx.update(Task, task.id, corrected=True)


def note_diff(tx: Transaction, task_id: str, diff: str | None, fault: str) -> None:
    tx.update(Task, task_id, diff=diff, diff_fault=fault)


def end(tx: Transaction, task: Task, status: TaskEnd, result: str) -> Task:
    tx.update(Task, task.id, status=status, result=result, due_at=None, ended_at=tx.now)
    events.record(tx, "task.ended", task, status, tx.now - task.started_at if task.started_at else None)
    tx.wake(Topic.CARDS, Topic.TURNS, Topic.ENDS)
    return get(tx, task.id)


def note_told(tx: Transaction, task_id: str, *, told: bool) -> None:
    """Whether the child's latest answer has been posted in its thread."""
    tx.update(Task, task_id, told_by=task_id if told else None)


def address(tx: Transaction, task_id: str, recipient_key: str, delivery: Delivery) -> None:
    tx.update(Task, task_id, recipient_key=recipient_key, delivery=delivery, told_by=None)


def set_delivery(tx: Transaction, task_id: str, delivery: Delivery, told_by: str | None = None) -> None:
    tx.update(Task, task_id, delivery=delivery, told_by=told_by)
    tx.wake(Topic.DEADLINES)  # a child that is owed to nobody may be due for the archive


def being_read(tx: Transaction, recipient_key: str) -> Sequence[Task]:
    """Results that a session has read, and not yet answered."""
    return tx.all(_BEING_READ, session=recipient_key)


def undelivered(tx: Transaction, recipient_key: str, tree_id: str) -> Sequence[Task]:
    return tx.all(_UNDELIVERED, session=recipient_key, tree=tree_id)


def delivered(tx: Transaction, recipient_key: str, tree_id: str) -> Sequence[Task]:
    return tx.all(_DELIVERED, session=recipient_key, tree=tree_id)


def due(tx: Transaction) -> Sequence[Task]:
    return tx.all(_DUE, now=tx.now)
