"""The store: tables, the statements on them, migrations and transcript files."""
