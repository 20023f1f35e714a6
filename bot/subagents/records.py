"""Tasks as scripts read them."""

from collections.abc import Iterable
from typing import Any

from storage import approvals, outbox, runs, tasks
from storage.tables import Delivery, Task
from storage.transaction import Transaction


def delivery_of(tx: Transaction, task: Task) -> tuple[Delivery, str]:
    """How far the result has really come, and the channel's reason if it was refused."""
    if task.delivery != "delivered" or not task.told_by:
        return _as_noted(task)
    sent = outbox.of_source(tx, task.told_by)
    if error := next((post.error for post in sent if post.error), ""):
        return "failed", error
    return "delivered" if all(post.settled_at for post in sent) else "pending", ""


def look_up(tx: Transaction, written: str) -> Task | None:
    """By its id or its session's key, which means the task in hand, else the latest."""
    return (
        tasks.find(tx, written)
        or tasks.in_hand(tx, written)
        or next(reversed(tasks.of_child(tx, written)), None)
    )


def task_in_full(tx: Transaction, task: Task) -> dict[str, Any]:
    cost = runs.cost_of_task(tx, task)
    return _record(tx, task, *delivery_of(tx, task)) | {
        "inputTokens": cost.input_tokens,
        "outputTokens": cost.output_tokens,
        "costUsd": None if cost.unpriced_calls else cost.usd,
        "diff": task.diff or None,
        "result": task.result if task.status == "succeeded" else None,
    }


def task_records(tx: Transaction, listed: Iterable[Task]) -> list[dict[str, Any]]:
    """Most results got through long ago, and their posts need no look."""
    held_up = outbox.sources_held_up(tx)
    return [
        _record(tx, it, *(delivery_of(tx, it) if it.told_by in held_up else _as_noted(it))) for it in listed
    ]


def _as_noted(task: Task) -> tuple[Delivery, str]:
    return "pending" if task.delivery == "reading" else task.delivery, ""


def _record(tx: Transaction, task: Task, delivery: Delivery, refusal: str) -> dict[str, Any]:
    times = {"createdAt": task.created_at, "startedAt": task.started_at, "endedAt": task.ended_at}
    return {
        "taskId": task.id,
        "runId": task.id,
        "number": task.number,
        "status": task.status,
        "awaitsApproval": approvals.hold_up(tx, task),
        "waitReason": None if task.ended_at else runs.wait_reason(tx, task.child_key, task.id) or None,
        "deliveryStatus": delivery,
        "deliveryError": refusal or None,
        "label": task.label,
        "taskName": task.name or None,
        "task": task.text,
        "runtime": task.source,
        "model": task.model,
        "agentId": task.child_key.split(":")[1],
        "childSessionKey": task.child_key,
        "requesterSessionKey": task.requester_key,
        **{name: None if seconds is None else round(seconds * 1000) for name, seconds in times.items()},
        "error": task.result if task.ended_at is not None and task.status != "succeeded" else None,
    }
