"""How sessions and tasks move on. Whatever changes a mailbox or ends a run calls `advance` afterwards."""

from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.quoting import RUNTIME
from bot.sessions import mailbox, posts, threads
from bot.sessions.approvals import deciding
from bot.subagents import handover, output_schema, results
from bot.subagents.handover import Wakes
from storage import bindings, mail, runs, sessions, tasks
from storage.tables import Session, Task, TaskEnd
from storage.topics import Topic
from storage.transaction import Transaction

_GIVE_RESULT = f"{RUNTIME} None of your sub-agents is at work any more. Give your own complete result."


def advance(tx: Transaction, config: Config, session: Session) -> None:
    """Gives an idle session its next thing to do: run, wait for its children, finish its task, or rest."""
    if session.harness:
        tx.wake(Topic.HARNESSES)
    if run := runs.live(tx, session.key):
        deciding.withdraw_if_steered(tx, session, run)
        return
    task = tasks.in_hand(tx, session.key) if session.depth else None
    if session.depth and not task:
        threads.rest(tx, config, session)
        return
    if task and task.started_at is None and _awaits_thread(tx, session):
        return
    task_id = task.id if task else None
    if waking := next((letter for letter in mailbox.ready(tx, session, task_id) if letter.wakes), None):
        runs.enqueue(tx, session, task or waking, task_id)
    elif task and tasks.unfinished_children(tx, session.key):
        tasks.wait_for_children(tx, task)
    elif task and not mailbox.awaits_transcript(tx, session, task.id):
        _conclude(tx, config, session, task)


def end_task(
    tx: Transaction, config: Config, task: Task, status: TaskEnd, result: str, wakes: Wakes = "always"
) -> int:
    """Ends the task and all below it, and tells its requester. Returns how many tasks that ended."""
    requester = sessions.get(tx, task.requester_key)
    if ended := close(tx, config, task, status, result, requester, wakes):
        advance(tx, config, requester)
    return ended


def hand_over_again(tx: Transaction, config: Config, task: Task) -> None:
    recipient = sessions.get(tx, str(task.recipient_key))
    handover.repeat(tx, config, task, recipient)
    advance(tx, config, recipient)


def close(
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
    handover.hand_over(tx, config, task, requester, wakes)
    _drop_unread(tx, config, task)
    binding = bindings.of_session(tx, child.key)
    if binding and binding.for_one_task and not tasks.in_hand(tx, child.key):
        threads.end(tx, config, binding, "its task has ended")
    below = 0
    if in_hand and in_hand.id == task.id and status != "succeeded":
        below = _close_children(tx, config, child, "lost" if status == "lost" else "cancelled")
        handover.pass_on_results(tx, child, None if status == "cancelled" else requester)
        if status != "cancelled" and wakes == "always":
            handover.salvage_results(tx, config, task, requester)
    advance(tx, config, child)
    return 1 + below


def _drop_unread(tx: Transaction, config: Config, task: Task) -> None:
    unread = [
        it for it in mail.unread(tx, task.child_key) if it.kind != "completion" and it.task_id == task.id
    ]
    mail.remove(tx, unread)
    if said := [letter for letter in unread if letter.kind == "message"]:
        notice = (
            f"-# It had not read the last {counted(len(said), 'message')}. Send again what still matters."
        )
        posts.post(tx, config, said[-1], notice)


def _conclude(tx: Transaction, config: Config, child: Session, task: Task) -> None:
    """Ends a task that has nothing left to do, or asks it for the result that it still owes."""
    # What it said while it had children at work was a remark, even if none of them had anything to report.
    has_news = any(map(mailbox.is_completion, mail.unread(tx, child.key)))
    if has_news or not (result := results.final_reply(tx, config, child, task)):
        mail.put(tx, child.key, task, "steer", _GIVE_RESULT, task_id=task.id)
        advance(tx, config, child)
        return
    problem = task.output_schema and output_schema.violation(task.output_schema, result)
    if not problem:
        end_task(tx, config, task, "succeeded", result)
    elif task.corrected:
        end_task(tx, config, task, "failed", f"The result did not meet its outputSchema: {problem}")
    else:
        tasks.use_correction(tx, task)
        note = output_schema.correction("result", problem)
        mail.put(tx, child.key, task, "steer", note, task_id=task.id)
        advance(tx, config, child)


def _close_children(tx: Transaction, config: Config, parent: Session, status: TaskEnd) -> int:
    return sum(
        close(tx, config, task, status, "Its requester's task ended.", parent, "never")
        for task in reversed(tasks.unfinished_children(tx, parent.key))
    )


def _awaits_thread(tx: Transaction, child: Session) -> bool:
    binding = bindings.of_session(tx, child.key)
    return binding is not None and binding.place is None
