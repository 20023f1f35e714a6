"""Which run, and so which person, has changed which folder."""

from collections.abc import Sequence

from sqlalchemy import bindparam, or_, select

from storage.tables import FolderChange
from storage.transaction import Transaction, rows_of, table_of

KEPT_DAYS = 30
KEPT_SECONDS = KEPT_DAYS * 86_400
_ATTACHED = -1  # as `files`: the bot saved somebody's attachments, which is nothing to undo

_changes = table_of(FolderChange)
_RECENT = (
    rows_of(FolderChange)
    .where(_changes.c.changed_at >= bindparam("since"), or_(_changes.c.files.is_(None), _changes.c.files > 0))
    .order_by(_changes.c.changed_at.desc())
)
_IN_FOLDER = (
    rows_of(FolderChange)
    .where(_changes.c.folder == bindparam("place"), _changes.c.changed_at >= bindparam("since"))
    .where(or_(_changes.c.files.is_(None), _changes.c.files != 0))
    .order_by(_changes.c.changed_at.desc())
)
_OF_CONVERSATION = _RECENT.where(_changes.c.root_key == bindparam("root"))
_OF_RUN = rows_of(FolderChange).where(_changes.c.run_id == bindparam("run"))
_UPDATE = _changes.update().where(
    _changes.c.run_id == bindparam("run"), _changes.c.folder == bindparam("place")
)
_FOLDERS = select(_changes.c.folder).where(_changes.c.changed_at >= bindparam("since"))
_FORGET = _changes.delete().where(_changes.c.folder == bindparam("place"))
_EXPIRE = _changes.delete().where(_changes.c.changed_at < bindparam("cutoff"))


def begin(
    tx: Transaction,
    run_id: str,
    folder: str,
    *,
    asker: str,
    session_key: str,
    root_key: str,
    undoes: str | None,
) -> None:
    """Comes before the change, so that a crash cannot hide it."""
    if not tx.run(_UPDATE, run=run_id, place=folder, files=None, changed_at=tx.now):
        author = {"asker": asker, "session_key": session_key, "root_key": root_key, "undoes": undoes}
        tx.insert(FolderChange, {"run_id": run_id, "folder": folder, "changed_at": tx.now, **author})


def note_attachments(tx: Transaction, message_key: str, folder: str, *, asker: str, root_key: str) -> None:
    """Counts their sender among the folder's writers."""
    begin(tx, message_key, folder, asker=asker, session_key=root_key, root_key=root_key, undoes=None)
    set_count(tx, message_key, folder, _ATTACHED)


def set_count(tx: Transaction, run_id: str, folder: str, files: int | None) -> None:
    tx.run(_UPDATE, run=run_id, place=folder, files=files)


def set_undone(tx: Transaction, run_id: str, folder: str, at: float | None) -> None:
    tx.run(_UPDATE, run=run_id, place=folder, undone_at=at)


def recent(tx: Transaction, root_key: str | None = None) -> Sequence[FolderChange]:
    """Those that changed a file or may have, newest first: of one conversation, or of all."""
    since = tx.now - KEPT_SECONDS
    return tx.all(_OF_CONVERSATION, since=since, root=root_key) if root_key else tx.all(_RECENT, since=since)


def of_run(tx: Transaction, run_id: str) -> Sequence[FolderChange]:
    return tx.all(_OF_RUN, run=run_id)


def writers(tx: Transaction, folder: str) -> list[str]:
    """The askers whose runs changed this writable folder in the last 30 days, or may have. Latest first."""
    changes = tx.all(_IN_FOLDER, since=tx.now - KEPT_SECONDS, place=folder)
    return list(dict.fromkeys(change.asker for change in changes))


def folders(tx: Transaction) -> set[str]:
    return {folder for (folder,) in tx.tuples(_FOLDERS, since=tx.now - KEPT_SECONDS)}


def forget_folder(tx: Transaction, folder: str) -> None:
    tx.run(_FORGET, place=folder)


def expire(tx: Transaction) -> None:
    tx.run(_EXPIRE, cutoff=tx.now - KEPT_SECONDS)
