"""Where an ended task's result goes: to its requester's mailbox, and to people who wait for it directly."""

from typing import Literal

from bot.config.config import Config
from bot.core.routes import decode_route
from bot.core.sanitising import is_silent
from bot.sessions import exposure, mailbox, media, posts, retries, speech
from bot.subagents import completions
from storage import mail, runs, sessions, tasks
from storage.tables import Session, Task
from storage.transaction import Transaction

Wakes = Literal["always", "if_awaited", "never"]


def hand_over(tx: Transaction, config: Config, task: Task, requester: Session, wakes: Wakes) -> None:
    silent = task.status == "succeeded" and is_silent(task.result)
    posted = wakes == "always" and not silent and _post_result(tx, config, task)
    if wakes != "always":
        _mark_end_in_thread(tx, config, task)
    # An orchestrator waits for its children's results whether or not it yielded.
    elif silent or (posted and not requester.depth):
        wakes = "if_awaited"
    waking = wakes == "always" or (wakes == "if_awaited" and task.awaited != "no")
    if silent and task.source == "cron":  # or a quiet job would fill the conversation's next prompt
        tasks.address(tx, task.id, requester.key, "not_applicable")
        return
    held = waking and task.awaited == "all"
    # The key keeps a task from being handed over twice.
    _put_completion(tx, config, task, requester, key=f"completion:{task.id}", wakes=waking, held=held)
    if posted and not waking:
        tasks.set_delivery(tx, task.id, "delivered", told_by=task.id)


def repeat(tx: Transaction, config: Config, task: Task, recipient: Session) -> None:
    """Takes the place of a completion that is still unread, so that the result is read once."""
    unread = mail.unread(tx, recipient.key)
    mail.remove(tx, [it for it in unread if it.kind == "completion" and it.task_id == task.id])
    _put_completion(tx, config, task, recipient, key="", wakes=True, held=False)


def pass_on_results(tx: Transaction, gone: Session, heir: Session | None) -> None:
    for letter in filter(mailbox.is_result, mail.unread(tx, gone.key)):
        if heir:
            mail.forward(tx, letter, heir.key)
            tasks.address(tx, str(letter.task_id), heir.key, "pending")
        else:
            mailbox.mute(tx, letter)


def salvage_results(tx: Transaction, config: Config, failed: Task, heir: Session) -> None:
    """What a requester has read, and will now never report on, goes to its own requester."""
    for task in tasks.delivered(tx, failed.child_key, failed.tree_id):
        if task.status == "succeeded" and task.created_at >= failed.created_at:
            _put_completion(tx, config, task, heir, key="", wakes=True, held=False)


def _post_result(tx: Transaction, config: Config, task: Task) -> bool:
    """Posts it if people wait for it directly: in the child's thread, or where they sent a follow-up."""
    in_thread = speech.bound_stage(tx, task.child_key)
    has_spoken = task.status == "succeeded" and task.told_by
    stages = [in_thread] if in_thread and not has_spoken else []
    if task.reply_route and not (in_thread and in_thread.route.place == decode_route(task.reply_route).place):
        stages.append(speech.Stage(decode_route(task.reply_route)))
    for stage in stages:
        text, files = media.with_result_files(tx, config, task, task, completions.for_people(task))
        posts.post(
            tx,
            config,
            task,
            text,
            route=stage.route,
            kind=stage.kind,
            source=task.id,
            files=files,
            buttons=retries.retry_buttons(tx, [task]),
            ends_work=True,
            spoken=True,
        )
    return bool(stages or has_spoken)


def _mark_end_in_thread(tx: Transaction, config: Config, task: Task) -> None:
    """The stop or the limit is explained where it was met, which those in the thread may not see."""
    if stage := speech.bound_stage(tx, task.child_key):
        once = f"ended:{task.child_key}:{tx.now}"  # for all the follow-ups that one stop ends
        posts.post(
            tx,
            config,
            task,
            f"-# {completions.headline(task)}.",
            route=stage.route,
            kind="passing",
            once=once,
        )


def _put_completion(
    tx: Transaction, config: Config, task: Task, recipient: Session, *, key: str, wakes: bool, held: bool
) -> None:
    child, cost = sessions.get(tx, task.child_key), runs.cost_of_task(tx, task)
    text = completions.for_model(config, task, child, recipient, cost, in_full=wakes or not task.told_by)
    mail.put(
        tx,
        recipient.key,
        task,
        "completion",
        text,
        key=key,
        task_id=task.id,
        wakes=wakes,
        held=held,
        exposure=exposure.of_result(child),
    )
    tasks.address(tx, task.id, recipient.key, "pending" if wakes else "not_applicable")
