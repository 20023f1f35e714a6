"""Named values that outlast a restart."""

from storage.tables import Fact
from storage.transaction import Transaction


def recall(tx: Transaction, name: str) -> str | None:
    fact = tx.find(Fact, name)
    return fact.value if fact else None


def remember(tx: Transaction, name: str, value: str) -> None:
    if tx.find(Fact, name):
        tx.update(Fact, name, value=value)
    else:
        tx.insert(Fact, {"name": name, "value": value})
