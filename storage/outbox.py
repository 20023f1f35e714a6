"""The outbox: messages are written with the fact that caused them, and sent afterwards."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from storage.tables import Post, PostKind
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of


class NewPost(NamedTuple):
    key: str
    source: str
    owner: str
    asker: str
    route: str
    place: str
    kind: PostKind
    content: str
    replaces: str | None = None
    reply: str = ""
    speech: str | None = None


_ASIDE = "/edits"  # after a place's name: its queue of slow edits and deletions

_outbox = table_of(Post)
_pending = _outbox.alias("pending")
_IS_NEXT = _outbox.c.id.in_(
    select(func.min(_pending.c.id))
    .where(_pending.c.settled_at.is_(None), _pending.c.owner == bindparam("process"))
    .group_by(_pending.c.place)
)
_NEXT = rows_of(Post).where(_IS_NEXT)
_DOUBT_NEXT = _outbox.update().where(_IS_NEXT).values(doubtful=True)
_PENDING = rows_of(Post).where(_outbox.c.settled_at.is_(None))
_BY_KEY = rows_of(Post).where(_outbox.c.key == bindparam("key"))
_REMOVE = _outbox.delete().where(_outbox.c.id == bindparam("post"))
_OF_SOURCE = rows_of(Post).where(_outbox.c.source == bindparam("source")).order_by(_outbox.c.id)
_REFUSED = rows_of(Post).where(_outbox.c.place == bindparam("place"), _outbox.c.error.is_not(None))
_NOT_THROUGH = (
    select(_outbox.c.source).where(_outbox.c.error.is_not(None)),
    select(_outbox.c.source).where(_outbox.c.settled_at.is_(None)),
)
_IN_PLACE = _outbox.c.place == bindparam("place")
_UNSENT = rows_of(Post).where(_IN_PLACE, _outbox.c.settled_at.is_(None))
_SENT_AFTER = rows_of(Post).where(
    _IN_PLACE, _outbox.c.message_id.is_not(None), _outbox.c.id > bindparam("post")
)
_LAST_SENT = (
    select(_outbox.c.message_id)
    .where(_outbox.c.place == bindparam("place"), _outbox.c.message_id.is_not(None))
    .order_by(_outbox.c.id.desc())
    .limit(1)
)


def put(tx: Transaction, post: NewPost) -> None:
    # Discord takes nonces of up to 25 characters.
    tx.insert(Post, post._asdict() | {"nonce": secrets.token_hex(12), "created_at": tx.now})
    tx.wake(Topic.OUTBOX)


def keep(tx: Transaction, post: NewPost) -> None:
    """For a reader who fetches it, so there is nothing to send."""
    tx.insert(Post, post._asdict() | {"nonce": "", "created_at": tx.now, "settled_at": tx.now})


def find(tx: Transaction, key: str) -> Post | None:
    return tx.first(_BY_KEY, key=key)


def find_unsent(tx: Transaction, post: Post) -> Post | None:
    """Returns the post as it is now, unless it has been settled or removed."""
    stored = find(tx, post.key)
    return stored if stored and stored.settled_at is None else None


def final_key(draft_key: str) -> str:
    """A draft is replaced or deleted by the one post with this key."""
    return f"{draft_key}:final"


def open_draft(tx: Transaction, key: str | None) -> Post | None:
    return find(tx, key) if key and not find(tx, final_key(key)) else None


def withdraw(tx: Transaction, draft_key: str | None) -> None:
    """Deletes a draft that no reply has taken the place of."""
    if draft := open_draft(tx, draft_key):
        put(tx, _deletion(draft, final_key(draft.key), draft.key))


def set_edit_aside(tx: Transaction, post: Post) -> None:
    """Takes a slow edit or deletion out of its place's queue. A reply stays there, as a new message."""
    if not (post.replaces and find_unsent(tx, post)):
        return
    if post.kind == "passing" or not post.content:
        tx.update(Post, post.id, place=post.place + _ASIDE)
    else:
        tx.update(Post, post.id, replaces=None)
        put(tx, _deletion(post, f"{post.key}/draft", post.replaces)._replace(place=post.place + _ASIDE))
    tx.wake(Topic.OUTBOX)


