"""Which queued run gets the next free slot. People take turns, and so do each person's conversations.

A run has a number for each of the two orders. `asker_turn` says when its asker is served, and `turn` which of
that person's runs then goes. Each choice is a few index lookups, however long the queue is.
"""

from collections.abc import Iterator

from sqlalchemy import Column, ColumnElement, ScalarSelect, bindparam, func, select

from storage.tables import Lane, Run
from storage.transaction import MOST, Transaction, rows_of, table_of

# Runs that wait for tools hold no slot, so this is what bounds them. The person's other runs stay queued.
MAX_TOOL_WAITS_PER_PERSON = 32

_runs = table_of(Run)
_other = _runs.alias("other")
_IN_LANE = _runs.c.ended_at.is_(None) & (_runs.c.lane == bindparam("lane"))
_QUEUED, _RUNNING = _runs.c.state == "queued", _runs.c.state == "running"
_OWN = _runs.c.owner == bindparam("process")
_OF_ASKER = _runs.c.asker == bindparam("asker")


def _turns_taken(turn: Column[int], same_party: ColumnElement[bool]) -> list[ScalarSelect[int]]:
    return [
        select(func.max(turn)).where(_IN_LANE, _RUNNING).scalar_subquery(),
        select(func.min(turn) - 1).where(_IN_LANE, _QUEUED).scalar_subquery(),
        select(func.max(turn)).where(_IN_LANE, same_party).scalar_subquery(),
    ]


_TURNS = select(
    *_turns_taken(_runs.c.turn, _runs.c.root_key == bindparam("root")),
    *_turns_taken(_runs.c.asker_turn, _OF_ASKER),
)
_SLOTS_IN_USE = select(func.count()).where(_IN_LANE, _RUNNING, _OWN, _runs.c.slot_released_at.is_(None))
_AT_THEIR_LIMIT = (
    select(_other.c.asker)
    .where(_other.c.slot_released_at.is_not(None), _other.c.lane == bindparam("lane"))
    .group_by(_other.c.asker)
    .having(func.count() >= MAX_TOOL_WAITS_PER_PERSON)
)
_READY = rows_of(Run).where(_IN_LANE, _QUEUED, _OWN, _runs.c.due_at.is_(None))
_NEXT = (
    _READY.where(_runs.c.asker.not_in(_AT_THEIR_LIMIT)).order_by(_runs.c.asker_turn, _runs.c.turn).limit(MOST)
)
_NEXT_OF_ASKER = _READY.where(_OF_ASKER).order_by(_runs.c.turn).limit(1)


def next_turns(tx: Transaction, lane: Lane, root_key: str, asker: str) -> dict[str, int]:
    """Returns a new run's numbers: after those of its own party, and else among the next to be served."""
    taken = [turn or 0 for turn in tx.tuples(_TURNS, lane=lane, root=root_key, asker=asker)[0]]
    return {"turn": max(taken[:3]) + 1, "asker_turn": max(taken[3:]) + 1}


def free_slots(tx: Transaction, owner: str, lane: Lane, slots: int) -> int:
    return max(slots - int(tx.scalar(_SLOTS_IN_USE, lane=lane, process=owner)), 0)


def is_at_limit(tx: Transaction, lane: Lane, asker: str) -> bool:
    """Whether so many of this person's runs wait for tools that no other of theirs starts."""
    return any(it == asker for (it,) in tx.tuples(_AT_THEIR_LIMIT, lane=lane))


def has_spare_slot(tx: Transaction, owner: str, lane: Lane, slots: int) -> bool:
    """Whether a slot stays free when every run that is ready has started."""
    free = free_slots(tx, owner, lane, slots)
    return len(tx.all(_NEXT, lane=lane, process=owner, most=free)) < free


def next_up(tx: Transaction, owner: str, lane: Lane, slots: int) -> Iterator[Run]:
    """Yields a run for each free slot. The caller starts each before it takes the next."""
    if not (free := free_slots(tx, owner, lane, slots)):
        return
    if len(ready := tx.all(_NEXT, lane=lane, process=owner, most=free + 1)) <= free:
        yield from ready
        return
    for _ in range(free):
        (served,) = tx.all(_NEXT, lane=lane, process=owner, most=1)
        (chosen,) = tx.all(_NEXT_OF_ASKER, lane=lane, process=owner, asker=served.asker)
        if chosen.id != served.id:
            tx.update(Run, served.id, asker_turn=chosen.asker_turn)
            tx.update(Run, chosen.id, asker_turn=served.asker_turn)
        yield chosen
