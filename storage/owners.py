"""Rows name the process that may act on them. It holds a lock in that name while it lives."""

from storage.errors import StoreError

GATEWAY = "gateway"


class OwnerAlive(StoreError):
    """Another process holds the lock."""


class Superseded(StoreError):
    """This process lost its lock for a while, and another has taken its place."""
