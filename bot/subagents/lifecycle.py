"""How sessions and tasks move on. Whatever changes a mailbox or ends a run calls `advance` afterwards."""

from typing import Literal

from bot.config.config import Config
from bot.core.quoting import RUNTIME
from bot.core.sanitising import is_silent
from bot.sessions import mailbox, posts
from bot.subagents import completions, output_schema, results
from storage import mail, runs, sessions, tasks
from storage.tables import Session, Task, TaskEnd
from storage.transaction import Transaction

Wakes = Literal["always", "if_awaited", "never"]


def advance(tx: Transaction, config: Config, session: Session) -> None:
    """Gives an idle session its next thing to do: run, wait for its children, finish its task, or rest."""
    if runs.live(tx, session.key):
        return
    task = tasks.in_hand(tx, session.key) if session.depth else None
    if session.depth and not task:
        _rest(tx, config, session)
        return
    task_id = task.id if task else None
    if waking := next((letter for letter in mailbox.ready(tx, session, task_id) if letter.wakes), None):
        runs.enqueue(tx, session, task or waking, task_id)
    elif task and tasks.unfinished_children(tx, session.key):
        tasks.wait_for_children(tx, task)
    elif task:
        _conclude(tx, config, session, task)


def end_task(
    tx: Transaction, config: Config, task: Task, status: TaskEnd, result: str, wakes: Wakes = "always"
) -> int:
    """Ends the task and all below it, and tells its requester. Returns how many tasks that ended."""
    if tasks.get(tx, task.id).ended_at is not None:
        return 0
    recipient = _recipient(tx, task.requester_key)
    ended = close_task(tx, config, task, status, result, recipient, wakes)
    advance(tx, config, recipient)
    return ended


def close_task(
    tx: Transaction,
    config: Config,
    task: Task,
    status: TaskEnd,
    result: str,
    recipient: Session,
    wakes: Wakes,
) -> int:
    """`end_task` for a caller that has more to do before the recipient may be advanced."""
    child = sessions.get(tx, task.child_key)
    task = tasks.end(tx, task, status, result)
    if (run := runs.live(tx, child.key)) and run.task_id == task.id:
        runs.stop(tx, run, status)
    mail.remove(
        tx, [it for it in mail.unread(tx, child.key) if it.kind != "completion" and it.task_id == task.id]
    )
    hand_over(tx, config, task, child, recipient, wakes)
    below = 0
    if task.started_at is not None and status != "succeeded":
        below = _close_children(tx, config, child, "lost" if status == "lost" else "cancelled")
        _pass_on_results(tx, child, None if status == "cancelled" else recipient)
    advance(tx, config, child)
    return 1 + below


def hand_over(
    tx: Transaction,
    config: Config,
    task: Task,
    child: Session,
    recipient: Session,
    wakes: Wakes,
    key: str = "",
) -> None:
    """Puts the completion into the recipient's mailbox. Its key keeps a task from being handed over twice."""
    silent = task.status == "succeeded" and is_silent(task.result)
    posted = bool(task.reply_route) and wakes != "never" and not silent
    if posted:
        posts.post(tx, config, task, completions.for_people(task), source=task.id, route=task.reply_route)
    if wakes == "always" and (silent or posted):
        wakes = "if_awaited"
    waking = wakes == "always" or (wakes == "if_awaited" and task.awaited != "no")
    text = completions.for_model(config, task, child, runs.cost_of_task(tx, task))
    mail.put(
        tx,
        recipient.key,
        task,
        "completion",
        text,
        key=key or f"completion:{task.id}",
        task_id=task.id,
        wakes=waking,
        held=waking and task.awaited == "all",
    )
    tasks.address(tx, task.id, recipient.key, "pending" if waking else "not_applicable")
    if posted and not waking:
        tasks.set_delivery(tx, task.id, "delivered", told_by=task.id)


def _conclude(tx: Transaction, config: Config, child: Session, task: Task) -> None:
    result = results.final_words(tx, config, child, task)
    problem = task.output_schema and output_schema.violation(task.output_schema, result)
    if not problem:
        end_task(tx, config, task, "succeeded", result)
    elif task.corrected:
        end_task(tx, config, task, "failed", f"The result did not meet its outputSchema: {problem}")
    else:
        tasks.use_correction(tx, task)
        note = f"{RUNTIME} Your result does not meet the schema: {problem}\nAnswer again, with only the JSON."
        mail.put(tx, child.key, task, "steer", note, task_id=task.id)
        advance(tx, config, child)


def _close_children(tx: Transaction, config: Config, parent: Session, status: TaskEnd) -> int:
    return sum(
        close_task(tx, config, task, status, "Its requester's task ended.", parent, "never")
        for task in reversed(tasks.unfinished_children(tx, parent.key))
    )


def _pass_on_results(tx: Transaction, gone: Session, heir: Session | None) -> None:
    for letter in filter(mailbox.is_result, mail.unread(tx, gone.key)):
        if heir:
            mail.forward(tx, letter, heir.key)
            tasks.address(tx, str(letter.task_id), heir.key, "pending")
        else:
            mailbox.mute(tx, letter)


def _recipient(tx: Transaction, requester_key: str) -> Session:
    """The requester or, if that is a sub-agent whose own task is over, the nearest live one above it."""
    session = sessions.get(tx, requester_key)
    while session.requester_key and not tasks.in_hand(tx, session.key):
        session = sessions.get(tx, session.requester_key)
    return session


def _rest(tx: Transaction, config: Config, child: Session) -> None:
    minutes = config.agents.defaults.subagents.archive_after_minutes
    if child.cleanup == "delete":
        sessions.rest(tx, child, tx.now)
    else:
        sessions.rest(tx, child, tx.now + minutes * 60 if minutes else None)
