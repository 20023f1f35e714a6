"""Runs: queueing them, claiming them, and the fence that keeps a stale writer out."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack
from uuid import uuid4

from sqlalchemy import bindparam, func, select, text

from storage import approvals, events, lanes, outbox, spend
from storage.spend import Cost
from storage.tables import Lane, Origin, Purpose, Run, RunEnd, Session, Task
from storage.topics import Topic
from storage.transaction import Transaction, origin_columns, rows_of, table_of

MOST_RESUMES = 3

_MIN_TIME_LEFT = 0.001
# What lasts only as long as an attempt.
_UNCLAIMED = {"reserved_usd": None, "slot_released_at": None, "history_changed": False}


class Fenced(Exception):
    """The run was stopped, or given to another attempt, so this one may write no more."""


class Progress(TypedDict, total=False):
    steps: int
    begun_calls: list[str] | None
    yielded: bool
    interrupted: bool
    resumes: int
    asked: bool
    hands_over: bool
    shown: bool
    model_calls: int
    used_tools: bool
    draft: str
    reserved_usd: float | None
    stopped_by: str


_runs, _sessions = table_of(Run), table_of(Session)
_LIVE = _runs.c.ended_at.is_(None)
_RUNNING = _runs.c.state == "running"
_OWN = _runs.c.owner == bindparam("process")

_OF_SESSION = rows_of(Run).where(_LIVE, _runs.c.session_key == bindparam("session"))
_OF_TREE = rows_of(Run).where(_runs.c.tree_id == bindparam("tree")).order_by(_runs.c.active_at)
_ALL_LIVE = rows_of(Run).where(_LIVE)
_TOMBSTONED = rows_of(Run).where(text("state = 'tombstoned'"))
_LOAD = select(_runs.c.lane, _runs.c.state, func.count()).where(_LIVE).group_by(_runs.c.lane, _runs.c.state)
_ATTEMPTS = select(_runs.c.id, _runs.c.attempt).where(_LIVE, _RUNNING, _OWN)
_HEARTBEAT = _runs.update().where(_LIVE, _OWN)
_DUE = rows_of(Run).where(_runs.c.due_at <= bindparam("now"))
_LIMITED = (
    rows_of(Run)
    .where(_runs.c.tree_id == bindparam("tree"), _runs.c.state == "limited")
    .order_by(_runs.c.ended_at)
)
_TASK_COST = select(*(func.coalesce(func.sum(_runs.c[name]), 0) for name in Cost._fields)).where(
    _runs.c.session_key == bindparam("session"), _runs.c.task_id == bindparam("task")
)
_LAST_OF_TASK = (
    rows_of(Run)
    .where(_runs.c.session_key == bindparam("session"), _runs.c.task_id == bindparam("task"))
    .order_by(_runs.c.active_at.desc())
    .limit(1)
)
_SESSION_COST = select(*(_sessions.c[name] for name in Cost._fields)).where(
    _sessions.c.key == bindparam("session")
)
_CHARGE_SESSION = (
    _sessions.update()
    .where(_sessions.c.key == bindparam("session"))
    .values({name: _sessions.c[name] + bindparam(f"more_{name}") for name in Cost._fields})
)


def enqueue(
    tx: Transaction, session: Session, origin: Origin, task_id: str | None = None, purpose: Purpose = "turn"
) -> None:
    lane: Lane = "subagent" if session.depth else "chat"
    row = {"session_key": session.key, "root_key": session.root_key, "task_id": task_id, "purpose": purpose}
    tx.insert(
        Run,
        {
            "id": (run_id := str(uuid4())),
            "lane": lane,
            "active_at": tx.now,
            **lanes.next_turns(tx, lane, session.root_key, origin.asker),
            **origin_columns(origin),
            **row,
        },
    )
    events.record(tx, "run.queued", tx.get(Run, run_id), lane=lane, purpose=purpose)
    tx.wake(Topic.QUEUE)


def claim(tx: Transaction, owner: str, lane: Lane, slots: int, timeout_seconds: float = 0) -> list[Run]:
    """Starts as many queued runs as the lane has room for."""
    claimed = []
    for run in lanes.next_up(tx, owner, lane, slots):
        due_at = tx.now + (run.time_left or timeout_seconds) if timeout_seconds else None
        started = {"state": "running", "attempt": run.attempt + 1, "time_left": None}
        tx.update(
            Run, run.id, due_at=due_at, started_at=run.started_at or tx.now, active_at=tx.now, **started
        )
        events.record(tx, "run.started", run, attempt=run.attempt + 1)
        if due_at:
            tx.wake(Topic.DEADLINES)
        claimed.append(tx.get(Run, run.id))
    return claimed


def release_slot(tx: Transaction, claimed: Run) -> None:
    """Lets another run have its slot while it waits for a tool."""
    if (run := find(tx, claimed.id)) and run.attempt == claimed.attempt:
        tx.update(Run, run.id, slot_released_at=tx.now)
        tx.wake(Topic.QUEUE)


def regain_slot(tx: Transaction, claimed: Run, slots: int) -> bool:
    """Takes a slot again, if one is free and no queued run is ahead."""
    run = current(tx, claimed)
    if is_free := lanes.has_spare_slot(tx, run.owner, run.lane, slots):
        tx.update(Run, run.id, slot_released_at=None)
        tx.wake(Topic.QUEUE)  # its asker may have been at their limit
    return is_free


def requeue(tx: Transaction, claimed: Run) -> None:
    """Ends the attempt, and queues the run like a new one. It keeps what is left of its timeout."""
    run = current(tx, claimed)
    time_left = max(run.due_at - tx.now, _MIN_TIME_LEFT) if run.due_at else None
    turns = lanes.next_turns(tx, run.lane, run.root_key, run.asker)
    _requeue(tx, run, due_at=None, time_left=time_left, **turns)


def find(tx: Transaction, run_id: str) -> Run | None:
    return tx.find(Run, run_id)


def current(tx: Transaction, claimed: Run) -> Run:
    """The run as it is now. Every write for a run begins here."""
    run = tx.find(Run, claimed.id)
    if not run or run.attempt != claimed.attempt:
        raise Fenced
    return run


def note_history_changed(tx: Transaction, run: Run) -> None:
    tx.update(Run, run.id, history_changed=True)


def note(tx: Transaction, run: Run, **progress: Unpack[Progress]) -> None:
    tx.update(Run, run.id, active_at=tx.now, **progress)


def add_cost(tx: Transaction, run: Run, model: str, cost: Cost) -> None:
    totals = {name: getattr(run, name) + more for name, more in cost._asdict().items()}
    tx.update(Run, run.id, model=model, **totals)
    amounts = {f"more_{name}": more for name, more in cost._asdict().items()}
    tx.run(_CHARGE_SESSION, session=run.session_key, last_model=model, **amounts)


def end(tx: Transaction, run: Run, state: RunEnd) -> None:
    """For a run that has stopped working by itself. `stop` is for one that may not have."""
    tx.update(Run, run.id, state=state, attempt=run.attempt + 1, due_at=None, ended_at=tx.now, **_UNCLAIMED)
    events.record(tx, "run.ended", run, state, tx.now - run.started_at if run.started_at else None)
    outbox.withdraw(tx, run.draft)
    for approval in approvals.open_in(tx, run.session_key):
        approvals.end(tx, approval, "void")
    tx.wake(Topic.TURNS, Topic.QUEUE, Topic.ENDS)


def stop(tx: Transaction, run: Run, state: RunEnd) -> None:
    _forfeit_reservation(tx, run)
    end(tx, run, state)
    tx.wake(Topic.FENCES)


def retry_later(tx: Transaction, run: Run, seconds: float) -> None:
    _requeue(tx, run, retries=run.retries + 1, due_at=tx.now + seconds)
    outbox.withdraw(tx, run.draft)
    tx.wake(Topic.DEADLINES)


def park(tx: Transaction, run: Run, until: float | None) -> None:
    """Gives up the run's slot while it waits for a person. That is neither a retry nor a resume."""
    _requeue(tx, run, due_at=until)
    tx.wake(Topic.DEADLINES)


