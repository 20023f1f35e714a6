"""The tables. Times are seconds since the epoch, and `<verb>_at` is null until that has happened.

Rows that are read back are immutable views with these attributes, not ORM objects.
"""

from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, Index, Integer, String, text
from sqlmodel import Field, SQLModel

MailKind = Literal["message", "followup", "collect", "task", "steer", "completion"]
Lane = Literal["chat", "subagent"]
Purpose = Literal["turn", "compact"]
RunEnd = Literal[
    "succeeded", "failed", "limited", "continued", "timed_out", "cancelled", "lost", "tombstoned"
]
RunState = Literal["queued", "running"] | RunEnd
TaskEnd = Literal["succeeded", "failed", "timed_out", "cancelled", "lost"]
TaskStatus = Literal["queued", "running", "waiting"] | TaskEnd
PostKind = Literal["message", "passing", "bound", "thread", "script", "question"]
ApprovalEnd = Literal["allowed", "allowed_for_task", "denied", "expired", "undeliverable", "skipped", "void"]
TurnEnd = Literal["ok", "error", "timeout"]
Awaited = Literal["no", "any", "all"]
Delivery = Literal["pending", "reading", "delivered", "failed", "not_applicable"]

TRANSCRIPT_IS_STALE = text("(copied_length != length OR copied_file != file)")
TRANSCRIPT_IS_UNINDEXED = text("indexed_length != length")


def _index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """An index over just the rows that are still to be acted on, so it stays small for ever.

    Only its migration has `postgresql_where`, which loads that dialect (2 MiB). A test compares the two.
    """
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


def _serial() -> Any:
    # SQLite numbers rows itself only when the key's type is spelt INTEGER.
    return Field(primary_key=True, sa_type=BigInteger().with_variant(Integer, "sqlite"))


class _Table(SQLModel):
    """Nothing is validated, so no validator is ever built."""

    model_config = {"defer_build": True}


class Origin(_Table):
    """Where work came from. Whatever the work causes carries the same origin."""

    tree_id: str
    asker: str  # whose rights apply
    route: str  # where replies go
    owner: str  # the process that may act on the row


class Tree(_Table, table=True):
    """One request from a person, and what it has used since it began or was last continued."""

    __tablename__ = "trees"
    __table_args__ = (_index("trees_of_job", "job_id", where="job_id IS NOT NULL"),)

    id: str = Field(primary_key=True)
    model_calls: int = 0
    tasks: int = 0
    usd: float = 0
    continued: int = 0
    may_exceed_day: bool = False  # an owner let it go on past a daily limit
    job_id: str | None = None  # if it is a firing of a scheduled job, which may be gone by now
    job_name: str = ""
    created_at: float = Field(index=True)


