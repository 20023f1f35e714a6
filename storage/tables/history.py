"""Sessions, and what they have said and noted."""

from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, Index, String, text
from sqlmodel import Field

from storage.tables.base import Table, partial_index, serial

TRANSCRIPT_IS_STALE = text("(copied_length != length OR copied_file != file)")
TRANSCRIPT_IS_UNINDEXED = text("indexed_length != length")


class Session(Table, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        partial_index("sessions_to_archive", "archive_after", where="archive_after IS NOT NULL"),
        Index("sessions_by_activity", "active_at", "agent_id"),
        partial_index("sessions_unarchived", "root_key", where="archived_at IS NULL"),
        Index("sessions_by_root", "root_key", "label"),
    )

    key: str = Field(primary_key=True)
    id: str = Field(unique=True)  # of its present transcript
    agent_id: str
    root_key: str
    requester_key: str | None = None
    depth: int = 0
    can_spawn: bool = True
    label: str = ""
    model: str | None = None
    thinking: str | None = None
    # The most that a child may use: pairs of what is allowed and what is denied, all of which hold.
    tool_rules: list[Any] | None = Field(None, sa_type=JSON(none_as_null=True))
    cleanup: Literal["keep", "delete"] = Field("keep", sa_type=String)
    folder: str = ""  # where it works, if not in its place's working folder
    worktree_of: str = ""  # the repository of which `folder` is a worktree, or a part of one
    harness: str = ""  # the outside coding agent that does its work, if any
    harness_session: str = ""  # what that agent calls the session
    relays_progress: bool = False
    verbose: bool = False
    last_route: str = ""
    exposure: int = 0  # the flags of `bot.core.exposure`, for its present transcript
    speaker: str = ""  # one of the people whose words that transcript holds
    # Of all its runs, of which a busy channel has too many to sum.
    last_model: str = ""
    input_tokens: int = Field(0, sa_type=BigInteger)
    output_tokens: int = Field(0, sa_type=BigInteger)
    usd: float = 0
    unpriced_calls: int = 0
    active_at: float
    archive_after: float | None = None
    archived_at: float | None = None


class Transcript(Table, table=True):
    __tablename__ = "transcripts"
    __table_args__ = (
        partial_index("transcripts_stale", "id", where=TRANSCRIPT_IS_STALE.text),
        partial_index("transcripts_unindexed", "id", where=TRANSCRIPT_IS_UNINDEXED.text),
        partial_index("transcripts_closed", "closed_at", where="closed_at IS NOT NULL"),
        partial_index("transcripts_by_summary", "summary_from", where="summary_from IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    session_key: str = Field(index=True)
    length: int = 0
    summary: str = ""  # stands in for the entries before `kept_from`
    kept_from: int = 0
    inherited: int = 0  # how many of its entries a fork has copied from another
    indexed_length: int = 0
    file: str  # where its JSONL copy belongs, below the state folder
    copied_file: str
    copied_length: int = 0
    copied_bytes: int = Field(0, sa_type=BigInteger)
    closed_at: float | None = None
    revision: int = 0  # goes up when an entry is rewritten, which voids a copy that is being made
    summary_from: str | None = None  # the transcript whose summary a fork began with


class TranscriptEntry(Table, table=True):
    __tablename__ = "entries"
    __table_args__ = (partial_index("entries_by_message", "message_key", where="message_key IS NOT NULL"),)

    transcript_id: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    body: str  # JSON
    created_at: float
    message_key: str | None = None  # as its mail's


class Quote(Table, table=True):
    """A chat message that is shown beside another: as recent talk, or as what that one replies to."""

    __tablename__ = "quotes"

    quoted_in: str = Field(primary_key=True)  # the other's `message_key`
    line: int = Field(primary_key=True)  # among the fenced lines of its text
    message_key: str = Field(index=True)
    created_at: float = Field(index=True)


class Passage(Table, table=True):
    """An entry as search sees it. The full-text index over `words` is in a migration of its own."""

    __tablename__ = "passages"
    __table_args__ = (Index("passages_in_order", "transcript_id", "position"),)

    id: int = serial()  # made from the entry's time, so the index has the newest last
    transcript_id: str
    position: int
    words: str


class Note(Table, table=True):
    """What the `memory` tool keeps. Age never removes one."""

    __tablename__ = "notes"
    __table_args__ = (Index("notes_in_scope", "scope", "id"),)

    id: int = serial()
    scope: str  # the agent, and the person or channel
    session_key: str  # the conversation that wrote it
    text: str
    author: str = ""  # the asker of the run that wrote it
    replaced: str = ""  # the note that Undo brings back


class KnownUrl(Table, table=True):
    """A URL that stood whole in a person's message, a search result or a fetched page."""

    __tablename__ = "known_urls"

    digest: str = Field(primary_key=True)  # of the URL and the conversation
    root_key: str = Field(index=True)
    seen_at: float = Field(index=True)
