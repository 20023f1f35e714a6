"""The outbox: messages are written with the fact that caused them, and sent afterwards."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from storage.tables import Post
from storage.transaction import Topic, Transaction, rows_of, table_of


class Draft(NamedTuple):
    key: str
    source: str
    owner: str
    route: str
    place: str
    text: str
    buttons: list[list[str]] | None


_outbox = table_of(Post)
_pending = _outbox.alias("pending")
_IS_NEXT = _outbox.c.id.in_(
    select(func.min(_pending.c.id))
    .where(_pending.c.settled_at.is_(None), _pending.c.owner == bindparam("process"))
    .group_by(_pending.c.place)
)
_NEXT = rows_of(Post).where(_IS_NEXT)
_DOUBT_NEXT = _outbox.update().where(_IS_NEXT).values(doubtful=True)
_BY_KEY = select(_outbox.c.id).where(_outbox.c.key == bindparam("key"))
_OF_SOURCE = rows_of(Post).where(_outbox.c.source == bindparam("source")).order_by(_outbox.c.id)
_LAST_SENT = (
    select(_outbox.c.message_id)
    .where(_outbox.c.place == bindparam("place"), _outbox.c.message_id.is_not(None))
    .order_by(_outbox.c.id.desc())
    .limit(1)
)


def put(tx: Transaction, *drafts: Draft) -> None:
    # Discord takes nonces of up to 25 characters.
    tx.insert(
        Post, *(draft._asdict() | {"nonce": secrets.token_hex(12), "created_at": tx.now} for draft in drafts)
    )
    tx.wake(Topic.OUTBOX)


def has(tx: Transaction, key: str) -> bool:
    return tx.scalar(_BY_KEY, key=key) is not None


def next_in_each_place(tx: Transaction, owner: str) -> Sequence[Post]:
    return tx.all(_NEXT, process=owner)


def doubt_unconfirmed(tx: Transaction, owner: str) -> None:
    """After a restart: the next post of each place is the only one that can have been on its way."""
    tx.run(_DOUBT_NEXT, process=owner)


def last_sent_id(tx: Transaction, place: str) -> str | None:
    message_id: str | None = tx.scalar(_LAST_SENT, place=place)
    return message_id


def of_source(tx: Transaction, source: str) -> Sequence[Post]:
    return tx.all(_OF_SOURCE, source=source)


def confirm(tx: Transaction, post: Post, message_id: str | None) -> None:
    tx.update(Post, post.id, message_id=message_id, settled_at=tx.now)
    tx.wake(Topic.OUTBOX)


def note_fault(tx: Transaction, post: Post) -> Post:
    tx.update(Post, post.id, doubtful=True, failing_since=post.failing_since or tx.now)
    return tx.get(Post, post.id)


def give_up(tx: Transaction, post: Post, error: str) -> None:
    tx.update(Post, post.id, error=error, settled_at=tx.now)
    tx.wake(Topic.OUTBOX)


def send_again(tx: Transaction, post: Post, route: str, place: str) -> None:
    """Replaces a post that could not be sent with a new one, at the back of the queue."""
    tx.update(Post, post.id, error=None, settled_at=tx.now)
    put(tx, Draft(f"{post.key}+", post.source, post.owner, route, place, post.text, post.buttons))
