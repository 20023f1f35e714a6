"""Sessions: opening them, finding them, and putting them away."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

from sqlalchemy import bindparam, exists, func, select

from storage import transcripts
from storage.tables import Session, Task
from storage.topics import Topic
from storage.transaction import MOST, Transaction, equal_if_given, rows_of, table_of


class Traits(TypedDict, total=False):
    can_spawn: bool
    label: str
    model: str | None
    thinking: str | None
    tool_rules: list[Any]
    cleanup: Literal["keep", "delete"]
    harness: str
    harness_session: str
    relays_progress: bool
    verbose: bool
    last_route: str


_sessions, _tasks = table_of(Session), table_of(Task)
_BY_ID = rows_of(Session).where(_sessions.c.id == bindparam("id"))
_UNDER_ROOT = rows_of(Session).where(
    _sessions.c.root_key == bindparam("root"), _sessions.c.archived_at.is_(None)
)
_LABELLED = rows_of(Session).where(
    _sessions.c.root_key == bindparam("root"), func.lower(_sessions.c.label) == func.lower(bindparam("label"))
)
_KNOWN_TO_HARNESS = rows_of(Session).where(
    _sessions.c.root_key == bindparam("root"), _sessions.c.harness_session == bindparam("known_as")
)
_RECENT = (
    rows_of(Session)
    .where(_sessions.c.archived_at.is_(None))
    .where(equal_if_given(_sessions.c.agent_id))
    .order_by(_sessions.c.active_at.desc())
    .limit(MOST)
)
_ACTIVE = (
    _sessions.c.active_at >= bindparam("since"),
    equal_if_given(_sessions.c.agent_id),
)
_LISTED = rows_of(Session).where(*_ACTIVE).order_by(_sessions.c.active_at.desc()).limit(MOST)
_COUNT = select(func.count()).where(*_ACTIVE)
_ARCHIVABLE = (
    _sessions.c.archive_after <= bindparam("until"),
    ~exists().where(
        _tasks.c.child_key == _sessions.c.key,
        _tasks.c.delivery.in_(("pending", "reading")),
    ),
    ~exists().where(_tasks.c.requester_key == _sessions.c.key, _tasks.c.ended_at.is_(None)),
)
_TO_ARCHIVE = rows_of(Session).where(*_ARCHIVABLE).limit(100)
_NEXT_ARCHIVE = select(func.min(_sessions.c.archive_after)).where(*_ARCHIVABLE)


def find(tx: Transaction, key: str) -> Session | None:
    return tx.find(Session, key)


def find_by_id(tx: Transaction, session_id: str) -> Session | None:
    return tx.first(_BY_ID, id=session_id)


def get(tx: Transaction, key: str) -> Session:
    return tx.get(Session, key)


def create(
    tx: Transaction, key: str, agent_id: str, requester: Session | None = None, **traits: Unpack[Traits]
) -> Session:
    row = {
        "key": key,
        "id": transcripts.create(tx, key, agent_id),
        "agent_id": agent_id,
        "root_key": requester.root_key if requester else key,
        "requester_key": requester.key if requester else None,
        "depth": requester.depth + 1 if requester else 0,
        "active_at": tx.now,
    }
    tx.insert(Session, {**row, **traits})
    return get(tx, key)


def change(tx: Transaction, session: Session, **traits: Unpack[Traits]) -> None:
    tx.update(Session, session.key, active_at=tx.now, **traits)


def move(tx: Transaction, session: Session, folder: str, worktree_of: str) -> Session:
    tx.update(Session, session.key, folder=folder, worktree_of=worktree_of)
    return get(tx, session.key)


def as_if(session: Session, model: str | None, thinking: str | None) -> Session:
    """The session with other choices for one run. Nothing is stored."""
    choices = {"model": model or session.model, "thinking": thinking or session.thinking}
    return session.model_copy(update=choices)


def start_afresh(tx: Transaction, session: Session) -> None:
    transcripts.close(tx, session.id)
    fresh = transcripts.create(tx, session.key, session.agent_id)
    tx.update(Session, session.key, id=fresh, harness_session="", exposure=0, speaker="")


def expose(tx: Transaction, session: Session, exposure: int, speaker: str) -> None:
    tx.update(Session, session.key, exposure=int(exposure), speaker=speaker)


def under_root(tx: Transaction, root_key: str) -> Sequence[Session]:
    return tx.all(_UNDER_ROOT, root=root_key)


def labelled(tx: Transaction, root_key: str, label: str) -> Sequence[Session]:
    return tx.all(_LABELLED, root=root_key, label=label) if label else ()


def known_to_harness(tx: Transaction, root_key: str, known_as: str) -> Sequence[Session]:
    return tx.all(_KNOWN_TO_HARNESS, root=root_key, known_as=known_as)


def most_recent(tx: Transaction, agent_id: str | None, most: int) -> Sequence[Session]:
    return tx.all(_RECENT, agent_id=agent_id, most=most)


def active_since(tx: Transaction, since: float, agent_id: str | None, most: int) -> Sequence[Session]:
    """The latest first, archived ones included."""
    return tx.all(_LISTED, since=since, agent_id=agent_id, most=most)


def count_active_since(tx: Transaction, since: float, agent_id: str | None) -> int:
    return int(tx.scalar(_COUNT, since=since, agent_id=agent_id))


def rest(tx: Transaction, session: Session, archive_after: float | None) -> None:
    tx.update(Session, session.key, active_at=tx.now, archive_after=archive_after)
    tx.wake(Topic.DEADLINES)


def rouse(tx: Transaction, session: Session) -> None:
    """Keeps the session from being archived, or brings it back."""
    tx.update(Session, session.key, active_at=tx.now, archive_after=None, archived_at=None)
    if session.archived_at:
        transcripts.restore(tx, session.id)


def archive_due(tx: Transaction) -> None:
    for session in tx.all(_TO_ARCHIVE, until=tx.now):
        tx.update(Session, session.key, archive_after=None, archived_at=tx.now)
        transcripts.archive(tx, session.id)


def next_due(tx: Transaction, until: float) -> float | None:
    due: float | None = tx.scalar(_NEXT_ARCHIVE, until=until)
    return due
