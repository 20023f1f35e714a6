"""Thread bindings, and when each may end."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import bindparam, func, select

from storage.tables import Binding, Origin
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of


class Limits(NamedTuple):
    idle_seconds: float
    max_age_seconds: float


_bindings = table_of(Binding)
_LIVE = _bindings.c.ended_at.is_(None)
_AT = rows_of(Binding).where(_LIVE, _bindings.c.place == bindparam("here"))
_LATEST_AT = (
    rows_of(Binding)
    .where(_bindings.c.place == bindparam("here"))
    .order_by(_bindings.c.created_at.desc())
    .limit(1)
)
_OF_SESSION = rows_of(Binding).where(_LIVE, _bindings.c.session_key == bindparam("session"))
_ALL_OPEN = rows_of(Binding).where(_LIVE, _bindings.c.place.is_not(None))
_OPEN_SINCE = rows_of(Binding).where(
    _bindings.c.place.is_not(None), _LIVE | (_bindings.c.ended_at >= bindparam("since"))
)
_PLACES = select(_bindings.c.place, _bindings.c.created_at).where(_LIVE, _bindings.c.place.is_not(None))
_TOUCH = _bindings.update().where(_LIVE, _bindings.c.place == bindparam("here"))
_DUE = rows_of(Binding).where(_bindings.c.due_at <= bindparam("now"))
_NEXT_DUE = select(func.min(_bindings.c.due_at)).where(_bindings.c.due_at.is_not(None))


def create(
    tx: Transaction, session_key: str, origin: Origin, limits: Limits, *, for_one_task: bool
) -> Binding:
    row = {"id": (binding_id := str(uuid4())), "session_key": session_key, "for_one_task": for_one_task}
    times = {"created_at": tx.now, "active_at": tx.now}
    tx.insert(Binding, {**row, **times, **limits._asdict(), **origin_columns(origin)})
    return tx.get(Binding, binding_id)


def settle_in(tx: Transaction, binding: Binding, route: str, place: str) -> Binding:
    tx.update(Binding, binding.id, route=route, place=place)
    tx.wake(Topic.BINDINGS)
    return reschedule(tx, binding.id, tx.now)


def set_limits(tx: Transaction, binding: Binding, limits: Limits) -> Binding:
    tx.update(Binding, binding.id, **limits._asdict())
    return reschedule(tx, binding.id, tx.now)


def reschedule(tx: Transaction, binding_id: str, active_at: float) -> Binding:
    binding = tx.get(Binding, binding_id)
    limits = ((active_at, binding.idle_seconds), (binding.created_at, binding.max_age_seconds))
    due_at = min((start + seconds for start, seconds in limits if seconds), default=None)
    tx.update(Binding, binding_id, active_at=active_at, due_at=due_at)
    tx.wake(Topic.DEADLINES)
    return tx.get(Binding, binding_id)


def touch(tx: Transaction, place: str) -> None:
    """The deadline is left as it is: when it comes, it is worked out again."""
    tx.run(_TOUCH, here=place, active_at=tx.now)


def end(tx: Transaction, binding: Binding) -> None:
    tx.update(Binding, binding.id, due_at=None, ended_at=tx.now)
    tx.wake(Topic.BINDINGS, Topic.HARNESSES, Topic.CARDS)


def find(tx: Transaction, binding_id: str) -> Binding | None:
    return tx.find(Binding, binding_id)


def at(tx: Transaction, place: str) -> Binding | None:
    return tx.first(_AT, here=place)


def latest_at(tx: Transaction, place: str) -> Binding | None:
    """It may have ended."""
    return tx.first(_LATEST_AT, here=place)


def of_session(tx: Transaction, session_key: str) -> Binding | None:
    """Its thread may still be on its way."""
    return tx.first(_OF_SESSION, session=session_key)


def all_open(tx: Transaction) -> Sequence[Binding]:
    return tx.all(_ALL_OPEN)


def open_since(tx: Transaction, since: float) -> Sequence[Binding]:
    """Also those that have ended since then."""
    return tx.all(_OPEN_SINCE, since=since)


def places(tx: Transaction) -> dict[str, float]:
    """Since when each bound place has been bound."""
    return dict(tx.tuples(_PLACES))


def due(tx: Transaction) -> Sequence[Binding]:
    return tx.all(_DUE, now=tx.now)


def next_due(tx: Transaction) -> float | None:
    due_at: float | None = tx.scalar(_NEXT_DUE)
    return due_at
