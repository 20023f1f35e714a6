"""Holds every prepared statement, also those still to be written, to portability and to the indexes."""

import pkgutil
import re
from collections import defaultdict
from contextlib import closing
from importlib import import_module

import pytest
from sqlalchemy import Delete, Insert, Select, Update
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlmodel import SQLModel

import storage
from storage import facts
from storage.database import connect
from storage.location import Location
from storage.tables import Fact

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


def test_the_tables_and_every_statement_compile_for_postgresql():
    dialect = postgresql.psycopg.dialect()
    for table in SQLModel.metadata.tables.values():
        for definition in (CreateTable(table), *map(CreateIndex, table.indexes)):
            assert str(definition.compile(dialect=dialect)).strip().startswith("CREATE")
    statements = list(prepared_statements())

    assert statements
    for name, statement in statements:
        # A list of values is only filled in by SQLAlchemy's own execution, which we skip.
        assert "POSTCOMPILE" not in str(statement.compile(dialect=dialect)), name


def test_no_statement_walks_through_all_history(tmp_path):
    scans = {}
    with closing(connect(Location(tmp_path))) as link:
        driver = link.driver
        small = {
            name for (name,) in driver.execute("SELECT name FROM sqlite_master WHERE sql LIKE '% WHERE %'")
        }
        for name, statement in prepared_statements():
            sql = statement.compile(dialect=link.dialect).string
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
