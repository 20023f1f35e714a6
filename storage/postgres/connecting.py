"""Connections to the server, set up to behave as SQLite's do."""

from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.types.string import StrDumperUnknown

# A server that has gone without a word is given up on in seconds, where the system would take hours.
_UNLESS_IN_URL = {
    "application_name": "threadwright",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


def conninfo(url: str) -> str:
    settings: dict[str, Any] = _UNLESS_IN_URL | conninfo_to_dict(url) | {"client_encoding": "utf8"}
    return make_conninfo(**settings)


def connect(url: str) -> psycopg.Connection[Any]:
    connection = psycopg.connect(conninfo(url), autocommit=True)
    connection.adapters.register_dumper(str, _TextWithoutNul)
    connection.adapters.register_loader("numeric", _WholeNumber)
    return connection


class _TextWithoutNul(StrDumperUnknown):
    """PostgreSQL's text cannot hold that one character."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


class _WholeNumber(Loader):
    """A sum of big integers, which would arrive as a Decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))
