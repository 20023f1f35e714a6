"""The read model of tasks: what chat, cards, the command line and the tools say about one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from bot.core.amounts import duration, milliseconds
from bot.core.markdown import shorten
from bot.sessions.views import Activity
from bot.subagents import targets
from storage import outbox, runs, sessions, transcripts
from storage.spend import Cost
from storage.tables import Task
from storage.transaction import Transaction

MAX_LISTED = 20  # as many as can be unfinished
MAX_NESTED = 5
TASK_IN_LIST = 120  # characters

_IDLE = Activity()


class DeliveryView(NamedTuple):
    """How far a task's result has come."""

    status: Literal["pending", "delivered", "failed", "not_applicable"]
    error: str = ""  # the channel's reason, if it refused the result


def delivery_of(tx: Transaction, task: Task) -> DeliveryView:
    """Return how far the result has really come, by the posts that carry it."""
    if task.delivery != "delivered" or not task.told_by:
        return _stored_delivery(task)
    sent = outbox.of_source(tx, task.told_by)
    if error := next((post.error for post in sent if post.error), ""):
        return DeliveryView("failed", error)
    return DeliveryView("delivered" if all(post.settled_at for post in sent) else "pending")


def _stored_delivery(task: Task) -> DeliveryView:
    return DeliveryView("pending" if task.delivery == "reading" else task.delivery)


def runtime(task: Task, now: float) -> float:
    """Return the seconds from a task's start to its end, or to now."""
    return (task.ended_at or now) - task.started_at if task.started_at is not None else 0


@dataclass(frozen=True, slots=True)
class TaskView:
    """A task, with what it waits for and how far its result has come."""

    task: Task
    activity: Activity
    delivery: DeliveryView
    runtime: float

    @classmethod
    def load(cls, tx: Transaction, task: Task, delivery: DeliveryView | None = None) -> Self:
        activity = Activity.load(tx, task.child_key, task.id) if task.ended_at is None else _IDLE
        return cls(task, activity, delivery or delivery_of(tx, task), runtime(task, tx.now))

    @classmethod
    def load_all(cls, tx: Transaction, listed: Iterable[Task]) -> list[Self]:
        """Load a long list. Most results got through long ago, and their posts need no look."""
        held_up = outbox.sources_held_up(tx)
        return [cls.load(tx, it, None if it.told_by in held_up else _stored_delivery(it)) for it in listed]

    @property
    def result(self) -> str | None:
        return self.task.result if self.task.status == "succeeded" else None

    @property
    def error(self) -> str | None:
        """Why it ended without success, if it did."""
        task = self.task
        return task.result if task.ended_at is not None and task.status != "succeeded" else None

    def to_json(self) -> dict[str, object]:
        task = self.task
        return {
            "taskId": task.id,
            "runId": task.id,
            "number": task.number,
            "status": task.status,
            "awaitsApproval": self.activity.awaits_approval,
            "waitReason": self.activity.wait_reason or None,
            "deliveryStatus": self.delivery.status,
            "deliveryError": self.delivery.error or None,
            "label": task.label,
            "taskName": task.name or None,
            "task": task.text,
            "runtime": task.source,
            "model": task.model,
            "agentId": task.child_key.split(":")[1],
            "childSessionKey": task.child_key,
            "requesterSessionKey": task.requester_key,
            "createdAt": milliseconds(task.created_at),
            "startedAt": milliseconds(task.started_at),
            "endedAt": milliseconds(task.ended_at),
            "error": self.error,
        }

    def to_tool_json(self) -> dict[str, object]:
        """Render the few fields that are worth a model's tokens."""
        task = self.task
        return {
            "index": task.number,
            "runId": task.id,
            "sessionKey": task.child_key,
            **({"taskName": task.name} if task.name else {}),
            "label": task.label,
            "task": shorten(task.text, TASK_IN_LIST),
            "status": task.status,
            "runtime": duration(self.runtime),
            "model": task.model,
        }


@dataclass(frozen=True, slots=True)
class TaskDetails:
    """A task with its cost, and where its transcript is."""

    view: TaskView
    cost: Cost
    transcript_file: str  # below the state folder
    is_archived: bool

    @classmethod
    def load(cls, tx: Transaction, task: Task) -> Self:
        child = sessions.get(tx, task.child_key)
        file = transcripts.get(tx, child.id).file
        return cls(TaskView.load(tx, task), runs.cost_of_task(tx, task), file, child.archived_at is not None)

    def to_json(self) -> dict[str, object]:
        return self.view.to_json() | {
            "inputTokens": self.cost.input_tokens,
            "outputTokens": self.cost.output_tokens,
            "costUsd": self.cost.known_usd,
            "diff": self.view.task.diff or None,
            "result": self.view.result,
        }


@dataclass(frozen=True, slots=True)
class SubagentView:
    """A sub-agent in a list. Its figures cover all of its tasks that are listed."""

    current: TaskView  # the task that it works on, else the one that ended last
    task_count: int
    queued_follow_ups: int
    runtime: float
    cost: Cost
    children: "SubagentList"

    @classmethod
    def load(cls, tx: Transaction, current: Task, *others: Task) -> Self:
        listed = (current, *others)
        return cls(
            current=TaskView.load(tx, current),
            task_count=len(listed),
            queued_follow_ups=sum(it.ended_at is None for it in others),
            runtime=sum(runtime(it, tx.now) for it in listed),
            cost=Cost.total(runs.cost_of_task(tx, it) for it in listed),
            children=SubagentList.load(tx, current.child_key, MAX_NESTED),
        )


@dataclass(frozen=True, slots=True)
class SubagentList:
    """A requester's unfinished and recent sub-agents."""

    shown: list[SubagentView]
    omitted: int

    @classmethod
    def load(cls, tx: Transaction, requester_key: str, limit: int = MAX_LISTED) -> Self:
        listed = targets.listed_by_child(tx, requester_key)
        return cls([SubagentView.load(tx, *own) for own in listed[:limit]], len(listed[limit:]))
