"""Transcript entries on their way into and out of the store."""

from collections.abc import Iterable, Iterator

from bot.agent.history import History, to_pin
from bot.core.entries import Entry, Input, decode, encode
from storage import transcripts, trees
from storage.tables import Run, Session, TranscriptEntry
from storage.transaction import Transaction

_PAGE = 50


def append(tx: Transaction, transcript_id: str, *entries: Entry) -> int:
    """Returns the position of the first."""
    keys = [entry.message_key if isinstance(entry, Input) else None for entry in entries]
    return transcripts.append(tx, transcript_id, [encode(entry) for entry in entries], keys)


def load(tx: Transaction, session: Session, request: str = "") -> History:
    """Loads what a model sees of the session while it works on the tree `request`."""
    transcript = transcripts.get(tx, session.id)
    start = transcript.kept_from
    rows = transcripts.entries(tx, session.id, start, transcript.length)
    summarised = _rows_backwards(tx, session.id, 0, start)
    pinned = to_pin(_since_request(tx, session, request, summarised), request) if start else []
    return History(transcript.summary, start, [decode(row.body) for row in rows], request, pinned)


def asked_of(tx: Transaction, session: Session, run: Run) -> list[Input]:
    """Returns the messages and tasks that were read for the run's tree, oldest first."""
    rows = _rows_backwards(tx, session.id, 0, transcripts.get(tx, session.id).length)
    until_its_end = (row for row in rows if row.created_at <= (run.ended_at or tx.now))
    entries = _since_request(tx, session, run.tree_id, until_its_end)
    said = [it for it in entries if isinstance(it, Input) and it.source in ("person", "task")]
    return [it for it in reversed(said) if it.request in ("", run.tree_id)]


def start_of_last(tx: Transaction, transcript_id: str, stop: int, characters: int) -> int:
    """Returns the position of the earliest input that is within so many characters before `stop`."""
    start = stop
    for row in _rows_backwards(tx, transcript_id, 0, stop):
        if (characters := characters - len(row.body)) < 0:
            return start
        if isinstance(decode(row.body), Input):
            start = row.position
    return 0


def newest_first(tx: Transaction, transcript_id: str, back_to: int = 0) -> Iterator[Entry]:
    """Reads only as far back as the caller goes, summarised entries included."""
    rows = _rows_backwards(tx, transcript_id, back_to, transcripts.get(tx, transcript_id).length)
    return (decode(row.body) for row in rows)


def _since_request(
    tx: Transaction, session: Session, request: str, rows: Iterable[TranscriptEntry]
) -> Iterator[Entry]:
    """Yields entries back to the start of the tree and, for a sub-agent, to its latest task."""
    began_at, needs_task = trees.get(tx, request).created_at if request else tx.now, session.depth > 0
    for row in rows:
        if row.created_at < began_at and not needs_task:
            return
        yield (entry := decode(row.body))
        needs_task &= not (isinstance(entry, Input) and entry.source == "task")


def _rows_backwards(
    tx: Transaction, transcript_id: str, back_to: int, stop: int
) -> Iterator[TranscriptEntry]:
    size = 2  # most callers need only the last
    while stop > back_to:
        start = max(back_to, stop - size)
        yield from reversed(transcripts.entries(tx, transcript_id, start, stop))
        stop, size = start, _PAGE
