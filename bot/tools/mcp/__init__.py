"""Tools of MCP servers. Only `connection` and what it imports load the SDK."""