def wait(
    tx: Transaction, run: Run, until: float, since: float, reason: str, retry_after: Mapping[str, float]
) -> None:
    """Gives up the run's slot until a model, or room under a spending limit, may be there."""
    waiting = {"waiting_since": since, "wait_reason": reason, "retry_after": dict(retry_after) or None}
    _requeue(tx, run, due_at=until, **waiting)
    tx.wake(Topic.DEADLINES, Topic.CARDS)


def end_wait(tx: Transaction, run: Run) -> None:
    if run.waiting_since is not None:
        tx.update(Run, run.id, waiting_since=None, wait_reason=None, retry_after=None)
        tx.wake(Topic.CARDS)


def _forfeit_reservation(tx: Transaction, run: Run) -> None:
    """Counts a call that is broken off at its estimate: it is billed, and we never learn how much."""
    if usd := tx.get(Run, run.id).reserved_usd:
        spend.count_toward_limits(tx, run, tx.get(Session, run.session_key).agent_id, usd)


def resume_later(tx: Transaction, run: Run, *, crashed: bool) -> None:
    _forfeit_reservation(tx, run)
    _requeue(tx, run, interrupted=run.steps > 0, resumes=run.resumes + crashed, due_at=None)
    tx.wake(Topic.FENCES)


def _requeue(tx: Transaction, run: Run, **changes: object) -> None:
    unclaimed = {"state": "queued", "attempt": run.attempt + 1, "order_id": None, **_UNCLAIMED}
    tx.update(Run, run.id, active_at=tx.now, **unclaimed, **changes)
    events.record(tx, "run.queued", run, lane=run.lane, purpose=run.purpose)
    tx.wake(Topic.QUEUE)


