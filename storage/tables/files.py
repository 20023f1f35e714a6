"""What runs have read and changed on disk."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from storage.tables.base import Table, serial


class FolderChange(Table, table=True):
    """A run, or an undo, that has worked in a folder. The folder's snapshots know which files it changed."""

    __tablename__ = "folder_changes"

    run_id: str = Field(primary_key=True)
    folder: str = Field(primary_key=True, index=True)  # one of the run's writable folders, without links
    asker: str
    session_key: str
    root_key: str = Field(index=True)
    files: int | None = None  # how many it changed; null while it is at work, or if that is not known
    undoes: str | None = None  # the `run_id` that it took back, if it is an undo
    changed_at: float = Field(index=True)
    undone_at: float | None = None


class SeenFile(Table, table=True):
    """The version of a file that a session last read or wrote."""

    __tablename__ = "seen_files"

    transcript_id: str = Field(primary_key=True)
    path: str = Field(primary_key=True)  # as a hash
    version: str
    seen_at: float = Field(index=True)


class HistoryRead(Table, table=True):
    """The messages that `discord_read` has put into one result or one saved file."""

    __tablename__ = "history_reads"

    id: int = serial()
    root_key: str = Field(index=True)
    transcript_id: str  # it lasts as long as this does
    file: str  # the name of the saved file or folder, if there is one
    first_id: int = Field(sa_type=BigInteger)
    last_id: int = Field(sa_type=BigInteger, index=True)
    message_ids: str  # each between two spaces
    created_at: float = Field(index=True)
