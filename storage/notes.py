"""What agents have been asked to remember."""

from collections.abc import Sequence

from sqlalchemy import bindparam

from storage.tables import Note
from storage.transaction import Transaction, rows_of, table_of

_notes = table_of(Note)
_IN_SCOPE = rows_of(Note).where(_notes.c.scope == bindparam("scope")).order_by(_notes.c.id)
_REMOVE = _notes.delete().where(_notes.c.id == bindparam("note"))


def in_scope(tx: Transaction, scope: str) -> Sequence[Note]:
    return tx.all(_IN_SCOPE, scope=scope)


def add(tx: Transaction, scope: str, session_key: str, text: str, author: str, replaced: str = "") -> Note:
    row = {"scope": scope, "session_key": session_key, "text": text, "author": author, "replaced": replaced}
    tx.insert(Note, row)
    return in_scope(tx, scope)[-1]


def remove(tx: Transaction, note: Note) -> None:
    tx.run(_REMOVE, note=note.id)
