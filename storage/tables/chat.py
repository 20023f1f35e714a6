"""What people see, and where they are heard."""

from typing import Any, Literal

from sqlalchemy import JSON, Index, String
from sqlmodel import Field

from storage.tables.base import Origin, Table, partial_index, serial

PostKind = Literal["message", "passing", "bound", "thread", "script", "question"]
ApprovalEnd = Literal[
    "allowed", "allowed_for_task", "allowed_site", "denied", "expired", "undeliverable", "skipped", "void"
]
GrantKind = Literal["site"]


class Post(Table, table=True):
    """The outbox: one message that is to be posted, or was."""

    __tablename__ = "outbox"
    __table_args__ = (
        partial_index("outbox_pending", "owner", "place", "id", where="settled_at IS NULL"),
        partial_index("outbox_refused", "place", where="error IS NOT NULL"),
        partial_index("outbox_sent", "place", "id", where="message_id IS NOT NULL"),
    )

    id: int = serial()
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
        partial_index("bindings_one_per_session", "session_key", where="ended_at IS NULL", unique=True),
        partial_index("bindings_one_per_place", "place", where="ended_at IS NULL", unique=True),
        Index("bindings_by_place", "place"),
        partial_index("bindings_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("bindings_ended", "ended_at", where="ended_at IS NOT NULL"),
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
        partial_index("approvals_open", "session_key", where="ended_at IS NULL"),
        partial_index("approvals_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("approvals_ended", "ended_at", where="ended_at IS NOT NULL"),
        partial_index("approvals_untold", "ended_at", where="ended_at IS NOT NULL AND NOT told"),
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
    is_confirmation: bool = False  # the call is within its asker's rights, so they can answer too
    site: str = ""  # the one that an answer can allow for good


class Grant(Table, table=True):
    """Something that a place has allowed until it is revoked. Age never removes one."""

    __tablename__ = "grants"

    place: str = Field(primary_key=True)
    kind: GrantKind = Field(primary_key=True, sa_type=String)
    subject: str = Field(primary_key=True)  # of a site, its host and any unusual port
    granted_by: str
    root_key: str  # the conversation in which it was granted
    created_at: float


class DirectChannel(Table, table=True):
    """Discord does not list a bot's DMs, so catching up needs a list of our own."""

    __tablename__ = "direct_channels"

    place: str = Field(primary_key=True)
    route: str


class Pairing(Table, table=True):
    """A stranger who asked to send DMs."""

    __tablename__ = "pairings"

    account: str = Field(primary_key=True)
    user_id: str = Field(primary_key=True)
    user_name: str
    code: str = Field(unique=True)
    created_at: float
    approved_at: float | None = None
