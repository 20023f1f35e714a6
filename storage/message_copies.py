"""Finds and rewrites what the store holds of a chat message."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from storage import transcript_files, transcripts
from storage.tables import Mail, Quote, Session, Transcript, TranscriptEntry
from storage.transaction import Transaction, rows_of, table_of

_mail, _entries, _quotes = table_of(Mail), table_of(TranscriptEntry), table_of(Quote)
_transcripts, _sessions = table_of(Transcript), table_of(Session)
_UNREAD = rows_of(Mail).where(_mail.c.read_at.is_(None), _mail.c.message_key == bindparam("message"))
_ACCEPTED = rows_of(Mail).where(_mail.c.key == bindparam("message"))
_ENTRIES = rows_of(TranscriptEntry).where(_entries.c.message_key == bindparam("message"))
_QUOTES = rows_of(Quote).where(_quotes.c.message_key == bindparam("message"))
_FORGET_QUOTES = (
    _quotes.delete().where(_quotes.c.message_key == bindparam("message")),
    _quotes.delete().where(_quotes.c.quoted_in == bindparam("message")),
)
_IN_TRANSCRIPT = _entries.c.transcript_id == bindparam("transcript")
_CONTAINS = _entries.c.body.contains(bindparam("words"))
_CONTAINING = rows_of(TranscriptEntry).where(
    _IN_TRANSCRIPT, _entries.c.position >= bindparam("start"), _CONTAINS
)
_REWRITE = _entries.update().where(_IN_TRANSCRIPT, _entries.c.position == bindparam("at"))
_OF_SESSION = select(_transcripts.c.id).where(_transcripts.c.session_key == bindparam("session"))
_OF_CHILDREN = select(_sessions.c.id).where(
    _sessions.c.root_key == bindparam("root"),
    _sessions.c.depth > 0,
    _sessions.c.active_at >= bindparam("since"),
)
_FORKS = rows_of(Transcript).where(_transcripts.c.summary_from == bindparam("transcript"))


def add_quotes(tx: Transaction, quoted_in: str, message_keys: Sequence[str]) -> None:
    """`message_keys` are those of the first quotes, in order. An empty one is not recorded."""
    for line, key in enumerate(message_keys):
        if key:
            tx.insert(Quote, {"quoted_in": quoted_in, "line": line, "message_key": key, "created_at": tx.now})


def quotes(tx: Transaction, message_key: str) -> Sequence[Quote]:
    return tx.all(_QUOTES, message=message_key)


def is_in(tx: Transaction, session: Session, message_key: str) -> bool:
    """Returns whether the session's present transcript or its unread mail has the message, or quotes it."""
    return any(
        any(it.transcript_id == session.id for it in entries(tx, key))
        or any(it.session_key == session.key for it in unread(tx, key))
        for key in (message_key, *(it.quoted_in for it in quotes(tx, message_key)))
    )


def forget_quotes(tx: Transaction, message_key: str) -> None:
    """Those of this message, and those in it."""
    for statement in _FORGET_QUOTES:
        tx.run(statement, message=message_key)


def unread(tx: Transaction, message_key: str) -> Sequence[Mail]:
    return tx.all(_UNREAD, message=message_key)


def accepted(tx: Transaction, message_key: str) -> Mail | None:
    """Returns the mail that the message became, read or not."""
    return tx.first(_ACCEPTED, message=message_key)


def entries(tx: Transaction, message_key: str) -> Sequence[TranscriptEntry]:
    return tx.all(_ENTRIES, message=message_key)


def entries_containing(
    tx: Transaction, transcript_id: str, words: str, start: int = 0
) -> Sequence[TranscriptEntry]:
    return tx.all(_CONTAINING, transcript=transcript_id, words=words, start=start)


def transcripts_of(tx: Transaction, session_key: str) -> list[str]:
    return [found for (found,) in tx.tuples(_OF_SESSION, session=session_key)]


def transcripts_of_children(tx: Transaction, root_key: str, active_since: float) -> list[str]:
    return [found for (found,) in tx.tuples(_OF_CHILDREN, root=root_key, since=active_since)]


def forks_with_summary_of(tx: Transaction, transcript_id: str) -> Sequence[Transcript]:
    return tx.all(_FORKS, transcript=transcript_id)


def rewrite(tx: Transaction, entry: TranscriptEntry, body: str, message_key: str | None) -> None:
    """Replaces an entry, and has the transcript's file written anew."""
    tx.run(_REWRITE, transcript=entry.transcript_id, at=entry.position, body=body, message_key=message_key)
    transcript = transcripts.get(tx, entry.transcript_id)
    tx.update(Transcript, transcript.id, revision=transcript.revision + 1)
    transcript_files.copy_again(tx, [transcript])
