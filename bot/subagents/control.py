"""Steering, messaging and stopping work. Tools and commands both come here."""

from collections.abc import Sequence

from bot.core.errors import Refused, UserError
from bot.core.exposure import Exposure
from bot.core.markdown import escape
from bot.core.quoting import STEERING, defuse
from bot.core.urls import urls_in
from bot.sessions import exposure, mailbox, queues
from bot.subagents import lifecycle, spawning, stopping, targets
from bot.subagents.caller import Caller
from bot.subagents.views import delivery_of
from storage import mail, outbox, runs, sessions, tasks
from storage.tables import Awaited, Task
from storage.transaction import Transaction

_STOPPED = "It was stopped on request."


def steer(tx: Transaction, caller: Caller, task: Task, message: str) -> None:
    caller.require_control(task)
    if task.ended_at is not None:
        raise UserError(
            f"#{task.number} “{escape(task.label)}” has ended and cannot be steered. Send it a follow-up."
        )
    queues.require_room(tx, caller.config, task.child_key, task.asker)
    child = sessions.get(tx, task.child_key)
    brings = exposure.hand_down(tx, caller.exposure, child, message)
    text, typed_in = _steering(tx, caller, message), caller.message_key
    mail.put(tx, child.key, task, "steer", text, task_id=task.id, exposure=brings, message_key=typed_in)
    lifecycle.advance(tx, caller.config, child)


def steer_own_run(tx: Transaction, caller: Caller, message: str) -> None:
    run = runs.live(tx, caller.session.key)
    if not run or run.purpose != "turn":
        raise UserError("Nothing is running here, so there is nothing to steer. Send it as a message.")
    if not caller.may_control(run):
        raise Refused("Only the person who is being answered, or an owner, can steer this reply.")
    queues.require_room(tx, caller.config, run.session_key, run.asker)
    exposure.add_urls(tx, caller.session, urls_in(message, bare=True))
    text = _steering(tx, caller, message)
    mail.put(tx, run.session_key, run, "steer", text, task_id=run.task_id, message_key=caller.message_key)
    lifecycle.advance(tx, caller.config, caller.session)


def send(tx: Transaction, caller: Caller, task: Task, message: str, *, reply_route: str = "") -> Task:
    """Queues a follow-up: a new task in the same session."""
    # A child stays its first asker's, though its name and key mean the task of whoever spoke last.
    if not caller.may_control(tasks.of_child(tx, task.child_key)[0]):
        caller.require_control(task)
    sessions.rouse(tx, child := sessions.get(tx, task.child_key))
    brings = exposure.hand_down(tx, caller.exposure, child, message)
    return spawning.assign(tx, caller, child, message, brings, name=task.name, reply_route=reply_route)


def resume(tx: Transaction, caller: Caller, task: Task, message: str) -> None:
    """A follow-up on the same terms as the task that it takes up."""
    sessions.rouse(tx, child := sessions.get(tx, task.child_key))
    spawning.assign(
        tx,
        caller,
        child,
        message,
        spawning.exposure_of(tx, task) if task.started_at is None else Exposure.NONE,
        card_id=task.card_id,
        name=task.name,
        timeout_seconds=task.timeout_seconds,
        schema=task.output_schema,
        reply_route=task.reply_route,
    )


def kill(tx: Transaction, caller: Caller, target: str) -> tuple[list[Task], int]:
    """Returns the tasks that were meant, and the number ended, which includes their descendants."""
    if target.strip().lower() in targets.ALL:
        unfinished = tasks.unfinished_children(tx, caller.session.key)
        if not (doomed := list(filter(caller.may_control, unfinished))):
            raise UserError(
                "None of these sub-agents is yours." if unfinished else "No sub-agent is running here."
            )
    else:
        task = targets.resolve(tx, caller.session, target)
        # A run id means one task. Any other name means the sub-agent, with the follow-ups that wait for it.
        meant = [task] if task.id in target else tasks.of_child(tx, task.child_key)
        unfinished = [it for it in meant if it.ended_at is None and it.root_key == task.root_key]
        if not (doomed := list(filter(caller.may_control, unfinished))):
            caller.require_control(next(iter(unfinished), task))
            raise UserError(f"#{task.number} “{escape(task.label)}” has already ended.")
    return doomed, kill_tasks(tx, caller, doomed)


def kill_tasks(tx: Transaction, caller: Caller, doomed: Sequence[Task]) -> int:
    return sum(
        stopping.cancel(
            tx, caller.config, task, _STOPPED, by_requester=task.requester_key == caller.session.key
        )
        for task in reversed(doomed)
    )


def stop(tx: Transaction, caller: Caller) -> stopping.Stopped:
    return stopping.halt(tx, caller.config, caller.session, caller.may_control, _STOPPED)


def wait(tx: Transaction, caller: Caller, wait_for: Awaited) -> int:
    """Makes the end of the caller's children wake it, even a silent one. Returns how many it waits for."""
    session, origin = caller.session, caller.origin
    children = [
        it for it in tasks.unfinished_delegated(tx, session.key) if mailbox.same_audience(session, it, origin)
    ]
    unread = [
        letter
        for letter in mail.unread(tx, session.key)
        if mailbox.is_completion(letter) and mailbox.same_audience(session, letter, origin)
    ]
    if not children and not unread:
        raise Refused("There is nothing to wait for: no sub-agent is unfinished. Give your answer now.")
    for task in children:
        tasks.set_awaited(tx, task, wait_for)
    for letter in unread:
        mailbox.expect(tx, letter, held=wait_for == "all")
    return len(children) + len(unread)


def retry_delivery(tx: Transaction, caller: Caller, task: Task) -> None:
    if delivery_of(tx, task).status != "failed":
        raise UserError("That result has been delivered, or is on its way.")
    if task.told_by:
        for post in outbox.of_source(tx, task.told_by):
            if post.error:
                outbox.send_again(tx, post, post.route, post.place)
        return
    lifecycle.hand_over_again(tx, caller.config, task)


def _steering(tx: Transaction, caller: Caller, message: str) -> str:
    words = defuse(caller.config.redact.known(message))
    return f"{STEERING}\n{words}\n\n{spawning.time_note(tx, caller.config)}"
