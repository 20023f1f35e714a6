"""The full-text index over `passages.words`, which each database makes in its own way."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Words arrive folded and parted by spaces, so both databases have only to split them.
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE fulltext USING fts5"
            "(words, content=passages, content_rowid=id, tokenize=ascii, columnsize=0)"
        )
        return
    op.execute(
        "ALTER TABLE passages ADD fulltext tsvector "
        "GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED"
    )
    # Every search reads the whole list of pending rows.
    op.execute("CREATE INDEX fulltext ON passages USING gin (fulltext) WITH (gin_pending_list_limit = 256)")
