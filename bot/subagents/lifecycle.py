"""How sessions and tasks move on. Whatever changes a mailbox or ends a run calls `advance` afterwards."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from bot.config.config import Config
from bot.core.quoting import RUNTIME
from bot.core.sanitising import is_silent
from bot.sessions import mailbox, posts
from bot.subagents import completions, output_schema, results
from storage import mail, runs, sessions, tasks
from storage.tables import Origin, Session, Task, TaskEnd
from storage.transaction import Transaction

Wakes = Literal["always", "if_awaited", "never"]


class Stopped(NamedTuple):
    reply: bool
    tasks: int
    messages: int
    spared: bool  # other people's work goes on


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
    requester = sessions.get(tx, task.requester_key)
    if ended := _close(tx, config, task, status, result, requester, wakes):
        advance(tx, config, requester)
    return ended


def halt(
    tx: Transaction, config: Config, session: Session, is_meant: Callable[[Origin], bool], reason: str
) -> Stopped:
    """Ends the work that is meant in this session and below, and leaves nothing that would start it again."""
    run, children = runs.live(tx, session.key), tasks.unfinished_children(tx, session.key)
    if run and is_meant(run):
        runs.stop(tx, run, "cancelled")
    ended = sum(
        _close(tx, config, task, "cancelled", reason, session, "never")
        for task in filter(is_meant, reversed(children))
    )
    waking = [letter for letter in mail.unread(tx, session.key) if letter.wakes]
    mail.remove(tx, queued := [it for it in waking if is_meant(it) and not mailbox.is_result(it)])
    for letter in filter(mailbox.is_result, filter(is_meant, waking)):
        mailbox.mute(tx, letter)
    for task in filter(is_meant, tasks.being_read(tx, session.key)):
        tasks.set_delivery(tx, task.id, "not_applicable")
    advance(tx, config, session)
    spared = not all(map(is_meant, [*children, *waking, *filter(None, [run])]))
    return Stopped(bool(run and is_meant(run)), ended, len(queued), spared)


def hand_over_again(tx: Transaction, config: Config, task: Task) -> None:
    recipient = sessions.get(tx, str(task.recipient_key))
    _put_completion(tx, config, task, recipient, key="", wakes=True, held=False)
    advance(tx, config, recipient)


def _close(
    tx: Transaction,
    config: Config,
    task: Task,
    status: TaskEnd,
    result: str,
    requester: Session,
    wakes: Wakes,
) -> int:
    """Leaves it to the caller to advance the requester."""
    if tasks.get(tx, task.id).ended_at is not None:
        return 0
    child, in_hand = sessions.get(tx, task.child_key), tasks.in_hand(tx, task.child_key)
    task = tasks.end(tx, task, status, result)
    if (run := runs.live(tx, child.key)) and run.task_id == task.id:
        runs.stop(tx, run, status)
    mail.remove(
        tx, [it for it in mail.unread(tx, child.key) if it.kind != "completion" and it.task_id == task.id]
    )
    _hand_over(tx, config, task, requester, wakes)
    below = 0
    if in_hand and in_hand.id == task.id and status != "succeeded":
        below = _close_children(tx, config, child, "lost" if status == "lost" else "cancelled")
        _pass_on_results(tx, child, None if status == "cancelled" else requester)
    advance(tx, config, child)
    return 1 + below


def _hand_over(tx: Transaction, config: Config, task: Task, requester: Session, wakes: Wakes) -> None:
    silent = task.status == "succeeded" and is_silent(task.result)
    posted = bool(task.reply_route) and wakes != "never" and not silent
    if posted:
        posts.post(tx, config, task, completions.for_people(task), source=task.id, route=task.reply_route)
    if wakes == "always" and (silent or posted):
        wakes = "if_awaited"
    waking = wakes == "always" or (wakes == "if_awaited" and task.awaited != "no")
    held = waking and task.awaited == "all"
    # The key keeps a task from being handed over twice.
    _put_completion(tx, config, task, requester, key=f"completion:{task.id}", wakes=waking, held=held)
    if posted and not waking:
        tasks.set_delivery(tx, task.id, "delivered", told_by=task.id)


def _put_completion(
    tx: Transaction, config: Config, task: Task, recipient: Session, *, key: str, wakes: bool, held: bool
) -> None:
    text = completions.for_model(config, task, sessions.get(tx, task.child_key), runs.cost_of_task(tx, task))
    mail.put(tx, recipient.key, task, "completion", text, key=key, task_id=task.id, wakes=wakes, held=held)
    tasks.address(tx, task.id, recipient.key, "pending" if wakes else "not_applicable")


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
        _close(tx, config, task, status, "Its requester's task ended.", parent, "never")
        for task in reversed(tasks.unfinished_children(tx, parent.key))
    )


def _pass_on_results(tx: Transaction, gone: Session, heir: Session | None) -> None:
    for letter in filter(mailbox.is_result, mail.unread(tx, gone.key)):
        if heir:
            mail.forward(tx, letter, heir.key)
            tasks.address(tx, str(letter.task_id), heir.key, "pending")
        else:
            mailbox.mute(tx, letter)


def _rest(tx: Transaction, config: Config, child: Session) -> None:
    minutes = config.agents.defaults.subagents.archive_after_minutes
    if child.cleanup == "delete":
        sessions.rest(tx, child, tx.now)
    else:
        sessions.rest(tx, child, tx.now + minutes * 60 if minutes else None)
