"""Runs that an outside coding agent carries out, over the Agent Client Protocol."""
