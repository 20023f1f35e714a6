"""Shell commands: where one runs, whether it may, and the tools that run it."""
