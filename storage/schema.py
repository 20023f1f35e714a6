"""Brings a database's tables up to date."""

from pathlib import Path

from sqlalchemy import Connection, inspect
from sqlalchemy.schema import CreateIndex, CreateTable

from storage.errors import StoreError
from storage.tables import Origin

REVISION = "0005"
MIGRATIONS = Path(__file__).with_name("migrations")

_BESIDES_TABLES = (
    "CREATE VIRTUAL TABLE fulltext USING fts5"
    "(words, content=passages, content_rowid=id, tokenize=ascii, columnsize=0)",
    "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)",
    f"INSERT INTO alembic_version VALUES ('{REVISION}')",
)


def revision_of(connection: Connection) -> str | None:
    """Alembic is slow to import, and hardly ever needed."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if found and found > REVISION:
        raise StoreError("The store was written by a newer Threadwright. Upgrade to open it.")
    return found


def create_on_sqlite(connection: Connection) -> None:
    """What the migrations would make of an empty file, without Alembic's 10 MiB staying in the process."""
    for table in Origin.metadata.sorted_tables:
        connection.execute(CreateTable(table))
        for index in sorted(table.indexes, key=lambda it: str(it.name)):  # the order breaks a plan's ties
            connection.execute(CreateIndex(index))
    for statement in _BESIDES_TABLES:
        connection.exec_driver_sql(statement)


def upgrade(connection: Connection) -> None:
    """Within the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, REVISION)
