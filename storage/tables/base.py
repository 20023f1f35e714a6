"""What the tables are made of."""

from typing import Any

from sqlalchemy import BigInteger, Index, Integer, text
from sqlmodel import Field, SQLModel


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """An index over just the rows that are still to be acted on, so it stays small for ever.

    Only its migration has `postgresql_where`, which loads that dialect (2 MiB). A test compares the two.
    """
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


def serial() -> Any:
    # SQLite numbers rows itself only when the key's type is spelt INTEGER.
    return Field(primary_key=True, sa_type=BigInteger().with_variant(Integer, "sqlite"))


class Table(SQLModel):
    """The base of all tables. A row is a frozen copy, so a change goes through `Transaction.update`."""

    model_config = {"frozen": True, "defer_build": True}  # rows from the store need no validator


class Origin(Table):
    """Where work came from. Whatever the work causes carries the same origin."""

    tree_id: str
    asker: str  # whose rights apply
    route: str  # where replies go
    owner: str  # the process that may act on the row
