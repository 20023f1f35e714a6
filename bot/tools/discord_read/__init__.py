"""The `discord_read` tool: who will see its result, and how messages are laid out for a model."""
