"""Connections to the server, set up to behave as SQLite's do."""

from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from storage.errors import StoreError

_MALFORMED = "storage.url is not a valid URL. In a password, write @ as %40, / as %2F and % as %25."
# A server that has gone without a word is given up on in seconds, where the system would take hours.
_UNLESS_IN_URL = {
    "application_name": "threadwright",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
    "target_session_attrs": "read-write",  # during a failover, the address may lead to a standby
}
# The planner takes an empty partial index to hold most of its table, and would scan that, in parallel.
_TRUST_INDEXES = "SET enable_seqscan = off; SET jit = off; SET max_parallel_workers_per_gather = 0"


def conninfo(url: str) -> str:
    try:
        written = conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its text quotes the URL
        raise StoreError(_MALFORMED) from None
    if "@" in f"{written.get('host')}{written.get('port')}{written.get('dbname')}":  # a password's tail
        raise StoreError(_MALFORMED)
    settings: dict[str, Any] = _UNLESS_IN_URL | written | {"client_encoding": "utf8"}
    return make_conninfo(**settings)


def connect(url: str) -> psycopg.Connection[Any]:
    connection = psycopg.connect(conninfo(url), autocommit=True)
    connection.execute(_TRUST_INDEXES)
    connection.adapters.register_loader("numeric", _WholeNumber)
    return connection


def is_transaction_pooled(url: str) -> bool:
    """Tell whether a pooler shares server sessions among clients, which breaks session locks and LISTEN.

    One that reuses its latest session gives two clients the same. One that rotates gives one client two.
    """
    try:
        with (
            psycopg.connect(conninfo(url), autocommit=True) as first,
            psycopg.connect(conninfo(url), autocommit=True) as second,
        ):
            ours, others, ours_again = (
                it.execute("SELECT pg_backend_pid()").fetchone() for it in (first, second, first)
            )
    except psycopg.Error:
        return False  # opening the store meets the same fault, and reports it
    return ours == others or ours != ours_again


class _WholeNumber(Loader):
    """A sum of big integers, which would arrive as a Decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))
