"""Which failed tasks can be carried on, and the buttons that offer it."""

from collections.abc import Iterable

from bot.core.channel import Button
from bot.core.routes import SCRIPT, decode_route
from storage import runs, tasks
from storage.tables import Task
from storage.transaction import Transaction

RETRIABLE = ("failed", "timed_out", "lost")
MAX_BUTTONS = 5  # one row


def can_retry(tx: Transaction, task: Task) -> bool:
    """Whether it failed, but not at a limit or by a refusal, and its sub-agent has had no task since."""
    if task.status not in RETRIABLE or decode_route(task.route).channel == SCRIPT:
        return False
    last_run = runs.last_of_task(tx, task)
    return not (last_run and last_run.stopped_by) and tasks.of_child(tx, task.child_key)[-1].id == task.id


def retry_buttons(tx: Transaction, ended: Iterable[Task]) -> list[Button]:
    failed = [task for task in ended if can_retry(tx, task)][:MAX_BUTTONS]
    return [
        Button("Retry" if len(failed) == 1 else f"Retry #{task.number}", "retry", f"task/{task.id}")
        for task in failed
    ]
