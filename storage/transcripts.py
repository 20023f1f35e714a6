"""Transcripts: entries keep their positions for good, and a summary can stand in for the oldest."""

import time
from collections.abc import Sequence
from itertools import zip_longest
from uuid import uuid4

from sqlalchemy import Float, String, bindparam, select

from storage.tables import Session, Transcript, TranscriptEntry
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of

_ARCHIVED = ".deleted."

_transcripts, _entries = table_of(Transcript), table_of(TranscriptEntry)
_GROW = (
    _transcripts.update()
    .where(_transcripts.c.id == bindparam("transcript"))
    .values(length=_transcripts.c.length + bindparam("more"))
    .returning(_transcripts.c.length)
)
_IN_RANGE = (
    _entries.c.transcript_id == bindparam("transcript"),
    _entries.c.position >= bindparam("start"),
    _entries.c.position < bindparam("stop"),
)
_ENTRIES = rows_of(TranscriptEntry).where(*_IN_RANGE).order_by(_entries.c.position)
_COPY = _entries.insert().from_select(
    ["transcript_id", "position", "body", "created_at", "message_key"],
    select(
        bindparam("copy", type_=String),
        _entries.c.position - bindparam("start"),
        _entries.c.body,
        bindparam("now", type_=Float),
        _entries.c.message_key,
    ).where(*_IN_RANGE),
)
_FILES = select(_transcripts.c.file, _transcripts.c.copied_file)
_AGENTS = select(table_of(Session).c.agent_id).distinct()


def file_of(agent_id: str, transcript_id: str) -> str:
    return f"agents/{agent_id}/sessions/{transcript_id}.jsonl"


def all_files(tx: Transaction) -> set[str]:
    """Every path that the store names, and for each agent the kind that it will name next."""
    named = {file for files in tx.tuples(_FILES) for file in files}
    return named | {file_of(agent_id, "next") for (agent_id,) in tx.tuples(_AGENTS)}


def create(tx: Transaction, session_key: str, agent_id: str) -> str:
    transcript_id = str(uuid4())
    file = file_of(agent_id, transcript_id)
    tx.insert(
        Transcript, {"id": transcript_id, "session_key": session_key, "file": file, "copied_file": file}
    )
    return transcript_id


def get(tx: Transaction, transcript_id: str) -> Transcript:
    return tx.get(Transcript, transcript_id)


def append(
    tx: Transaction, transcript_id: str, bodies: Sequence[str], message_keys: Sequence[str | None] = ()
) -> int:
    """Returns the position of the first new entry. `message_keys` are in the order of `bodies`."""
    start: int = tx.scalar(_GROW, transcript=transcript_id, more=len(bodies)) - len(bodies)
    rows = (
        {
            "transcript_id": transcript_id,
            "position": at,
            "body": body,
            "created_at": tx.now,
            "message_key": key,
        }
        for at, (body, key) in enumerate(zip_longest(bodies, message_keys), start)
    )
    tx.insert(TranscriptEntry, *rows)
    tx.wake(Topic.TRANSCRIPTS)
    return start


def entries(tx: Transaction, transcript_id: str, start: int, stop: int) -> Sequence[TranscriptEntry]:
    return tx.all(_ENTRIES, transcript=transcript_id, start=start, stop=stop) if start < stop else ()


def summarise(tx: Transaction, transcript_id: str, summary: str, kept_from: int) -> None:
    tx.update(Transcript, transcript_id, summary=summary, kept_from=kept_from)


def fork(tx: Transaction, original: Transcript, stop: int, empty_id: str) -> None:
    """Fills an empty transcript with what a model would see of `original` before `stop`."""
    copied = tx.run(
        _COPY, transcript=original.id, start=original.kept_from, stop=stop, copy=empty_id, now=tx.now
    )
    summary = {"summary": original.summary, "summary_from": original.id if original.summary else None}
    tx.update(Transcript, empty_id, length=copied, inherited=copied, **summary)
    tx.wake(Topic.TRANSCRIPTS)


def close(tx: Transaction, transcript_id: str) -> None:
    tx.update(Transcript, transcript_id, closed_at=tx.now)


def archive(tx: Transaction, transcript_id: str) -> None:
    stamp = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime(tx.now))
    tx.update(
        Transcript, transcript_id, closed_at=tx.now, file=get(tx, transcript_id).file + _ARCHIVED + stamp
    )
    tx.wake(Topic.TRANSCRIPTS)


def restore(tx: Transaction, transcript_id: str) -> None:
    tx.update(Transcript, transcript_id, closed_at=None, file=get(tx, transcript_id).file.split(_ARCHIVED)[0])
    tx.wake(Topic.TRANSCRIPTS)