class Session(_Table, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        _index("sessions_to_archive", "archive_after", where="archive_after IS NOT NULL"),
        Index("sessions_by_activity", "active_at", "agent_id"),
        _index("sessions_unarchived", "root_key", where="archived_at IS NULL"),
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
    tools: list[str] | None = Field(None, sa_type=JSON(none_as_null=True))  # the most that it may use
    # Its requester's policy stages for MCP tools, whose names may not have been known at the spawn.
    mcp_rules: list[Any] | None = Field(None, sa_type=JSON(none_as_null=True))
    cleanup: Literal["keep", "delete"] = Field("keep", sa_type=String)
    folder: str = ""  # where it works, if not in its place's working folder
    worktree_of: str = ""  # the repository of which `folder` is a worktree, or a part of one
    harness: str = ""  # the outside coding agent that does its work, if any
    harness_session: str = ""  # what that agent calls the session
    relays_progress: bool = False
    verbose: bool = False
    last_route: str = ""
    # Of all its runs, of which a busy channel has too many to sum.
    last_model: str = ""
    input_tokens: int = Field(0, sa_type=BigInteger)
    output_tokens: int = Field(0, sa_type=BigInteger)
    usd: float = 0
    unpriced_calls: int = 0
    active_at: float
    archive_after: float | None = None
    archived_at: float | None = None


class Transcript(_Table, table=True):
    __tablename__ = "transcripts"
    __table_args__ = (
        _index("transcripts_stale", "id", where=TRANSCRIPT_IS_STALE.text),
        _index("transcripts_unindexed", "id", where=TRANSCRIPT_IS_UNINDEXED.text),
        _index("transcripts_closed", "closed_at", where="closed_at IS NOT NULL"),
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


class TranscriptEntry(_Table, table=True):
    __tablename__ = "entries"

    transcript_id: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    body: str  # JSON
    created_at: float


class Passage(_Table, table=True):
    """An entry as search sees it. The full-text index over `words` is in a migration of its own."""

    __tablename__ = "passages"
    __table_args__ = (Index("passages_in_order", "transcript_id", "position"),)

    id: int = _serial()  # made from the entry's time, so the index has the newest last
    transcript_id: str
    position: int
    words: str


class Mail(Origin, table=True):
    """Input that waits for a session."""

    __tablename__ = "mail"
    __table_args__ = (
        _index("mail_unread", "session_key", "id", where="read_at IS NULL"),
        _index("mail_unread_by_asker", "asker", "kind", where="read_at IS NULL"),
    )

    id: int = _serial()
    key: str = Field(unique=True)
    session_key: str
    kind: MailKind = Field(sa_type=String)
    text: str
    images: list[str] | None = Field(None, sa_type=JSON(none_as_null=True))
    task_id: str | None = None  # the task that it is for or, in a completion, the one that ended
    wakes: bool = True  # whether it is reason enough for a run
    held: bool = False  # until every task that is awaited with it has ended
    read_at: float | None = Field(None, index=True)


class Run(Origin, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        _index("runs_one_live_per_session", "session_key", where="ended_at IS NULL", unique=True),
        _index("runs_in_lanes", "lane", "state", "turn", where="ended_at IS NULL"),
        _index("runs_in_groups", "root_key", "lane", "turn", where="ended_at IS NULL"),
        Index("runs_by_tree", "tree_id"),
        _index("runs_due", "due_at", where="due_at IS NOT NULL"),
        _index("runs_tombstoned", "id", where="state = 'tombstoned'"),
        _index("runs_ended", "ended_at", where="ended_at IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    session_key: str = Field(index=True)
    root_key: str
    task_id: str | None = None
    purpose: Purpose = Field("turn", sa_type=String)
    lane: Lane = Field(sa_type=String)
    turn: int  # its place in the lane's queue
    state: RunState = Field("queued", sa_type=String)
    attempt: int = 0  # the fence: only the holder of this number may write for the run
    job_id: int | None = Field(None, sa_type=BigInteger)  # if this attempt was handed to a worker
    due_at: float | None = None  # while queued, its earliest start; while running, its timeout

    steps: int = 0
    begun_calls: list[str] | None = Field(None, sa_type=JSON(none_as_null=True))
    yielded: bool = False
    interrupted: bool = False  # and the model has not been told yet
    resumes: int = 0  # after crashes, since it last stored anything from the model or a tool
    asked: bool = False  # it has read something that a person said
    hands_over: bool = False  # it has read results, and owes an answer to them
    shown: bool = False  # it has said something since it last read
    used_tools: bool = False
    retries: int = 0
    draft: str | None = None  # the key of the post that shows its reply as it is written

    model: str = ""  # the last that answered
    model_calls: int = 0
    input_tokens: int = Field(0, sa_type=BigInteger)
    output_tokens: int = 0
    usd: float = 0
    unpriced_calls: int = 0

    active_at: float
    ended_at: float | None = None


class Task(Origin, table=True):
    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_numbered", "requester_key", "number", unique=True),
        Index("tasks_by_requester", "requester_key", "ended_at"),
        Index("tasks_by_tree", "tree_id"),
        Index("tasks_by_age", "created_at", "number"),
        _index("tasks_on_cards", "card_id", where="card_id IS NOT NULL"),
        _index("tasks_being_read", "recipient_key", where="delivery = 'reading'"),
        _index("tasks_due", "due_at", where="due_at IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    number: int  # among its requester's tasks, for good
    source: Literal["subagent", "acp", "cron"] = Field("subagent", sa_type=String)
    requester_key: str
    child_key: str = Field(index=True)
    text: str
    label: str
    name: str = ""
    model: str
    timeout_seconds: float = 0
    output_schema: str = ""
    reply_route: str = ""  # if set, the result is posted there instead of being retold
    card_id: str | None = None

    status: TaskStatus = Field("queued", sa_type=String)
    awaited: Awaited = Field("no", sa_type=String)
    first_position: int = 0  # where its part of the child's transcript begins
    corrected: bool = False  # it has had its one chance to meet the schema
    result: str = ""
    diff: str | None = None  # the file with its worktree's changes, once taken; "" if there were none
    diff_fault: str = ""  # why they could not be taken

    recipient_key: str | None = None  # the requester or, if that was gone, who stood in for it
    delivery: Delivery = Field("pending", sa_type=String)
    told_by: str | None = None  # the `source` of the posts that carry its result

    created_at: float
    started_at: float | None = None
    due_at: float | None = None
    ended_at: float | None = Field(None, index=True)


class Post(_Table, table=True):
    """The outbox: one message that is to be posted, or was."""

    __tablename__ = "outbox"
    __table_args__ = (
        _index("outbox_pending", "owner", "place", "id", where="settled_at IS NULL"),
        _index("outbox_refused", "place", where="error IS NOT NULL"),
        _index("outbox_sent", "place", "id", where="message_id IS NOT NULL"),
    )

    id: int = _serial()
    key: str = Field(unique=True)
    source: str = Field(index=True)  # the run or task that it speaks for
    owner: str
    asker: str
    route: str
    place: str  # posts of one place go out in order
    kind: PostKind = Field(sa_type=String)  # a passing one is of no use later, or elsewhere
    content: str  # JSON; empty to delete what it replaces
    replaces: str | None = None  # the key of an earlier post, whose message is changed instead
    reply: str = ""  # what the parts of one reply of the agent share
    speech: str | None = None  # JSON, on the first part: the whole reply, until the plugins have seen it
    verdict: dict[str, Any] | None = Field(None, sa_type=JSON(none_as_null=True))  # why they let nothing out
    nonce: str
    doubtful: bool = False  # an earlier attempt may have got through
    failing_since: float | None = None
    message_id: str | None = None
    error: str | None = None
    created_at: float
    settled_at: float | None = Field(None, index=True)


class Turn(Origin, table=True):
    """A script's request. Its id is its tree's, and its route is its alone."""

    __tablename__ = "turns"

    id: str = Field(primary_key=True)
    session_key: str
    model: str | None = None
    thinking: str | None = None
    output_schema: str = ""
    corrected: bool = False
    waits_for_all: bool = False  # also for the sub-agents that its agent does not wait for
    delivery_route: str = ""
    delivery_refusal: str = ""  # why there is no route, although one was asked for
    outcome: TurnEnd | None = Field(None, sa_type=String)
    error: str = ""
    created_at: float
    due_at: float | None = None
    ended_at: float | None = Field(None, index=True)


class Card(Origin, table=True):
    """The live message about the tasks that one run or command has started."""

    __tablename__ = "cards"

    id: str = Field(primary_key=True)
    created_at: float
    closed_at: float | None = Field(None, index=True)  # once it shows that they have all ended


class Binding(Origin, table=True):
    """A thread in which all talk goes to one session. Its asker is the person who made it."""

    __tablename__ = "bindings"
    __table_args__ = (
        _index("bindings_one_per_session", "session_key", where="ended_at IS NULL", unique=True),
        _index("bindings_one_per_place", "place", where="ended_at IS NULL", unique=True),
        Index("bindings_by_place", "place"),
        _index("bindings_due", "due_at", where="due_at IS NOT NULL"),
        _index("bindings_ended", "ended_at", where="ended_at IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    session_key: str
    place: str | None = None  # null while the thread is being made; `route` is then its parent's
    for_one_task: bool = False
    idle_seconds: float  # 0 is no limit
    max_age_seconds: float
    created_at: float
    active_at: float
    due_at: float | None = None  # the earliest that it can end
    ended_at: float | None = None


class Approval(Origin, table=True):
    """What a person is asked to allow, for one call of one step."""

    __tablename__ = "approvals"
    __table_args__ = (
        _index("approvals_open", "session_key", where="ended_at IS NULL"),
        _index("approvals_due", "due_at", where="due_at IS NOT NULL"),
        _index("approvals_ended", "ended_at", where="ended_at IS NOT NULL"),
        _index("approvals_untold", "ended_at", where="ended_at IS NOT NULL AND NOT told"),
    )

    id: str = Field(primary_key=True)
    run_id: str
    session_key: str
    work_id: str = Field(index=True)  # the task or, in a conversation, the run
    action: str
    details: str  # as they are shown
    digest: str  # of the exact question
    outcome: ApprovalEnd | None = Field(None, sa_type=String)
    decided_by: str = ""
    told: bool = False  # its messages say how it ended
    due_at: float | None = None
    ended_at: float | None = None


class Job(_Table, table=True):
    """Work on a schedule. Age never removes one."""

    __tablename__ = "jobs"
    __table_args__ = (
        _index("jobs_due", "due_at", where="due_at IS NOT NULL"),
        _index("jobs_at_work", "task_id", where="task_id IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    name: str
    text: str
    session_key: str = Field(index=True)  # the conversation that it reports to
    asker: str
    route: str
    kind: Literal["at", "every", "cron"] = Field(sa_type=String)
    rule: str  # a time, a number of seconds or a cron expression
    zone: str
    created_at: float

    next_at: float | None = None  # by its schedule; null while it is paused
    due_at: float | None = None  # differs from that if somebody asked for a run, or one was put off
    paused: str = ""  # why
    task_id: str | None = None  # its latest firing, until that has ended and been counted
    fired_at: float | None = None
    last_status: str = ""
    failures: int = 0  # in a row


class DirectChannel(_Table, table=True):
    """Discord does not list a bot's DMs, so catching up needs a list of our own."""

    __tablename__ = "direct_channels"

    place: str = Field(primary_key=True)
    route: str


class Pairing(_Table, table=True):
    """A stranger who asked to send DMs."""

    __tablename__ = "pairings"

    account: str = Field(primary_key=True)
    user_id: str = Field(primary_key=True)
    user_name: str
    code: str = Field(unique=True)
    created_at: float
    approved_at: float | None = None


class Spend(_Table, table=True):
    """Model use, summed per day."""

    __tablename__ = "spend"

    day: str = Field(primary_key=True)  # YYYY-MM-DD, in UTC
    agent_id: str = Field(primary_key=True)
    asker: str = Field(primary_key=True)
    root_key: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    job_id: str = Field(primary_key=True)  # empty unless a scheduled job caused it
    calls: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    usd: float
    unpriced_calls: int


class DailyTotal(_Table, table=True):
    """What the daily limits are checked against before every model call, so it is never summed."""

    __tablename__ = "daily_totals"

    key: str = Field(primary_key=True)  # the day, the agent and, for a person's share, the asker
    usd: float


class Note(_Table, table=True):
    """What the `memory` tool keeps. Age never removes one."""

    __tablename__ = "notes"
    __table_args__ = (Index("notes_in_scope", "scope", "id"),)

    id: int = _serial()
    scope: str  # the agent, and the person or channel
    session_key: str  # the conversation that wrote it
    text: str


class Holder(_Table, table=True):
    """On PostgreSQL, who last took an owner's lock. It tells what happened while a connection was lost."""

    __tablename__ = "holders"

    owner: str = Field(primary_key=True)
    process: str = Field(index=True)
    commits: int = Field(sa_type=BigInteger)


class Fact(_Table, table=True):
    """Small things that are worth remembering across restarts."""

    __tablename__ = "facts"

    name: str = Field(primary_key=True)
    value: str
