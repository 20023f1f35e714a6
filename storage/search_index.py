"""Each database's own full-text index over `passages`: FTS5, or a tsvector with GIN."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from storage.transaction import Transaction

Phrase = tuple[str, ...]


class Wanted(NamedTuple):
    """Words are in lower case, and hold no ASCII but letters and digits."""

    phrases: Sequence[Phrase]  # all of these
    marks: Sequence[str]  # and, if there are any, one of these words


class Index(ABC):
    def __init__(self, tx: Transaction) -> None:
        self._execute = tx.link.driver.execute

    @abstractmethod
    def add(self, passage_id: int, words: str) -> None:
        """After the row is inserted."""

    @abstractmethod
    def remove(self, transcript_id: str, start: int, stop: int) -> None:
        """Before the rows are deleted."""

    @abstractmethod
    def newest(self, wanted: Wanted, most: int) -> list[int]: ...


class _Fts5(Index):
    def add(self, passage_id: int, words: str) -> None:
        self._execute("INSERT INTO fulltext (rowid, words) VALUES (?, ?)", (passage_id, words))

    def remove(self, transcript_id: str, start: int, stop: int) -> None:
        self._execute(
            "INSERT INTO fulltext (fulltext, rowid, words) "
            "SELECT 'delete', id, words FROM passages "
            "WHERE transcript_id = ? AND position >= ? AND position < ? ORDER BY id",
            (transcript_id, start, stop),
        )

    def newest(self, wanted: Wanted, most: int) -> list[int]:
        parts = [f'"{" ".join(phrase)}"' for phrase in wanted.phrases]
        if wanted.marks:
            parts.append("(" + " OR ".join(f'"{mark}"' for mark in wanted.marks) + ")")
        statement = "SELECT rowid FROM fulltext WHERE fulltext MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [found for (found,) in self._execute(statement, (" AND ".join(parts), most))]


class _Gin(Index):
    """A generated column keeps it in step. It holds no positions, since a tsvector's end at 16,383."""

    # GIN gives every match, in no order, and the planner cannot tell a common word from a rare one.
    # So the newest rows are simply read, and the index is asked only if they are not enough.
    _LOOKS = (
        "SELECT id FROM (SELECT * FROM passages ORDER BY id DESC LIMIT 2000) AS newest "
        "WHERE {} ORDER BY id DESC LIMIT %s",
        "SELECT id FROM passages WHERE {} ORDER BY id + 0 DESC LIMIT %s",
    )

    def add(self, passage_id: int, words: str) -> None:
        """Inserting the row has done it."""

    def remove(self, transcript_id: str, start: int, stop: int) -> None:
        """Deleting the rows will do it."""

    def newest(self, wanted: Wanted, most: int) -> list[int]:
        parts = [f"'{word}'" for word in {word for phrase in wanted.phrases for word in phrase}]
        if wanted.marks:
            parts.append("(" + " | ".join(f"'{mark}'" for mark in wanted.marks) + ")")
        in_order = [f" {' '.join(phrase)} " for phrase in wanted.phrases if len(phrase) > 1]
        matches = "fulltext @@ %s::tsquery" + " AND strpos(' ' || words || ' ', %s) > 0" * len(in_order)
        values = (" & ".join(parts), *in_order, most)
        for look in self._LOOKS:
            found = self._execute(look.format(matches), values, prepare=False).fetchall()
            if len(found) == most:
                break
        return [passage_id for (passage_id,) in found]


def index_of(tx: Transaction) -> Index:
    return _Fts5(tx) if tx.link.dialect.name == "sqlite" else _Gin(tx)
