"""Passing remarks between processes. They are stored nowhere, so whoever is not listening misses them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from storage.postgres.listening import Listener
from storage.transaction import Transaction

_CHANNEL = "threadwright_news"
# The server drops a transaction's repeated payloads, so they are numbered.
_ANNOUNCE = f"""
    SELECT pg_notify('{_CHANNEL}', number || ' ' || remark)
    FROM unnest(%s::text[]) WITH ORDINALITY AS remarks(remark, number)
"""


def announce(tx: Transaction, remarks: Iterable[str]) -> None:
    """Each must be under 8,000 bytes."""
    tx.link.driver.execute(_ANNOUNCE, [list(remarks)])


@contextmanager
def hearing(url: str, hear: Callable[[str], object]) -> Iterator[None]:
    """`hear` is called on another thread."""

    def without_number(payload: str | None) -> None:
        if payload:
            hear(payload.partition(" ")[2])

    (listener := Listener(url, _CHANNEL, without_number)).start()
    try:
        yield
    finally:
        listener.stop()
