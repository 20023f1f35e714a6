"""Work, from the request or schedule that causes it to the runs that carry it out."""

from typing import Literal, TypedDict

from sqlalchemy import JSON, BigInteger, Index, String
from sqlmodel import Field

from storage.tables.base import Origin, Table, partial_index, serial

MailKind = Literal["message", "followup", "collect", "task", "steer", "completion"]
Lane = Literal["chat", "subagent"]
Purpose = Literal["turn", "compact"]
RunEnd = Literal[
    "succeeded", "failed", "limited", "continued", "timed_out", "cancelled", "lost", "tombstoned"
]
RunState = Literal["queued", "running"] | RunEnd
TaskEnd = Literal["succeeded", "failed", "timed_out", "cancelled", "lost"]
TaskStatus = Literal["queued", "running", "waiting"] | TaskEnd
TurnEnd = Literal["ok", "error", "timeout"]
Awaited = Literal["no", "any", "all"]
Delivery = Literal["pending", "reading", "delivered", "failed", "not_applicable"]


class Tree(Table, table=True):
    """One request from a person, and what it has used since it began or was last continued."""

    __tablename__ = "trees"
    __table_args__ = (partial_index("trees_of_job", "job_id", where="job_id IS NOT NULL"),)

    id: str = Field(primary_key=True)
    model_calls: int = 0
    tasks: int = 0
    usd: float = 0
    continued: int = 0
    may_exceed_day: bool = False  # an owner let it go on past a daily limit
    job_id: str | None = None  # if it is a firing of a scheduled job, which may be gone by now
    job_name: str = ""
    job_pings: bool = False
    created_at: float = Field(index=True)


class Recording(TypedDict):
    """An audio file of a message that has yet to be transcribed."""

    path: str
    line: str  # the one in the mail's text that announces it, and that its transcript will follow
    attempts: int


class Mail(Origin, table=True):
    """Input that waits for a session."""

    __tablename__ = "mail"
    __table_args__ = (
        partial_index("mail_unread", "session_key", "id", where="read_at IS NULL"),
        partial_index("mail_unread_by_asker", "asker", "kind", where="read_at IS NULL"),
        partial_index("mail_notices_due", "notice_at", where="notice_at IS NOT NULL"),
        partial_index("mail_unread_by_message", "message_key", where="read_at IS NULL"),
        partial_index("mail_with_recordings", "owner", "id", where="recordings IS NOT NULL"),
    )

    id: int = serial()
    key: str = Field(unique=True)
    session_key: str
    kind: MailKind = Field(sa_type=String)
    text: str
    images: list[str] | None = Field(None, sa_type=JSON(none_as_null=True))
    task_id: str | None = None  # the task that it is for or, in a completion, the one that ended
    wakes: bool = True  # whether it is reason enough for a run
    held: bool = False  # until every task that is awaited with it has ended
    read_at: float | None = Field(None, index=True)
    notice_at: float | None = None  # when its sender is told that it waits
    notice: str | None = None  # the key of the post that has told them
    exposure: int = 0  # what reading it adds to the session's
    message_key: str | None = None  # the chat message whose words it holds, as its tree is named
    # For an edit: where those words start and end, counted from the end of `text`, and the number of files.
    layout: list[int] | None = Field(None, sa_type=JSON(none_as_null=True))
    recordings: list[Recording] | None = Field(None, sa_type=JSON(none_as_null=True))  # it waits for these


class Run(Origin, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        partial_index("runs_one_live_per_session", "session_key", where="ended_at IS NULL", unique=True),
        partial_index("runs_in_lanes", "lane", "state", "turn", where="ended_at IS NULL"),
        partial_index("runs_in_groups", "root_key", "lane", "turn", where="ended_at IS NULL"),
        partial_index("runs_by_asker_turn", "lane", "state", "asker_turn", "turn", where="ended_at IS NULL"),
        partial_index("runs_of_asker", "asker", "lane", "state", "turn", where="ended_at IS NULL"),
        partial_index("runs_last_of_asker", "asker", "lane", "asker_turn", where="ended_at IS NULL"),
        partial_index("runs_without_slots", "asker", where="slot_released_at IS NOT NULL"),
        Index("runs_by_tree", "tree_id"),
        partial_index("runs_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("runs_tombstoned", "id", where="state = 'tombstoned'"),
        partial_index("runs_ended", "ended_at", where="ended_at IS NOT NULL"),
        partial_index("runs_with_reservations", "id", where="reserved_usd > 0"),
    )

    id: str = Field(primary_key=True)
    session_key: str = Field(index=True)
    root_key: str
    task_id: str | None = None
    purpose: Purpose = Field("turn", sa_type=String)
    lane: Lane = Field(sa_type=String)
    turn: int  # its place in the lane's queue, where conversations take turns
    state: RunState = Field("queued", sa_type=String)
    attempt: int = 0  # the fence: only the holder of this number may write for the run
    order_id: int | None = Field(None, sa_type=BigInteger)  # if this attempt was handed to a worker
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

    started_at: float | None = None  # of its first attempt
    active_at: float
    ended_at: float | None = None

    reserved_usd: float | None = None  # the estimate for a model call that was admitted, until it is charged
    waiting_since: float | None = None  # for a model or for the budget, until a model has answered
    wait_reason: str | None = None
    # By gate, the times that providers have asked it to wait for.
    retry_after: dict[str, float] | None = Field(None, sa_type=JSON(none_as_null=True))
    stopped_by: str | None = None  # the name of a limit, or "declined": trying again would not help

    asker_turn: int = 0  # a place in the queue for any run of its asker, where people take turns
    slot_released_at: float | None = None  # it is running, but only waits for a tool
    time_left: float | None = None  # of its timeout, while it is queued again in the middle of its work
    history_changed: bool = False  # something has been erased since this attempt loaded its history


class Task(Origin, table=True):
    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_numbered", "requester_key", "sequence", unique=True),
        Index("tasks_by_number", "root_key", "number"),
        partial_index("tasks_by_old_number", "root_key", "old_number", where="old_number IS NOT NULL"),
        Index("tasks_by_requester", "requester_key", "ended_at"),
        Index("tasks_by_tree", "tree_id"),
        Index("tasks_by_age", "created_at", "sequence"),
        partial_index("tasks_on_cards", "card_id", where="card_id IS NOT NULL"),
        partial_index("tasks_being_read", "recipient_key", where="delivery = 'reading'"),
        partial_index("tasks_due", "due_at", where="due_at IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    sequence: int  # its place among its requester's tasks
    root_key: str  # the conversation that asked for it
    number: int  # of its sub-agent in that conversation, which follow-ups share
    old_number: int | None = None  # what its requester called it while each task had a number of its own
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


class Job(Table, table=True):
    """Work on a schedule. Age never removes one."""

    __tablename__ = "jobs"
    __table_args__ = (
        partial_index("jobs_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("jobs_at_work", "task_id", where="task_id IS NOT NULL"),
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
    pings: bool = False  # its creator, with each result
    created_at: float

    next_at: float | None = None  # by its schedule; null while it is paused
    due_at: float | None = None  # differs from that if somebody asked for a run, or one was put off
    paused: str = ""  # why
    task_id: str | None = None  # its latest firing, until that has ended and been counted
    fired_at: float | None = None
    last_status: str = ""
    failures: int = 0  # in a row
