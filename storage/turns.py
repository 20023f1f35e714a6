"""Turns: requests from scripts, which wait for the answer."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from storage.tables import Origin, Post, Turn, TurnEnd
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of


class Terms(TypedDict):
    session_key: str
    model: str | None
    thinking: str | None
    output_schema: str
    waits_for_all: bool
    delivery_route: str
    delivery_refusal: str
    due_at: float | None


_turns = table_of(Turn)
_OPEN = rows_of(Turn).where(_turns.c.ended_at.is_(None))
_posts = table_of(Post)
_UNDELIVERED = rows_of(Post).where(_posts.c.settled_at.is_(None), _posts.c.kind == "script")


def create(tx: Transaction, origin: Origin, **terms: Unpack[Terms]) -> None:
    tx.insert(Turn, {"id": origin.tree_id, "created_at": tx.now, **origin_columns(origin), **terms})
    tx.wake(Topic.TURNS, Topic.DEADLINES)


def find(tx: Transaction, turn_id: str) -> Turn | None:
    return tx.find(Turn, turn_id)


def get(tx: Transaction, turn_id: str) -> Turn:
    return tx.get(Turn, turn_id)


def all_open(tx: Transaction) -> Sequence[Turn]:
    return tx.all(_OPEN)


def undelivered(tx: Transaction) -> Sequence[Post]:
    """The messages of `--deliver` that have been neither sent nor given up."""
    return tx.all(_UNDELIVERED)


def use_correction(tx: Transaction, turn: Turn) -> None:
    tx.update(Turn, turn.id, corrected=True)


def end(tx: Transaction, turn: Turn, outcome: TurnEnd, error: str = "") -> None:
    tx.update(Turn, turn.id, outcome=outcome, error=error, ended_at=tx.now)
    tx.wake(Topic.TURNS)
