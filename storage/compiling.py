"""Compiles a statement once, for the driver to run as it is.

SQLAlchemy still writes the SQL and converts the values. What is skipped is its work around each execution,
which costs several times as much as SQLite needs for the statement itself.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from sqlalchemy import ColumnDefault, Delete, Dialect, Float, Insert, Select, Update
from sqlalchemy.types import TypeEngine

Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete
Converter = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Compiled:
    sql: str
    _defaults: dict[str, object]
    _to_driver: Sequence[tuple[str, Converter]]
    _from_driver: Sequence[tuple[int, Converter]]
    _make_row: Callable[[Sequence[Any]], Any]

    def parameters(self, values: Mapping[str, object]) -> dict[str, object]:
        """PostgreSQL's text cannot hold NUL. It is replaced for SQLite too, so that a store moves whole."""
        parameters = {**self._defaults, **values}
        for name, value in values.items():
            if isinstance(value, str) and "\0" in value:
                parameters[name] = value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        for name, convert in self._to_driver:
            parameters[name] = convert(parameters[name])
        return parameters

    def row(self, fetched: Sequence[Any]) -> Any:
        if self._from_driver:
            fetched = list(fetched)
            for index, convert in self._from_driver:
                fetched[index] = convert(fetched[index])
        return self._make_row(fetched)


@cache
def compiled(statement: Statement, dialect: Dialect, names: tuple[str, ...]) -> Compiled:
    """`names` are those of the values that it is run with. They decide which columns a write sets."""
    compiler = statement.compile(dialect=dialect, column_keys=list(names))
    binds = {name: bind for bind, name in compiler.bind_names.items()}
    if unknown := set(names) - binds.keys():
        raise TypeError(f"The statement has no use for {', '.join(unknown)}")
    defaults = {name: bind.value for name, bind in binds.items() if not bind.required}
    for column in compiler.insert_prefetch:
        defaults[column.name] = cast("ColumnDefault", column.default).arg
    to_driver = (
        (name, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds.items()
    )
    columns = (
        statement.column_descriptions
        if isinstance(statement, Select)
        else statement.returning_column_descriptions
    )
    from_driver = (_reader_of(column["type"].dialect_impl(dialect), dialect) for column in columns)
    return Compiled(
        compiler.string,
        defaults,
        [(name, convert) for name, convert in to_driver if convert],
        [(index, convert) for index, convert in enumerate(from_driver) if convert],
        _row_type(tuple(column["name"] for column in columns))._make,
    )


def _reader_of(kind: TypeEngine[Any], dialect: Dialect) -> Converter | None:
    """Both drivers give floats as they are, which SQLAlchemy would want to see a result to know."""
    return None if isinstance(kind, Float) else kind.result_processor(dialect, None)


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)
