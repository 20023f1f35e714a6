"""Forgets what ended long ago. Its files are then due in `saved_files`. Notes stay until they are removed."""

import orjson
from sqlalchemy import ColumnElement, Delete, bindparam, exists, func, select
from sqlmodel import SQLModel

from storage import saved_files, search, transcripts
from storage.tables import (
    Approval,
    Binding,
    Card,
    Event,
    HistoryRead,
    KnownUrl,
    Mail,
    Post,
    Quote,
    Run,
    Session,
    Task,
    Transcript,
    TranscriptEntry,
    Tree,
    Turn,
)
from storage.transaction import Transaction, table_of

ROWS_AT_ONCE = 200
TRANSCRIPTS_AT_ONCE = 20
IMAGES = "images"  # in the state folder

_CUTOFF = bindparam("cutoff", type_=table_of(Task).c.ended_at.type)
_sessions, _tasks, _runs, _trees = table_of(Session), table_of(Task), table_of(Run), table_of(Tree)
_transcripts, _entries, _mail = table_of(Transcript), table_of(TranscriptEntry), table_of(Mail)
_quotes = table_of(Quote)
_other = _tasks.alias("other")
_SAME_CHILD = _other.c.child_key == _tasks.c.child_key
_UNREAD = _mail.c.read_at.is_(None)


def _delete_some(model: type[SQLModel], *conditions: ColumnElement[bool]) -> Delete:
    table = table_of(model)
    (key, *_) = table.primary_key
    return table.delete().where(key.in_(select(key).where(*conditions).limit(ROWS_AT_ONCE).correlate(None)))


_OLD_TRANSCRIPTS = (
    select(_transcripts.c.id, _transcripts.c.length)
    .where(_transcripts.c.closed_at < _CUTOFF)
    .order_by(_transcripts.c.closed_at)
    .limit(TRANSCRIPTS_AT_ONCE)
)
_OLD_RUN = select(_runs.c.id).where(_runs.c.ended_at < _CUTOFF).limit(1)
_ITS_SESSION = select(_sessions.c.key).where(_sessions.c.id == bindparam("transcript"))
_ITS_ENTRIES = _entries.c.transcript_id == bindparam("transcript")
_FIRST_LEFT = select(func.coalesce(func.min(_entries.c.position), 0)).where(_ITS_ENTRIES)
_FORGET_SESSION = (
    _tasks.delete().where(_tasks.c.child_key.in_(_ITS_SESSION)),
    _sessions.delete().where(_sessions.c.id == bindparam("transcript")),
)
_FORGET_ENTRIES = _entries.delete().where(_ITS_ENTRIES, _entries.c.position < bindparam("stop"))
_WITH_IMAGES = select(_entries.c.body).where(
    _ITS_ENTRIES, _entries.c.position < bindparam("stop"), _entries.c.body.contains('"images":["')
)
_FORGET_TRANSCRIPT = _transcripts.delete().where(_transcripts.c.id == bindparam("transcript"))
_FORGET = (
    _delete_some(Run, _runs.c.ended_at < _CUTOFF),
    _delete_some(Event, table_of(Event).c.created_at < _CUTOFF),
    _delete_some(Mail, _mail.c.read_at < _CUTOFF),
    _delete_some(
        Mail,
        _UNREAD,
        ~_mail.c.wakes,
        ~exists().where(_tasks.c.id == _mail.c.task_id, _tasks.c.ended_at >= _CUTOFF),
    ),
    _delete_some(Approval, table_of(Approval).c.ended_at < _CUTOFF),
    _delete_some(KnownUrl, table_of(KnownUrl).c.seen_at < _CUTOFF),
    _delete_some(Card, table_of(Card).c.closed_at < _CUTOFF),
    _delete_some(Binding, table_of(Binding).c.ended_at < _CUTOFF),
    _delete_some(Turn, table_of(Turn).c.ended_at < _CUTOFF),
    _delete_some(Post, table_of(Post).c.settled_at < _CUTOFF),
    _delete_some(
        Quote,
        _quotes.c.created_at < _CUTOFF,
        ~exists().where(_entries.c.message_key == _quotes.c.quoted_in),
        ~exists().where(_UNREAD, _mail.c.message_key == _quotes.c.quoted_in),
    ),
    _delete_some(
        HistoryRead,
        table_of(HistoryRead).c.created_at < _CUTOFF,
        ~exists().where(_transcripts.c.id == table_of(HistoryRead).c.transcript_id),
    ),
    # A session keeps its first task, which says whose it is, and its last, which a follow-up starts from.
    _delete_some(
        Task,
        _tasks.c.ended_at < _CUTOFF,
        _tasks.c.delivery != "pending",
        _tasks.c.delivery != "reading",
        exists().where(_SAME_CHILD, _other.c.created_at < _tasks.c.created_at),
        exists().where(_SAME_CHILD, _other.c.created_at > _tasks.c.created_at),
    ),
    _delete_some(
        Tree,
        _trees.c.created_at < _CUTOFF,
        ~exists().where(_runs.c.tree_id == _trees.c.id),
        ~exists().where(_tasks.c.tree_id == _trees.c.id),
        _trees.c.id.not_in(select(_mail.c.tree_id).where(_UNREAD)),
    ),
)


def holds_older_than(tx: Transaction, cutoff: float) -> bool:
    return any(tx.tuples(statement, cutoff=cutoff) for statement in (_OLD_RUN, _OLD_TRANSCRIPTS))


def forget_before(tx: Transaction, cutoff: float) -> bool:
    """Deletes a little at a time, so that it never holds up a reply. Returns whether more may be left.

    One kind after another, since the last two would pass, each time, over all that the others still hold.
    """
    return _forget_transcripts(tx, cutoff) or any(tx.run(it, cutoff=cutoff) >= ROWS_AT_ONCE for it in _FORGET)


def _forget_transcripts(tx: Transaction, cutoff: float) -> bool:
    room = ROWS_AT_ONCE
    for transcript_id, length in (old := tx.tuples(_OLD_TRANSCRIPTS, cutoff=cutoff)):
        # Its session goes with the first entries, so that none can come back with half a history.
        for statement in _FORGET_SESSION:
            tx.run(statement, transcript=transcript_id)
        stop = (
            length if length <= room else min(length, tx.scalar(_FIRST_LEFT, transcript=transcript_id) + room)
        )
        search.forget(tx, transcript_id, stop)
        bodies = [orjson.loads(it) for (it,) in tx.tuples(_WITH_IMAGES, transcript=transcript_id, stop=stop)]
        saved_files.discard(tx, {f"{IMAGES}/{name}" for it in bodies for name in it.get("images", ())})
        room -= tx.run(_FORGET_ENTRIES, transcript=transcript_id, stop=stop)
        if stop < length:
            break
        transcript = transcripts.get(tx, transcript_id)
        saved_files.discard(tx, {transcript.file, transcript.copied_file})
        tx.run(_FORGET_TRANSCRIPT, transcript=transcript_id)
    return bool(old)
