"""Clears away the rows of processes that died. One that stops cleanly removes its own."""

from sqlalchemy import BigInteger, bindparam, func, select

from storage.owners import GATEWAY
from storage.postgres.link import lock_key
from storage.tables import Holder
from storage.transaction import Transaction, table_of

Absent = set[tuple[str, int]]  # owners, each with the number of its commits

_holders = table_of(Holder)
_OTHERS = select(_holders.c.owner, _holders.c.commits).where(_holders.c.owner != GATEWAY)
_FORGET = _holders.delete().where(
    _holders.c.owner == bindparam("name"),
    func.pg_try_advisory_xact_lock(bindparam("lock", type_=BigInteger)),  # it may be coming back just now
)


def forget_dead(tx: Transaction, earlier: Absent) -> Absent:
    """Takes what the last call returned, since a process that has only lost its connection needs its row."""
    absent = {(owner, commits) for owner, commits in tx.tuples(_OTHERS) if not tx.link.is_alive(owner)}
    for owner, _ in absent & earlier:
        tx.run(_FORGET, name=owner, lock=lock_key(owner))
    return absent
