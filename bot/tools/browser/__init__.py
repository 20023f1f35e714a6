"""The `browser` tool. Only `tool` and `program` are imported before its first call."""
