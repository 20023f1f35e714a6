"""Holds every prepared statement, also those still to be written, to portability and to the indexes."""

import pkgutil
import re
from collections import defaultdict
from contextlib import closing
from importlib import import_module

import pytest
from sqlalchemy import Delete, Insert, Select, Update, bindparam
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlmodel import SQLModel

import storage
from storage import facts, sessions
from storage.compiling import MAX_CACHED_STATEMENTS, compiled
from storage.database import connect
from storage.location import Location
from storage.tables import Fact, Session
from storage.transaction import rows_of, table_of

# These serve listings that are asked for, and never the path of a message or a run.
MAY_SCAN = {"sessions._RECENT", "tasks._ALL", "direct_channels._ALL"}
# Only for an admin's command.
MAY_SCAN |= {"tasks._COUNT", "transcripts._FILES", "transcripts._AGENTS", "facts._FORGET"}
MAY_SCAN |= {"erasure._OTHERS_WITH_IMAGES", "erasure._SPEAKERS", "erasure._ERASE", "erasure._OTHER_ROOTS"}
MAY_SCAN |= {"erasure._NUMBERED_SOURCES", "backups._HOLDERS", "transcript_files._ALL"}
# A row for each server or agent, read when one changes.
MAY_SCAN |= {"places._SERVERS", "places._WORKSPACES"}
# Once, after an upgrade.
MAY_SCAN |= {"saved_files._NAMES"}
# There are at most 200 jobs.
MAY_SCAN |= {"schedules._ALL"}
# A row for each person who was approved, and at most three more.
MAY_SCAN |= {"pairings._CURRENT", "pairings._FORGET_EXPIRED", "pairings._REVOKE"}


def prepared_statements(package=storage):
    for module in pkgutil.iter_modules(package.__path__):
        for name, value in vars(import_module(f"{package.__name__}.{module.name}")).items():
            for statement in value if isinstance(value, tuple) else [value]:
                if isinstance(statement, Select | Insert | Update | Delete):
                    yield f"{module.name}.{name}", statement


def sql_of(statement, dialect):
    compiler = statement.compile(dialect=dialect)
    values = {name: [0, 1] if it.expanding else 0 for it, name in compiler.bind_names.items() if it.required}
    return compiler.construct_expanded_state(values).statement


def test_the_tables_and_every_statement_compile_for_postgresql():
    dialect = postgresql.psycopg.dialect()
    for table in SQLModel.metadata.tables.values():
        for definition in (CreateTable(table), *map(CreateIndex, table.indexes)):
            assert str(definition.compile(dialect=dialect)).strip().startswith("CREATE")
    statements = list(prepared_statements())

    assert statements
    for name, statement in statements:
        assert "POSTCOMPILE" not in sql_of(statement, dialect), name


def test_no_statement_walks_through_all_history(tmp_path):
    scans = {}
    with closing(connect(Location(tmp_path))) as link:
        driver = link.driver
        small = {
            name for (name,) in driver.execute("SELECT name FROM sqlite_master WHERE sql LIKE '% WHERE %'")
        }
        for name, statement in prepared_statements():
            sql = sql_of(statement, link.dialect)
            derived = set(re.findall(r"WITH RECURSIVE (\w+)", sql))  # holds only what an index has found
            for *_, step in driver.execute(f"EXPLAIN QUERY PLAN {sql}", defaultdict(int)):
                if (
                    re.match(r"SCAN (?!CONSTANT)|.*AUTOMATIC", step)
                    and step.split()[-1] not in small | derived
                ):
                    scans[name] = step

    assert {name: step for name, step in scans.items() if name not in MAY_SCAN} == {}


async def test_a_misspelt_column_is_an_error(store):
    await store.write(facts.remember, "a", "b")

    with pytest.raises(Exception, match="valeu"):
        await store.write(lambda tx: tx.update(Fact, "a", valeu="c"))


async def test_a_row_is_an_instance_of_its_model(store):
    made = await store.write(lambda tx: sessions.create(tx, "key", "main", tool_rules=[["read"]]))
    row = await store.read(sessions.get, "key")

    assert type(row) is Session
    assert row == made
    assert row.model_dump().keys() == Session.model_fields.keys()
    assert row.model_dump(include={"tool_rules", "can_spawn"}) == {
        "tool_rules": [["read"]],
        "can_spawn": True,
    }
    assert (row.model_copy(update={"label": "copy"}).label, row.label) == ("copy", "")


@pytest.mark.parametrize(
    ("wanted", "found"), [([], []), (["a"], ["a"]), (("c\0", "z", "a"), ["a", "c\N{REPLACEMENT CHARACTER}"])]
)
async def test_in_takes_a_list_of_any_length(store, wanted, found):
    name, value = table_of(Fact).c.name, table_of(Fact).c.value
    chosen = (name.in_(bindparam("names")), value.in_(("kept", "also kept")))
    for it in ("a", "b", "c\0"):
        await store.write(facts.remember, it, "kept")

    rows = await store.read(lambda tx: tx.all(rows_of(Fact).where(*chosen), names=wanted))
    deleted = await store.write(lambda tx: tx.run(table_of(Fact).delete().where(*chosen), names=wanted))

    assert sorted(row.name for row in rows) == found
    assert deleted == len(found)


async def test_in_takes_a_constant_list(store):
    for it in "abc":
        await store.write(facts.remember, it, it)
    columns = table_of(Fact).c
    statement = rows_of(Fact).where(columns.name.not_in(("a", "b")), columns.value != bindparam("unwanted"))

    assert [row.name for row in await store.read(lambda tx: tx.all(statement, unwanted="z"))] == ["c"]


async def test_statements_that_are_built_for_each_call_do_not_pile_up(store):
    await store.read(lambda tx: [tx.all(rows_of(Fact)) for _ in range(MAX_CACHED_STATEMENTS + 1)])

    assert compiled.cache_info().currsize == MAX_CACHED_STATEMENTS
