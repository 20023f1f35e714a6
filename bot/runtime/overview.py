"""All unfinished work, in every conversation, for owners to see and to stop."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.errors import UserError
from bot.core.markdown import in_quotes
from bot.core.routes import decode_route, user_id_of
from bot.sessions import posts
from bot.sessions.views import Activity
from bot.subagents import stopping
from bot.turns import course
from storage import mail, runs, sessions, tasks, turns
from storage.tables import Origin, Run, Task
from storage.transaction import Transaction

ID_LENGTH = 8

_MIN_ID_LENGTH = 4
_STOPPED = "An owner stopped it."


@dataclass(frozen=True, slots=True)
class WorkView:
    """A conversation's run, or an unfinished task."""

    origin: Run | Task
    kind: str  # "chat", or the task's source
    label: str
    state: str
    session_key: str
    waiting: int = 0  # unread messages in its session

    @classmethod
    def of_run(cls, tx: Transaction, run: Run) -> Self:
        state = _state(Activity.load(tx, run.session_key))
        waiting = sum(item.kind in mail.MESSAGE_KINDS for item in mail.unread(tx, run.session_key))
        return cls(run, "chat", "", state, run.session_key, waiting)

    @classmethod
    def of_task(cls, tx: Transaction, task: Task) -> Self:
        activity = Activity.load(tx, task.child_key, task.id)
        state = task.status if activity.is_idle else _state(activity)
        return cls(task, task.source, task.label, state, task.child_key)

    @property
    def id(self) -> str:
        return self.origin.id

    def to_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "kind": self.kind,
            "label": self.label,
            "state": self.state,
            "asker": self.origin.asker,
            "sessionKey": self.session_key,
            "waitingMessages": self.waiting,
        }


def all_work(tx: Transaction) -> list[WorkView]:
    """Return the conversations' runs, and then the tasks."""
    replies = [WorkView.of_run(tx, run) for run in runs.all_live(tx) if not run.task_id]
    return replies + [WorkView.of_task(tx, task) for task in tasks.all_unfinished(tx)]


class StopReport(NamedTuple):
    """What `stop` ended."""

    what: str  # such as "1 reply, 2 tasks"; empty if nothing was running
    what_here: str  # the part of it that had been asked for in the caller's place

    @property
    def summary(self) -> str:
        return f"Stopped {self.what}." if self.what else "Nothing was running."


def stop(tx: Transaction, config: Config, target: str, *, from_place: str = "") -> StopReport:
    """Stop `all`, a person's work, or the run or task with this id, and tell each place but the caller's."""
    work, target = all_work(tx), target.strip().lower()
    messages = [it for key in {it.session_key for it in work} for it in mail.unread(tx, key)]
    person = target.removeprefix("user:").strip("<@!>")
    if target == "all":
        _halt(tx, config, work, lambda _: True)
    elif any(user_id_of(it.asker) == person for it in (*messages, *(it.origin for it in work))):
        _halt(tx, config, work, lambda it: user_id_of(it.asker) == person)
    elif (meant := _find(work, target)).kind == "chat":
        _halt(tx, config, [meant], lambda it: it.tree_id == meant.origin.tree_id)
    else:
        stopping.cancel(tx, config, tasks.get(tx, meant.id), _STOPPED)
    left = {it.id for it in all_work(tx)}
    ended = [it for it in work if it.id not in left]
    dropped = [it for it in messages if it.kind in mail.MESSAGE_KINDS and not mail.is_unread(tx, it)]
    origins = {decode_route(it.route): it for it in (*dropped, *(it.origin for it in ended))}
    for route, origin in origins.items():
        if not route.is_local and route.place != from_place:
            posts.post(tx, config, origin, "-# An owner stopped work here.", kind="passing")
    stopped = [("reply" if it.kind == "chat" else "task", it.origin.route) for it in ended]
    stopped += [("waiting message", it.route) for it in dropped]
    here = [noun for noun, route in stopped if decode_route(route).place == from_place]
    return StopReport(_tally([noun for noun, _ in stopped]), _tally(here))


def _tally(nouns: list[str]) -> str:
    return ", ".join(counted(number, noun) for noun, number in Counter(nouns).items())


def _find(work: list[WorkView], target: str) -> WorkView:
    found = [it for it in work if len(target) >= _MIN_ID_LENGTH and it.id.startswith(target)]
    if len(found) != 1:
        problem = "is the start of several ids" if found else "has no unfinished work"
        raise UserError(f"{in_quotes(target, 80)} {problem}. Give an id from the list, a user id, or all.")
    return found[0]


def _halt(tx: Transaction, config: Config, work: list[WorkView], is_meant: Callable[[Origin], bool]) -> None:
    for turn in filter(is_meant, turns.all_open(tx)):
        course.abort(tx, config, turn.id, _STOPPED)
    at_work = [sessions.get(tx, key) for key in {it.session_key for it in work}]
    roots = [sessions.get(tx, key) for key in {session.root_key for session in at_work}]
    children = sorted((it for it in at_work if it.depth), key=lambda it: it.depth)
    # The roots come last again, since stopping a child can wake them.
    for session in (*roots, *children, *roots):
        stopping.halt(tx, config, session, is_meant, _STOPPED)


def _state(activity: Activity) -> str:
    return activity.waiting or ("waiting for a tool" if activity.awaits_tool else activity.state)
