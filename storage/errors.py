"""Kept apart from the rest, so that catching it costs no import."""


class StoreError(Exception):
    """The store cannot be used. The text says why."""


class Unreachable(StoreError):
    """The database's server is away, and may come back."""


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")
