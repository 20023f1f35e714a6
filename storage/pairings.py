"""Strangers who have asked to send DMs, and those of them whom an owner has approved."""

import secrets
from collections.abc import Sequence

from sqlalchemy import bindparam

from storage.tables import Pairing
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of

CODE_SECONDS = 3600
CODE_LENGTH = 8
MOST_PENDING = 3

_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # without those that are easily misread

_pairings = table_of(Pairing)
_EXPIRED = _pairings.c.approved_at.is_(None) & (_pairings.c.created_at <= bindparam("cutoff"))
_CURRENT = rows_of(Pairing).where(~_EXPIRED).order_by(_pairings.c.created_at)
_FORGET_EXPIRED = _pairings.delete().where(_EXPIRED)
_APPROVE = _pairings.update().where(_pairings.c.code == bindparam("given"))
_REVOKE = _pairings.delete().where(_pairings.c.user_id == bindparam("user"))


def current(tx: Transaction) -> Sequence[Pairing]:
    return tx.all(_CURRENT, cutoff=tx.now - CODE_SECONDS)


def approved_since(tx: Transaction) -> dict[tuple[str, str], float]:
    return {(it.account, it.user_id): it.approved_at for it in current(tx) if it.approved_at is not None}


def request(tx: Transaction, account: str, user_id: str, user_name: str) -> str | None:
    """Returns a new code, unless this person has one or too many others are waiting."""
    known = [it for it in current(tx) if it.account == account]
    if any(it.user_id == user_id for it in known) or sum(not it.approved_at for it in known) >= MOST_PENDING:
        return None
    tx.run(_FORGET_EXPIRED, cutoff=tx.now - CODE_SECONDS)
    code = "".join(secrets.choice(_ALPHABET) for _ in range(CODE_LENGTH))
    person = {"account": account, "user_id": user_id, "user_name": user_name}
    tx.insert(Pairing, {**person, "code": code, "created_at": tx.now})
    return code


def approve(tx: Transaction, code: str) -> Pairing | None:
    pairing = next((it for it in current(tx) if it.code == code), None)
    if pairing and pairing.approved_at is None:
        tx.run(_APPROVE, given=code, approved_at=tx.now)
        tx.wake(Topic.PAIRINGS)
    return pairing


def revoke(tx: Transaction, user_id: str) -> bool:
    tx.wake(Topic.PAIRINGS)
    return tx.run(_REVOKE, user=user_id) > 0
