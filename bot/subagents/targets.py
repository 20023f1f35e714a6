"""Finding the task that somebody means. Where it could be either of two, it is never guessed."""

import re
from collections.abc import Callable, Iterator, Sequence

from bot.core.errors import UserError
from bot.core.markdown import in_quotes, shorten
from storage import bindings, sessions, tasks
from storage.tables import Session, Task
from storage.transaction import Transaction

RECENT_SECONDS = 30 * 60
LONGEST_LABEL = 60
ALL = ("all", "*")
NONE_HERE = "No sub-agent is running here, and none ended in the last 30 minutes."
STATES = {
    "queued": "queued",
    "running": "running",
    "waiting": "waiting",
    "succeeded": "done",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "stopped",
    "lost": "lost in a restart",
}

_TASK_NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")
_NUMBER = re.compile(r"#?([0-9]{1,9})\.?")


class NoSuchTask(UserError):
    """Nothing fits, as opposed to several things."""


def check_task_name(name: str) -> str:
    if not _TASK_NAME.fullmatch(name) or name in ("last", "all"):
        raise ValueError("must match [a-z][a-z0-9_-]{0,63}, and not be last or all")
    return name


def listed(tx: Transaction, requester_key: str) -> list[Task]:
    """The unfinished tasks, then the recent ones that are not archived."""
    ended = tasks.children_ended_since(tx, requester_key, tx.now - RECENT_SECONDS)
    recent = [task for task in ended if sessions.get(tx, task.child_key).archived_at is None]
    return tasks.unfinished_children(tx, requester_key) + recent[::-1]


def listed_by_child(tx: Transaction, requester_key: str) -> list[list[Task]]:
    """Return each listed sub-agent's tasks, led by the one that stands for it."""
    found = listed(tx, requester_key)
    leading = {task.child_key: task for task in one_per_child(found)}
    grouped = {task.child_key: [leading[task.child_key]] for task in found}
    for task in found:
        if task is not leading[task.child_key]:
            grouped[task.child_key].append(task)
    return list(grouped.values())


def with_threads(tx: Transaction, requester_key: str) -> list[Task]:
    """One task for each child that is listed, or that is bound however long ago its task ended."""
    children = [session.key for session in sessions.under_root(tx, requester_key) if session.depth]
    bound = [task for key in children if bindings.of_session(tx, key) for task in tasks.of_child(tx, key)]
    return one_per_child([*listed(tx, requester_key), *bound])


def is_below(tx: Transaction, key: str | None, ancestor: Session) -> bool:
    """Whether the session is `ancestor` itself, or descends from it."""
    while key and key != ancestor.key:
        key = session.requester_key if (session := sessions.find(tx, key)) else None
    return bool(key)


def resolve(tx: Transaction, requester: Session, target: str) -> Task:
    target = target.strip().strip("`")  # a phone copies an id with its backticks
    if task := _exactly(tx, requester, target):
        return task
    candidates = one_per_child(listed(tx, requester.key))
    if not candidates and (number := _NUMBER.fullmatch(target)):
        raise NoSuchTask(f"No sub-agent here has the number {number[1]}.")
    if not candidates:
        raise NoSuchTask(f"{NONE_HERE} For an older one, use its number.")
    if target.lower() == "last":
        return max(candidates, key=lambda task: task.sequence)
    if target.lower() in ALL:
        raise UserError(f"Only kill takes all. Use {_choices(candidates)}.")
    for fits in _readings(shorten(target, 200).casefold()):
        if len(found := list(filter(fits, candidates))) == 1:
            return found[0]
        if found:
            raise UserError(f"{in_quotes(target)} could be {_choices(found)}. Use its number.")
    raise NoSuchTask(f"No sub-agent here is called {in_quotes(target)}. Use {_choices(candidates)}.")


def look_up(tx: Transaction, written: str) -> Task | None:
    """Find any task by its id, or by its session's key, which means the current task, else the latest."""
    return (
        tasks.find(tx, written)
        or tasks.in_hand(tx, written)
        or next(reversed(tasks.of_child(tx, written)), None)
    )


def _exactly(tx: Transaction, requester: Session, target: str) -> Task | None:
    found: Sequence[Task]
    if number := _NUMBER.fullmatch(target):
        found = tasks.numbered(tx, requester, int(number[1]))
    elif task := tasks.find(tx, target):
        found = [task]
    else:
        found = tasks.of_child(tx, child.key if (child := sessions.find_by_id(tx, target)) else target)
    return min(
        (it for it in found if is_below(tx, it.requester_key, requester)), key=_precedence, default=None
    )


def one_per_child(candidates: Sequence[Task]) -> list[Task]:
    """Returns the task that stands for each sub-agent: the one in hand, else the one that ended last."""
    chosen: dict[str, Task] = {}
    for task in sorted(candidates, key=_precedence):
        chosen.setdefault(task.child_key, task)
    return list(chosen.values())


def _precedence(task: Task) -> tuple[float, ...]:
    if task.ended_at is None:
        return 0, task.started_at is None, task.created_at, task.sequence
    return 1, -task.ended_at, task.started_at is None, -task.sequence


def _readings(target: str) -> Iterator[Callable[[Task], bool]]:
    yield lambda task: bool(target) and task.name == target
    yield lambda task: task.label.casefold() == shorten(target, LONGEST_LABEL)
    # A mistyped list number must not land on a task whose id or label happens to start with it.
    if target and not (_NUMBER.fullmatch(target) and len(target) < 6):
        yield lambda task: any(
            name.casefold().startswith(target) for name in (task.name, task.label, task.id)
        )


def _choices(candidates: Sequence[Task]) -> str:
    return " or ".join(
        f"#{task.number} {in_quotes(task.label)} ({STATES[task.status]})" for task in candidates[:10]
    )
