"""Looks for damage in the SQLite file, by reading all of it."""

from sqlalchemy import String, func, literal_column, select

from storage.transaction import Transaction


def is_sound(tx: Transaction) -> bool:
    verdict = select(literal_column("quick_check", String)).select_from(func.pragma_quick_check())
    return bool(tx.scalar(verdict) == "ok")
