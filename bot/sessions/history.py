"""Transcript entries on their way into and out of the store."""

from collections.abc import Iterator

from bot.agent.history import History
from bot.core.entries import Entry, decode, encode
from storage import transcripts
from storage.transaction import Transaction

_PAGE = 50


def append(tx: Transaction, transcript_id: str, *entries: Entry) -> int:
    """Returns the position of the first."""
    return transcripts.append(tx, transcript_id, [encode(entry) for entry in entries])


def load(tx: Transaction, transcript_id: str) -> History:
    transcript = transcripts.get(tx, transcript_id)
    rows = transcripts.entries(tx, transcript_id, transcript.kept_from, transcript.length)
    return History(transcript.summary, transcript.kept_from, [decode(row.body) for row in rows])


def newest_first(tx: Transaction, transcript_id: str, back_to: int = 0) -> Iterator[Entry]:
    """Reads only as far back as the caller goes, summarised entries included."""
    for stop in range(transcripts.get(tx, transcript_id).length, back_to, -_PAGE):
        page = transcripts.entries(tx, transcript_id, max(back_to, stop - _PAGE), stop)
        yield from (decode(row.body) for row in reversed(page))
