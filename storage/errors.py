"""Kept apart from the rest, so that catching it costs no import."""


class StoreError(Exception):
    """The store cannot be used. The text says why."""
