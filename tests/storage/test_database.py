"""Opening the file."""

import io
import re
import sqlite3
from contextlib import closing, contextmanager

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine
from sqlmodel import SQLModel

from storage import facts, owners, trees
from storage.compiling import compiled
from storage.database import connect, exclusively, is_alive, snapshot
from storage.errors import StoreError
from storage.location import FILE_NAME, Location
from storage.schema import MIGRATIONS, revision_of, upgrade
from storage.sqlite import files, locks
from storage.store import Store
from tests.harness.postgres import store_in


@contextmanager
def open_database(path):
    with closing(connect(Location(path.parent))) as link:
        yield link.connection


@pytest.fixture
def path(tmp_path):
    connect(Location(tmp_path)).close()
    return tmp_path / FILE_NAME


def test_the_migrations_make_exactly_what_a_new_store_has(path):
    # Alembic compares neither virtual tables nor the conditions of partial indexes.
    others = "SELECT name, iif(sql LIKE 'CREATE TABLE%', '', sql) FROM sqlite_master"
    with open_database(path) as new, create_engine("sqlite://").connect() as migrated:
        upgrade(migrated)

        but_the_index = {"include_name": lambda name, *_: not (name or "").startswith("fulltext")}
        context = MigrationContext.configure(migrated, opts=but_the_index)
        assert compare_metadata(context, SQLModel.metadata) == []
        assert set(migrated.exec_driver_sql(others)) == set(new.exec_driver_sql(others))
        assert revision_of(migrated) == revision_of(new) == ScriptDirectory(MIGRATIONS).get_current_head()


def test_the_migrations_give_postgresql_the_same_partial_indexes(path):
    options = {"as_sql": True, "output_buffer": (script := io.StringIO())}
    with Operations.context(MigrationContext.configure(dialect_name="postgresql", opts=options)):
        for revision in reversed(list(ScriptDirectory(MIGRATIONS).walk_revisions())):
            revision.module.upgrade()
    with open_database(path) as new:
        partial = new.exec_driver_sql("SELECT sql FROM sqlite_master WHERE sql LIKE '% WHERE %'").scalars()

        assert set(re.findall(r"(CREATE .* WHERE .*);", script.getvalue())) == set(partial) != set()


def test_commits_are_flushed_to_disk(path):
    with open_database(path) as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_a_newer_store_is_refused_and_left_alone(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()

    with pytest.raises(StoreError, match="newer Threadwright"):
        connect(Location(path.parent))
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / FILE_NAME).write_text("my notes " * 100)

    with pytest.raises(StoreError, match="cannot be opened: file is not a database"):
        connect(Location(path.parent))
    assert path.read_text() == "my notes " * 100


async def test_damage_deep_in_the_file_is_explained(path):
    with closing(sqlite3.connect(path)) as connection:
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'facts'").fetchall()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        for (page,) in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)

    with pytest.raises(StoreError, match="damaged"), snapshot(Location(path.parent)) as tx:
        facts.recall(tx, "a")
    async with Store(Location(path.parent), "tests") as store:
        spoilt, sound = store.write(facts.remember, "a", "b"), store.write(trees.plant, "tree")
        with pytest.raises(StoreError, match="damaged"):
            await spoilt
        assert await sound
        with pytest.raises(StoreError, match="damaged"):
            await store.read(facts.recall, "a")


@pytest.mark.parametrize("folder_exists", [False, True])
async def test_nobody_else_can_read_the_state(tmp_path, folder_exists):
    state = tmp_path / "state"
    if folder_exists:
        state.mkdir(mode=0o755)

    async with Store(Location(state), owners.GATEWAY) as store:
        await store.write(facts.remember, "a", "b")
        made = [*state.iterdir(), *([] if folder_exists else [state])]
        assert {path.name: path.stat().st_mode & 0o077 for path in made} == {path.name: 0 for path in made}
        assert state / f"{FILE_NAME}-wal" in made


async def test_an_owner_is_alive_just_while_it_holds_its_lock(tmp_path):
    async with Store(location := store_in(tmp_path), "worker"):
        assert is_alive(location, "worker")
        assert not is_alive(location, "other")
        with pytest.raises(owners.OwnerAlive):
            Store(location, "worker")
    assert not is_alive(location, "worker")


def test_a_state_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()

    with (
        pytest.raises(StoreError, match="file/state cannot be written"),
        locks.own(tmp_path / "file/state", "a"),
    ):
        pass


def test_a_statement_is_compiled_once_however_many_connections_run_it(tmp_path):
    def look():
        with exclusively(Location(tmp_path)) as tx:
            facts.recall(tx, "anything")
        return compiled.cache_info().currsize

    assert look() == look()


def test_the_search_index_stays_sound_however_often_it_is_scrubbed(tmp_path):
    with closing(connect(Location(tmp_path))) as link, closing(sqlite3.connect(":memory:")) as copy:
        link.driver.backup(copy)
        for number in range(1, 2100):
            copy.execute("INSERT INTO passages VALUES (?, 't', 0, 'word')", [number])
            copy.execute("INSERT INTO fulltext (rowid, words) VALUES (?, 'word')", [number])
            files.scrub_index(copy)
        assert copy.execute("SELECT count(*) FROM fulltext('word')").fetchone() == (2099,)
