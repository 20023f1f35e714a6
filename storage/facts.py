"""Named values that outlast a restart."""

from sqlalchemy import bindparam

from storage.tables import Fact
from storage.transaction import Transaction, table_of

CURSOR_OF = "discord cursor of "

_FORGET = table_of(Fact).delete().where(table_of(Fact).c.name.startswith(bindparam("prefix")))


def recall(tx: Transaction, name: str) -> str | None:
    fact = tx.find(Fact, name)
    return fact.value if fact else None


def remember(tx: Transaction, name: str, value: str) -> None:
    if tx.find(Fact, name):
        tx.update(Fact, name, value=value)
    else:
        tx.insert(Fact, {"name": name, "value": value})


def application_owners(tx: Transaction, account: str) -> list[str]:
    return (recall(tx, f"discord owners of {account}") or "").split()


def note_application_owners(tx: Transaction, account: str, user_ids: list[str]) -> None:
    remember(tx, f"discord owners of {account}", " ".join(user_ids))


def forget_all(tx: Transaction, prefix: str) -> None:
    tx.run(_FORGET, prefix=prefix)
