"""The versions of files that sessions have read or written."""

from sqlalchemy import bindparam, select

from storage.tables import SeenFile
from storage.transaction import Transaction, table_of

_seen = table_of(SeenFile)
_ONE = (_seen.c.transcript_id == bindparam("transcript"), _seen.c.path == bindparam("file"))
_VERSION = select(_seen.c.version).where(*_ONE)
_UPDATE = _seen.update().where(*_ONE)
_EXPIRE = _seen.delete().where(_seen.c.seen_at < bindparam("cutoff"))


def version(tx: Transaction, transcript_id: str, path: str) -> str | None:
    found: str | None = tx.scalar(_VERSION, transcript=transcript_id, file=path)
    return found


def note(tx: Transaction, transcript_id: str, path: str, version: str) -> None:
    seen = {"version": version, "seen_at": tx.now}
    if not tx.run(_UPDATE, transcript=transcript_id, file=path, **seen):
        tx.insert(SeenFile, {"transcript_id": transcript_id, "path": path, **seen})


def expire(tx: Transaction, cutoff: float) -> None:
    tx.run(_EXPIRE, cutoff=cutoff)
