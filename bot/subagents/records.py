"""Tasks as scripts read them."""

from typing import Any

from storage import outbox, tasks
from storage.tables import Delivery, Task
from storage.transaction import Transaction


def delivery_of(tx: Transaction, task: Task) -> tuple[Delivery, str]:
    """How far the result has really come, and the channel's reason if it was refused."""
    if task.delivery != "delivered" or not task.told_by:
        return "pending" if task.delivery == "reading" else task.delivery, ""
    sent = outbox.of_source(tx, task.told_by)
    if error := next((post.error for post in sent if post.error), ""):
        return "failed", error
    return "delivered" if all(post.settled_at for post in sent) else "pending", ""


def task_records(tx: Transaction, status: str | None) -> list[dict[str, Any]]:
    return [_record(tx, task) for task in tasks.newest_first(tx) if status in (None, task.status)]


def _record(tx: Transaction, task: Task) -> dict[str, Any]:
    delivery, refusal = delivery_of(tx, task)
    times = {"createdAt": task.created_at, "startedAt": task.started_at, "endedAt": task.ended_at}
    return {
        "runId": task.id,
        "status": task.status,
        "deliveryStatus": delivery,
        "deliveryError": refusal or None,
        "label": task.label,
        "taskName": task.name or None,
        "task": task.text,
        "runtime": task.source,
        "model": task.model,
        "childSessionKey": task.child_key,
        "requesterSessionKey": task.requester_key,
        **{name: None if seconds is None else round(seconds * 1000) for name, seconds in times.items()},
        "error": task.result if task.ended_at is not None and task.status != "succeeded" else None,
    }
