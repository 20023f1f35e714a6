"""Approvals: questions that wait for a person, and how each one ended."""

from collections.abc import Sequence
from hashlib import sha256

from sqlalchemy import bindparam, select, text

from storage import work
from storage.tables import Approval, ApprovalEnd, Run
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of

_approvals = table_of(Approval)
_IS_OPEN = _approvals.c.ended_at.is_(None)
_OPEN_IN_SESSION = rows_of(Approval).where(_IS_OPEN, _approvals.c.session_key == bindparam("session"))
_OPEN = rows_of(Approval).where(_approvals.c.due_at.is_not(None))
_DUE = rows_of(Approval).where(_approvals.c.due_at <= bindparam("now"))
_GRANT = (
    select(_approvals.c.id)
    .where(
        _approvals.c.work_id == bindparam("work"),
        _approvals.c.asker == bindparam("person"),
        _approvals.c.action == bindparam("wanted"),
        _approvals.c.outcome == "allowed_for_task",
    )
    .limit(1)
)
_UNTOLD = rows_of(Approval).where(text("ended_at IS NOT NULL AND NOT told"))


def id_of(run: Run, call_id: str) -> str:
    """Providers use a call's id again in later steps."""
    return sha256(f"{run.id}:{run.steps}:{call_id}".encode()).hexdigest()[:32]


def create(tx: Transaction, run: Run, call_id: str, seconds: float, **question: str | bool) -> Approval:
    row = {"id": id_of(run, call_id), "run_id": run.id, "session_key": run.session_key}
    tx.insert(
        Approval,
        {**row, "work_id": work.id_of(run), "due_at": tx.now + seconds, **origin_columns(run), **question},
    )
    tx.wake(Topic.QUESTIONS, Topic.DEADLINES, Topic.CARDS)
    return tx.get(Approval, row["id"])


def find(tx: Transaction, approval_id: str) -> Approval | None:
    return tx.find(Approval, approval_id)


def end(tx: Transaction, approval: Approval, outcome: ApprovalEnd, by: str = "") -> None:
    tx.update(Approval, approval.id, outcome=outcome, decided_by=by, due_at=None, ended_at=tx.now)
    tx.wake(Topic.APPROVALS, Topic.HARNESSES, Topic.CARDS)


def open_in(tx: Transaction, session_key: str) -> Sequence[Approval]:
    """They are all its live run's, since a run's end voids those that are left."""
    return tx.all(_OPEN_IN_SESSION, session=session_key)


def all_open(tx: Transaction) -> Sequence[Approval]:
    return tx.all(_OPEN)


def is_granted(tx: Transaction, run: Run, action: str) -> bool:
    return bool(tx.scalar(_GRANT, work=work.id_of(run), person=run.asker, wanted=action))


def due(tx: Transaction) -> Sequence[Approval]:
    return tx.all(_DUE, now=tx.now)


def take_untold(tx: Transaction) -> Sequence[Approval]:
    """Those that have ended, and whose messages do not say so yet."""
    for approval in (untold := tx.all(_UNTOLD)):
        tx.update(Approval, approval.id, told=True)
    return untold
