"""The tables. Times are seconds since the epoch, and `<verb>_at` is null until that has happened.

Rows that are read back are immutable views with these attributes, not ORM objects.
"""

from storage.tables.audiences import SavedFile, Server, Workspace
from storage.tables.base import Origin
from storage.tables.bookkeeping import DailyTotal, Fact, Holder, Spend
from storage.tables.chat import (
    Approval,
    ApprovalEnd,
    Binding,
    Card,
    DirectChannel,
    Grant,
    GrantKind,
    Pairing,
    Post,
    PostKind,
)
from storage.tables.files import FolderChange, SeenFile
from storage.tables.history import (
    TRANSCRIPT_IS_STALE,
    TRANSCRIPT_IS_UNINDEXED,
    KnownUrl,
    Note,
    Passage,
    Quote,
    Session,
    Transcript,
    TranscriptEntry,
)
from storage.tables.work import (
    Awaited,
    Delivery,
    Job,
    Lane,
    Mail,
    MailKind,
    Purpose,
    Run,
    RunEnd,
    Task,
    TaskEnd,
    Tree,
    Turn,
    TurnEnd,
)

__all__ = [
    "TRANSCRIPT_IS_STALE",
    "TRANSCRIPT_IS_UNINDEXED",
    "Approval",
    "ApprovalEnd",
    "Awaited",
    "Binding",
    "Card",
    "DailyTotal",
    "Delivery",
    "DirectChannel",
    "Fact",
    "FolderChange",
    "Grant",
    "GrantKind",
    "Holder",
    "Job",
    "KnownUrl",
    "Lane",
    "Mail",
    "MailKind",
    "Note",
    "Origin",
    "Pairing",
    "Passage",
    "Post",
    "PostKind",
    "Purpose",
    "Quote",
    "Run",
    "RunEnd",
    "SavedFile",
    "SeenFile",
    "Server",
    "Session",
    "Spend",
    "Task",
    "TaskEnd",
    "Transcript",
    "TranscriptEntry",
    "Tree",
    "Turn",
    "TurnEnd",
    "Workspace",
]  # fmt: skip
