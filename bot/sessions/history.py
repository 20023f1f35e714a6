"""Transcript entries on their way into and out of the store."""

from collections.abc import Iterator

from bot.agent.history import History, latest_task
from bot.core.entries import Entry, decode, encode
from storage import transcripts
from storage.tables import Session
from storage.transaction import Transaction

_PAGE = 50


def append(tx: Transaction, transcript_id: str, *entries: Entry) -> int:
    """Returns the position of the first."""
    return transcripts.append(tx, transcript_id, [encode(entry) for entry in entries])


def load(tx: Transaction, session: Session) -> History:
    transcript = transcripts.get(tx, session.id)
    start = transcript.kept_from
    rows = transcripts.entries(tx, session.id, start, transcript.length)
    task = latest_task(_backwards(tx, session.id, 0, start)) if session.depth else ""
    return History(transcript.summary, start, [decode(row.body) for row in rows], task)


def newest_first(tx: Transaction, transcript_id: str, back_to: int = 0) -> Iterator[Entry]:
    """Reads only as far back as the caller goes, summarised entries included."""
    return _backwards(tx, transcript_id, back_to, transcripts.get(tx, transcript_id).length)


def _backwards(tx: Transaction, transcript_id: str, back_to: int, end: int) -> Iterator[Entry]:
    for stop in range(end, back_to, -_PAGE):
        page = transcripts.entries(tx, transcript_id, max(back_to, stop - _PAGE), stop)
        yield from (decode(row.body) for row in reversed(page))