def is_set_aside(post: Post) -> bool:
    return post.place.endswith(_ASIDE)


def next_in_each_place(tx: Transaction, owner: str) -> Sequence[Post]:
    return tx.all(_NEXT, process=owner)


def all_pending(tx: Transaction) -> Sequence[Post]:
    return tx.all(_PENDING)


def doubt_unconfirmed(tx: Transaction, owner: str) -> None:
    """After a restart: the next post of each place is the only one that can have been on its way."""
    tx.run(_DOUBT_NEXT, process=owner)


def last_sent_id(tx: Transaction, place: str) -> str | None:
    message_id: str | None = tx.scalar(_LAST_SENT, place=place)
    return message_id


def unsent_in(tx: Transaction, place: str) -> Sequence[Post]:
    return tx.all(_UNSENT, place=place)


def after(tx: Transaction, place: str, post_id: int) -> list[Post]:
    """For a reader who fetches, and may not be the only one: sent or not, and whoever owns them."""
    found = [*tx.all(_SENT_AFTER, place=place, post=post_id), *unsent_in(tx, place)]
    return sorted((post for post in found if post.id > post_id), key=lambda post: post.id)


def of_source(tx: Transaction, source: str) -> Sequence[Post]:
    return tx.all(_OF_SOURCE, source=source)


def sources_held_up(tx: Transaction) -> set[str]:
    """Those with a post that was refused, or is still to be sent."""
    return {source for statement in _NOT_THROUGH for (source,) in tx.tuples(statement)}


def refused_in(tx: Transaction, place: str) -> list[Post]:
    return sorted(tx.all(_REFUSED, place=place), key=lambda post: post.id)


def confirm(tx: Transaction, post: Post, message_id: str | None) -> None:
    tx.update(Post, post.id, message_id=message_id, speech=None, settled_at=tx.now)
    tx.wake(Topic.OUTBOX)


def release(tx: Transaction, post: Post) -> None:
    tx.update(Post, post.id, speech=None)


def supersede(tx: Transaction, parts: Sequence[Post]) -> None:
    """They will not be sent. One that was to take over a draft deletes it instead."""
    for part in parts:
        if part.replaces:
            tx.update(Post, part.id, content="", speech=None)
        else:
            confirm(tx, part, None)


def note_verdict(tx: Transaction, post: Post, verdict: dict[str, Any]) -> None:
    tx.update(Post, post.id, verdict=verdict)


def move_to_back(tx: Transaction, untried: Sequence[Post]) -> None:
    for post in untried:
        tx.run(_REMOVE, post=post.id)
        put(tx, _like(post))


def note_fault(tx: Transaction, post: Post) -> Post:
    tx.update(Post, post.id, doubtful=True, failing_since=post.failing_since or tx.now)
    return tx.get(Post, post.id)


def give_up(tx: Transaction, post: Post, error: str) -> None:
    tx.update(Post, post.id, error=error, settled_at=tx.now)
    tx.wake(Topic.OUTBOX)


def substitute(tx: Transaction, post: Post, content: str) -> None:
    """Gives a refused post other content. It keeps its turn and its nonce."""
    tx.update(Post, post.id, content=content, speech=None)
    tx.wake(Topic.OUTBOX)


def keep_refused(tx: Transaction, post: Post, error: str) -> None:
    """Keeps a copy of a post that gets a substitute, so that it counts as failed and can be retried."""
    copy = _like(post)._replace(key=f"{post.key}/refused", replaces=None, speech=None)._asdict()
    tx.insert(Post, copy | {"nonce": "", "error": error, "created_at": tx.now, "settled_at": tx.now})


def send_again(tx: Transaction, post: Post, route: str, place: str) -> None:
    """Replaces a post that could not be sent with a new one, at the back of the queue."""
    tx.update(Post, post.id, error=None, settled_at=tx.now)
    put(tx, _like(post)._replace(key=f"{post.key}+", route=route, place=place, replaces=None))


def _deletion(like: Post, key: str, replaces: str) -> NewPost:
    return _like(like)._replace(key=key, kind="passing", content="", replaces=replaces, reply="", speech=None)


def _like(post: Post) -> NewPost:
    return NewPost._make(getattr(post, name) for name in NewPost._fields)
