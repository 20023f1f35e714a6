"""The list of files that the bot has saved, by which they are moved and removed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, exists, select, text

from storage.tables import SavedFile, Task, Transcript
from storage.topics import Topic
from storage.transaction import Transaction, rows_of, table_of

AWAITS_UPGRADE = "files await the upgrade to audiences"  # a fact that the migration leaves
ERASED_AT = -1.0  # as `created_at`, for a file of a deleted message: it is past every cutoff


class Shared(NamedTuple):
    """A conversation that has files in a whole server's folder."""

    route: str
    root_key: str
    agent_id: str
    audience: str


_files = table_of(SavedFile)
_OF_ROOT = rows_of(SavedFile).where(_files.c.root_key == bindparam("root_key"))
_NAMED = _OF_ROOT.where(_files.c.name == bindparam("name"))
_OF_SOURCE = rows_of(SavedFile).where(_files.c.source == bindparam("source"))
_SHARED = select(*(_files.c[name] for name in Shared._fields)).where(text("route != ''")).distinct()
_OF_SHARED = rows_of(SavedFile).where(*(_files.c[name] == bindparam(name) for name in Shared._fields))
_EXPIRED = rows_of(SavedFile).where(
    _files.c.created_at < bindparam("cutoff"),
    *(~exists().where(table_of(record).c.id == _files.c.record_id) for record in (Transcript, Task)),
)
_NAMES = select(_files.c.name)
_FORGET = _files.delete().where(_files.c.id == bindparam("file"))


def add(tx: Transaction, home: Shared, name: str, *, source: str, record_id: str) -> None:
    """One that is saved again lasts as long as its newer record."""
    row = home._asdict() | {"name": name, "source": source, "created_at": tx.now}
    if earlier := tx.first(_NAMED, root_key=home.root_key, name=name):
        tx.update(SavedFile, earlier.id, **row, record_id=record_id or earlier.record_id)
    else:
        tx.insert(SavedFile, row | {"record_id": record_id})


def discard(tx: Transaction, names: Iterable[str], created_at: float = 0) -> None:
    """Lists files of the state folder whose records are going, so that a crash cannot lose track of them."""
    blank = dict.fromkeys(("agent_id", "audience", "root_key", "source", "record_id", "route"), "")
    tx.insert(SavedFile, *(blank | {"name": name, "created_at": created_at} for name in names))


def erase(tx: Transaction, files: Iterable[SavedFile] = (), images: Iterable[str] = ()) -> None:
    """Has these files removed at once. An image stays if something else shows it."""
    for file in files:
        tx.update(SavedFile, file.id, record_id="", created_at=ERASED_AT)
    discard(tx, (f"images/{name}" for name in images), ERASED_AT)
    tx.wake(Topic.ERASED_FILES)


def named(tx: Transaction, root_key: str, name: str) -> Sequence[SavedFile]:
    return tx.all(_NAMED, root_key=root_key, name=name)


def keep_with(tx: Transaction, source: str, record_id: str) -> None:
    for file in of_source(tx, source):
        if file.created_at != ERASED_AT:
            tx.update(SavedFile, file.id, record_id=record_id)


def of_source(tx: Transaction, source: str) -> Sequence[SavedFile]:
    return tx.all(_OF_SOURCE, source=source)


def of_conversation(tx: Transaction, root_key: str) -> Sequence[SavedFile]:
    return tx.all(_OF_ROOT, root_key=root_key)


def all_names(tx: Transaction) -> set[str]:
    return {name for (name,) in tx.tuples(_NAMES)}


def expired(tx: Transaction, cutoff: float) -> Sequence[SavedFile]:
    return tx.all(_EXPIRED, cutoff=cutoff)


def all_shared(tx: Transaction) -> list[Shared]:
    return [Shared._make(row) for row in tx.tuples(_SHARED)]


def of_shared(tx: Transaction, shared: Shared) -> Sequence[SavedFile]:
    return tx.all(_OF_SHARED, **shared._asdict())


def note_move(tx: Transaction, file: SavedFile, home: Shared, path: str) -> None:
    tx.update(SavedFile, file.id, **home._asdict())
    if (task := tx.find(Task, file.source)) and task.diff:
        tx.update(Task, task.id, diff=path)


def forget(tx: Transaction, files: Iterable[SavedFile]) -> None:
    for file in files:
        tx.run(_FORGET, file=file.id)
