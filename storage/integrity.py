"""Looks for damage in the store."""

from sqlalchemy import String, func, literal_column, select

from storage.transaction import Transaction

_VERDICT = select(literal_column("quick_check", String)).select_from(func.pragma_quick_check()).limit(1)


def is_sound(tx: Transaction) -> bool:
    return bool(tx.scalar(_VERDICT) == "ok")
