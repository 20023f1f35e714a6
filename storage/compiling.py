"""Compiles a statement once, for the driver to run as it is.

SQLAlchemy still writes the SQL and converts the values. What is skipped is its work around each execution,
which costs several times as much as SQLite needs for the statement itself.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, cast

from sqlalchemy import ColumnDefault, Delete, Dialect, Float, Insert, Select, Update
from sqlalchemy.orm import configure_mappers
from sqlalchemy.types import TypeEngine
from sqlmodel import SQLModel

MAX_CACHED_STATEMENTS = 1024  # several times what the product has

Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete
Converter = Callable[[Any], Any]


class CompiledStatement:
    """A statement's SQL for one database, with the conversions of its parameters and its rows.

    `names` are those of the values that it is run with. They decide which columns a write sets.
    """

    def __init__(self, statement: Statement, dialect: Dialect, names: tuple[str, ...]) -> None:
        compiler = statement.compile(dialect=dialect, column_keys=list(names))
        binds = {name: bind for bind, name in compiler.bind_names.items()}
        if unknown := set(names) - binds.keys():
            raise TypeError(f"The statement has no use for {', '.join(unknown)}")
        self._sql = compiler.string
        self._defaults = {name: bind.value for name, bind in binds.items() if not bind.required}
        for column in compiler.insert_prefetch:
            self._defaults[column.name] = cast("ColumnDefault", column.default).arg
        self._to_driver = {
            name: convert
            for name, bind in binds.items()
            if not bind.expanding and (convert := bind.type.dialect_impl(dialect).bind_processor(dialect))
        }
        # An IN has a placeholder for each item. So its SQL is final only if its list is a constant.
        takes_lists = any(binds[name].expanding for name in names)
        self._expand = compiler.construct_expanded_state if takes_lists else None
        if not takes_lists and any(bind.expanding for bind in binds.values()):
            expanded = compiler.construct_expanded_state(self._defaults | dict.fromkeys(names))
            self._sql, self._defaults = expanded.statement, dict(expanded.parameters)
            self._to_driver |= expanded.processors

        columns = (
            statement.column_descriptions
            if isinstance(statement, Select)
            else statement.returning_column_descriptions
        )
        readers = (_reader_of(column["type"].dialect_impl(dialect), dialect) for column in columns)
        self._from_driver = [(index, convert) for index, convert in enumerate(readers) if convert]
        fields = tuple(column["name"] for column in columns)
        self._make_row: Converter
        if model := statement.get_execution_options().get("model"):
            configure_mappers()  # a model's attributes cannot be read before this
            self._make_row = partial(_load_model, model, fields)
        else:
            self._make_row = _tuple_type(fields)._make

    def bind(self, values: Mapping[str, object]) -> tuple[str, dict[str, object]]:
        """Return the SQL and the parameters that the driver takes for these values."""
        sql, parameters, converters = self._sql, {**self._defaults, **values}, self._to_driver
        if self._expand:
            expanded = self._expand(parameters)
            sql, parameters = expanded.statement, dict(expanded.parameters)
            values, converters = expanded.parameters, {**converters, **expanded.processors}
        for name, value in values.items():
            # PostgreSQL's text cannot hold NUL. It is replaced for SQLite too, so that a store moves whole.
            if isinstance(value, str) and "\0" in value:
                parameters[name] = value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        for name, convert in converters.items():
            parameters[name] = convert(parameters[name])
        return sql, parameters

    def row(self, fetched: Sequence[Any]) -> Any:
        """Return a driver's row as a model if the statement came from `rows_of`, else as a named tuple."""
        if self._from_driver:
            fetched = list(fetched)
            for index, convert in self._from_driver:
                fetched[index] = convert(fetched[index])
        return self._make_row(fetched)


compiled = lru_cache(maxsize=MAX_CACHED_STATEMENTS)(CompiledStatement)


def _reader_of(kind: TypeEngine[Any], dialect: Dialect) -> Converter | None:
    """Both drivers give floats as they are, which SQLAlchemy would want to see a result to know."""
    return None if isinstance(kind, Float) else kind.result_processor(dialect, None)


def _load_model(model: type[SQLModel], fields: Sequence[str], values: Sequence[Any]) -> SQLModel:
    """Fill a new instance without `__init__`, as the ORM does. `model_construct` takes five times as long."""
    row: SQLModel = model.__new__(model)
    vars(row).update(zip(fields, values, strict=True))
    return row


@lru_cache(maxsize=MAX_CACHED_STATEMENTS)
def _tuple_type(fields: tuple[str, ...]) -> Any:
    return namedtuple("Row", fields, rename=True)
