"""Grants: what a place has allowed until somebody revokes it."""

from collections.abc import Sequence

from sqlalchemy import bindparam

from storage.tables import Grant, GrantKind
from storage.transaction import Transaction, rows_of, table_of

_grants = table_of(Grant)
_IN_PLACE = (_grants.c.place == bindparam("at"), _grants.c.kind == bindparam("wanted"))
_LIST = rows_of(Grant).where(*_IN_PLACE).order_by(_grants.c.subject)
_REMOVE = _grants.delete().where(*_IN_PLACE, _grants.c.subject == bindparam("what"))


def in_place(tx: Transaction, place: str, kind: GrantKind) -> Sequence[Grant]:
    return tx.all(_LIST, at=place, wanted=kind)


def add(tx: Transaction, place: str, kind: GrantKind, subject: str, *, by: str, root_key: str) -> None:
    remove(tx, place, kind, subject)
    row = {"place": place, "kind": kind, "subject": subject}
    tx.insert(Grant, {**row, "granted_by": by, "root_key": root_key, "created_at": tx.now})


def remove(tx: Transaction, place: str, kind: GrantKind, subject: str) -> bool:
    """Returns whether there was such a grant."""
    return tx.run(_REMOVE, at=place, wanted=kind, what=subject) > 0
