"""The admin's JSON5 file: its schema, loading and secrets."""
