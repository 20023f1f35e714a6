"""What a transaction can do. Statements are built once, at import, and run many times."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, cast

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Insert,
    Select,
    String,
    Table,
    Update,
    bindparam,
    or_,
    select,
)
from sqlmodel import SQLModel

from storage.compiling import Statement, compiled
from storage.link import Link
from storage.tables import Origin
from storage.topics import Topic

Row = TypeVar("Row", bound=SQLModel)

MOST = bindparam("most", type_=BigInteger)  # a limit, which may be as good as none


class Transaction:
    """Runs statements on one connection, at one time `now`, and collects the topics that its commit wakes.

    Keyword arguments fill a statement's `bindparam`s. One in an `in_` takes a list, of at most 30,000 items.
    """

    def __init__(self, link: Link, now: float) -> None:
        self.link = link
        self._dialect = link.dialect
        self._cursor = link.driver.cursor()
        self.now = now
        self.woken: set[Topic] = set()
        self.has_written = False

    def commit(self) -> None:
        self.link.commit(self.woken if self.has_written else None)

    def wake(self, *topics: Topic) -> None:
        self.woken.update(topics)

    def run(self, statement: Statement, **values: object) -> int:
        """Returns the number of rows that changed."""
        prepared = compiled(statement, self._dialect, tuple(values))
        self._cursor.execute(*prepared.bind(values))
        changed: int = self._cursor.rowcount
        self.has_written |= changed > 0
        return changed

    def tuples(self, statement: Statement, **values: object) -> list[Any]:
        prepared = compiled(statement, self._dialect, tuple(values))
        self._cursor.execute(*prepared.bind(values))
        return [prepared.row(fetched) for fetched in self._cursor.fetchall()]

    def all(self, statement: Select[Row], **values: object) -> Sequence[Row]:
        return self.tuples(statement, **values)

    def first(self, statement: Select[Row], **values: object) -> Row | None:
        return next(iter(self.all(statement, **values)), None)

    def scalar(self, statement: Statement, **values: object) -> Any:
        return next((row[0] for row in self.tuples(statement, **values)), None)

    def find(self, model: type[Row], key: object) -> Row | None:
        return self.first(_select_by_key(model), row_key=key)

    def get(self, model: type[Row], key: object) -> Row:
        if (row := self.find(model, key)) is None:
            raise LookupError(f"no {model.__name__} {key!r}")
        return row

    def insert(self, model: type[SQLModel], *rows: Mapping[str, object]) -> None:
        for row in rows:
            self.run(_insert(model), **row)

    def update(self, model: type[SQLModel], key: object, /, **values: object) -> None:
        self.run(_update_by_key(model), row_key=key, **values)


def table_of(model: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[cast("str", model.__tablename__)]


def rows_of(model: type[Row]) -> Select[Row]:
    """Select whole rows as instances of the model. They are frozen, and belong to no ORM session."""
    return cast("Select[Row]", select(table_of(model)).execution_options(model=model))


def equal_if_given(column: Column[str]) -> ColumnElement[bool]:
    """The value has the column's name, and None matches all. PostgreSQL would misjudge a `coalesce`."""
    value = bindparam(column.name, type_=String)
    return or_(value.is_(None), column == value)


def origin_columns(origin: Origin) -> dict[str, str]:
    return {"tree_id": origin.tree_id, "asker": origin.asker, "route": origin.route, "owner": origin.owner}


@cache
def _select_by_key(model: type[Row]) -> Select[Row]:
    (key,) = table_of(model).primary_key
    return rows_of(model).where(key == bindparam("row_key"))


@cache
def _update_by_key(model: type[SQLModel]) -> Update:
    (key,) = table_of(model).primary_key
    return table_of(model).update().where(key == bindparam("row_key"))


@cache
def _insert(model: type[SQLModel]) -> Insert:
    return table_of(model).insert().inline()