def release(tx: Transaction, run: Run) -> None:
    """Ends the pause before a retry, or the wait of a parked run."""
    tx.update(Run, run.id, due_at=None)
    tx.wake(Topic.QUEUE)


def relabel(tx: Transaction, ended: Run, state: RunEnd) -> None:
    tx.update(Run, ended.id, state=state)


def live(tx: Transaction, session_key: str) -> Run | None:
    return tx.first(_OF_SESSION, session=session_key)


def of_tree(tx: Transaction, tree_id: str) -> Sequence[Run]:
    return tx.all(_OF_TREE, tree=tree_id)


def last_of_task(tx: Transaction, task: Task) -> Run | None:
    return tx.first(_LAST_OF_TASK, session=task.child_key, task=task.id)


def wait_reason(tx: Transaction, session_key: str, task_id: str | None = None) -> str:
    """Returns why the session's run, or this task's, is parked without a person to wait for, if it is."""
    run = live(tx, session_key)
    is_parked = run and run.state == "queued" and task_id in (None, run.task_id)
    return (run.wait_reason or "") if run and is_parked else ""


def all_live(tx: Transaction) -> Sequence[Run]:
    return tx.all(_ALL_LIVE)


def tombstoned(tx: Transaction) -> Sequence[Run]:
    return tx.all(_TOMBSTONED)


def load(tx: Transaction) -> dict[tuple[str, str], int]:
    """The number of live runs by lane and state."""
    return {(lane, state): number for lane, state, number in tx.tuples(_LOAD)}


def running_attempts(tx: Transaction, owner: str) -> set[tuple[str, int]]:
    return {(run_id, attempt) for run_id, attempt in tx.tuples(_ATTEMPTS, process=owner)}


def heartbeat(tx: Transaction, owner: str) -> None:
    tx.run(_HEARTBEAT, process=owner, active_at=tx.now)


def due(tx: Transaction) -> Sequence[Run]:
    return tx.all(_DUE, now=tx.now)


def limited(tx: Transaction, tree_id: str) -> Sequence[Run]:
    return tx.all(_LIMITED, tree=tree_id)


def cost_of_session(tx: Transaction, session_key: str) -> Cost:
    return Cost(*tx.tuples(_SESSION_COST, session=session_key)[0])


def cost_of_task(tx: Transaction, task: Task) -> Cost:
    return Cost(*tx.tuples(_TASK_COST, session=task.child_key, task=task.id)[0])
