"""Passages: the words of transcript entries, for finding them. All of it can be made again from those."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from storage.search_index import Wanted, index_of
from storage.tables import TRANSCRIPT_IS_UNINDEXED, Mail, Passage, Post, Transcript, TranscriptEntry
from storage.transaction import MOST, Transaction, rows_of, table_of

_TICKS_PER_SECOND, _IDS_PER_TICK = 100_000, 2**14  # entries of one commit share their time
_POSTED_WITHIN_SECONDS = 600

_transcripts, _entries, _passages = table_of(Transcript), table_of(TranscriptEntry), table_of(Passage)
_mail, _outbox = table_of(Mail), table_of(Post)
_UNINDEXED = rows_of(Transcript).where(TRANSCRIPT_IS_UNINDEXED).limit(MOST)
_ADVANCE = (
    _transcripts.update()
    .where(_transcripts.c.id == bindparam("transcript"), _transcripts.c.indexed_length == bindparam("start"))
    .where(_transcripts.c.revision == bindparam("seen"))
    .values(indexed_length=bindparam("stop"))
)
_LAST_ID = select(func.max(_passages.c.id)).where(_passages.c.id.between(bindparam("low"), bindparam("high")))
# Looked up apart from its passage: in a join, PostgreSQL reads through the whole of a long transcript.
_FOUND = select(
    _transcripts.c.session_key, _entries.c.transcript_id, _entries.c.body, _entries.c.created_at
).where(
    _transcripts.c.id == _entries.c.transcript_id,
    *(
        _entries.c[name]
        == select(_passages.c[name]).where(_passages.c.id == bindparam("passage")).scalar_subquery()
        for name in ("transcript_id", "position")
    ),
)
_FORGET = _passages.delete().where(
    _passages.c.transcript_id == bindparam("transcript"),
    _passages.c.position >= bindparam("start"),
    _passages.c.position < bindparam("stop"),
)
_READ_AT = rows_of(Mail).where(_mail.c.read_at == bindparam("at"), _mail.c.session_key == bindparam("key"))
_POSTED_AT = rows_of(Post).where(
    _outbox.c.settled_at.between(bindparam("at"), bindparam("until")), _outbox.c.created_at == bindparam("at")
)


class NewPassage(NamedTuple):
    said_at: float
    transcript_id: str
    position: int
    words: str  # parted by single spaces


class Stretch(NamedTuple):
    """What a transcript has gained since it was last indexed."""

    transcript_id: str
    start: int
    stop: int
    passages: Sequence[NewPassage]
    revision: int  # of the transcript, as it was read


class Found(NamedTuple):
    session_key: str
    transcript_id: str
    body: str
    created_at: float


def unindexed(tx: Transaction, most: int) -> Sequence[Transcript]:
    return tx.all(_UNINDEXED, most=most)


def add(tx: Transaction, stretches: Sequence[Stretch]) -> None:
    """Leaves out what has been indexed by somebody else, rewritten or deleted since it was read."""
    fresh = [
        it
        for it in stretches
        if tx.run(_ADVANCE, transcript=it.transcript_id, start=it.start, stop=it.stop, seen=it.revision)
    ]
    index = index_of(tx)
    for said_at, transcript_id, position, words in sorted(new for it in fresh for new in it.passages):
        first = int(said_at * _TICKS_PER_SECOND) * _IDS_PER_TICK
        passage_id = (tx.scalar(_LAST_ID, low=first, high=first + _IDS_PER_TICK - 1) or first) + 1
        row = {"id": passage_id, "transcript_id": transcript_id, "position": position, "words": words}
        tx.insert(Passage, row)
        index.add(passage_id, words)


def newest(tx: Transaction, wanted: Wanted, most: int) -> list[Found]:
    ids = index_of(tx).newest(wanted, most)
    return [Found(*row) for passage_id in ids for row in tx.tuples(_FOUND, passage=passage_id)]


def forget(tx: Transaction, transcript_id: str, stop: int, start: int = 0) -> None:
    """The passages from `start` to before `stop`."""
    index_of(tx).remove(transcript_id, start, stop)
    tx.run(_FORGET, transcript=transcript_id, start=start, stop=stop)


def mail_read_at(tx: Transaction, session_key: str, at: float) -> Sequence[Mail]:
    return tx.all(_READ_AT, key=session_key, at=at)


def posts_made_at(tx: Transaction, at: float) -> Sequence[Post]:
    return tx.all(_POSTED_AT, at=at, until=at + _POSTED_WITHIN_SECONDS)
