"""Routes name their fields and state their kind. They were JSON arrays."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_OPTIONAL = ("guild", "parent", "private", "reports", "forum", "folder")


def upgrade() -> None:
    if op.get_context().as_sql:  # nothing can be read while the revision is only written out
        return
    connection = op.get_bind()
    inspector = sa.inspect(connection)
    columns = [
        (table, column["name"])
        for table in inspector.get_table_names()
        for column in inspector.get_columns(table)
        if column["name"] in ("route", "last_route", "reply_route", "delivery_route")
    ]
    arrays = " UNION ".join(f"SELECT {name} FROM {table} WHERE {name} LIKE '[%'" for table, name in columns)
    pairs = [{"stored": it, "named": _named(it)} for it in connection.scalars(sa.text(arrays))]
    if not pairs:
        return
    # Through a table, since no route column has an index and each script's turn has a route of its own.
    op.execute("CREATE TEMPORARY TABLE named_routes (stored TEXT PRIMARY KEY, named TEXT NOT NULL)")
    connection.execute(sa.text("INSERT INTO named_routes VALUES (:stored, :named)"), pairs)
    for table, name in columns:
        op.execute(
            f"UPDATE {table} SET {name} = (SELECT named FROM named_routes WHERE stored = {table}.{name}) "
            f"WHERE {name} LIKE '[%'"
        )
    op.execute("DROP TABLE named_routes")


def _named(stored: str) -> str:
    channel, account, target, *rest = json.loads(stored)
    optional = {name: value for name, value in zip(_OPTIONAL, rest, strict=False) if value}
    kind = "direct" if "guild" not in optional else "thread" if "parent" in optional else "channel"
    route = {"channel": channel, "account": account, "target": target, "kind": kind, **optional}
    return json.dumps(route, ensure_ascii=False, separators=(",", ":"))
