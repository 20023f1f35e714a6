"""Brings a database's tables up to date."""

from pathlib import Path

from sqlalchemy import Connection, inspect

from storage.errors import StoreError

REVISION = "0002"
MIGRATIONS = Path(__file__).with_name("migrations")


def revision_of(connection: Connection) -> str | None:
    """Alembic is slow to import, and hardly ever needed."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if found and found > REVISION:
        raise StoreError("The store was written by a newer Threadwright. Upgrade to open it.")
    return found


def upgrade(connection: Connection) -> None:
    """Within the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, REVISION)
