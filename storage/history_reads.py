"""Which of Discord's messages a conversation has read with a tool, so that a deletion can find the copies."""

from collections.abc import Collection, Sequence

from sqlalchemy import bindparam

from storage.tables import HistoryRead, Session
from storage.transaction import Transaction, rows_of, table_of

_reads = table_of(HistoryRead)
_HOLDING = rows_of(HistoryRead).where(
    _reads.c.last_id >= bindparam("message"),
    _reads.c.first_id <= bindparam("message"),
    _reads.c.message_ids.contains(bindparam("spaced")),
)


def add(tx: Transaction, session: Session, message_ids: Collection[int], file: str = "") -> None:
    if message_ids:
        row = {
            "root_key": session.root_key,
            "transcript_id": session.id,
            "file": file,
            "first_id": min(message_ids),
            "last_id": max(message_ids),
            "message_ids": f" {' '.join(map(str, message_ids))} ",
            "created_at": tx.now,
        }
        tx.insert(HistoryRead, row)


def holding(tx: Transaction, message_id: int) -> Sequence[HistoryRead]:
    return tx.all(_HOLDING, message=message_id, spaced=f" {message_id} ")
