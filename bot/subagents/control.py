"""Steering, messaging and stopping work. Tools and commands both come here."""

from typing import NamedTuple
from uuid import uuid4

from bot.core.errors import Refused, UserError
from bot.core.markdown import escape
from bot.core.quoting import STEERING, defuse
from bot.sessions import mailbox
from bot.subagents import lifecycle, spawning, targets
from bot.subagents.caller import Caller
from bot.subagents.records import delivery_of
from storage import mail, outbox, runs, sessions, tasks
from storage.tables import Awaited, Task
from storage.transaction import Transaction

_STOPPED = "It was stopped on request."


class Stopped(NamedTuple):
    reply: bool
    tasks: int
    messages: int
    spared: bool  # other people's work goes on


def steer(tx: Transaction, caller: Caller, task: Task, message: str) -> None:
    caller.require_control(task)
    if task.ended_at is not None:
        raise UserError(f"{escape(task.label)} has ended, so there is nothing to steer. Send it a follow-up.")
    mail.put(tx, task.child_key, task, "steer", _steering(caller, message), task_id=task.id)
    lifecycle.advance(tx, caller.config, sessions.get(tx, task.child_key))


def steer_own_run(tx: Transaction, caller: Caller, message: str) -> None:
    run = runs.live(tx, caller.session.key)
    if not run or run.purpose != "turn":
        raise UserError("Nothing is running here, so there is nothing to steer. Send it as a message.")
    if not caller.may_control(run):
        raise Refused("Only the person who is being answered, or an owner, can steer this reply.")
    mail.put(tx, run.session_key, run, "steer", _steering(caller, message), task_id=run.task_id)


def send(tx: Transaction, caller: Caller, task: Task, message: str, *, reply_route: str = "") -> Task:
    """Queues a follow-up: a new task in the same session."""
    caller.require_control(task)
    sessions.rouse(tx, child := sessions.get(tx, task.child_key))
    return spawning.assign(tx, caller, child, message, name=task.name, reply_route=reply_route)


def resume(tx: Transaction, caller: Caller, task: Task, message: str) -> None:
    """A follow-up on the same terms as the task that it takes up."""
    sessions.rouse(tx, child := sessions.get(tx, task.child_key))
    spawning.assign(
        tx,
        caller,
        child,
        message,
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
        caller.require_control(task := targets.resolve(tx, caller.session, target))
        if task.ended_at is not None:
            raise UserError(f"{escape(task.label)} has already ended.")
        doomed = [task]
    ended = 0
    for task in reversed(doomed):
        ended += lifecycle.end_task(tx, caller.config, task, "cancelled", _STOPPED, _wakes(tx, caller, task))
    return doomed, ended


def stop(tx: Transaction, caller: Caller) -> Stopped:
    """Ends all that the caller may end in this session, and leaves nothing that would start it again."""
    config, session = caller.config, caller.session
    run = runs.live(tx, session.key)
    if run and caller.may_control(run):
        runs.stop(tx, run, "cancelled")
    children = tasks.unfinished_children(tx, session.key)
    ended = sum(
        lifecycle.close_task(tx, config, task, "cancelled", _STOPPED, session, "never")
        for task in reversed(children)
        if caller.may_control(task) and tasks.get(tx, task.id).ended_at is None
    )
    unread = mail.unread(tx, session.key)
    letters = list(filter(caller.may_control, unread))
    mail.remove(tx, queued := [letter for letter in letters if letter.kind != "completion"])
    for letter in filter(mailbox.is_result, letters):
        mailbox.mute(tx, letter)
    for task in filter(caller.may_control, tasks.being_read(tx, session.key)):
        tasks.set_delivery(tx, task.id, "not_applicable")
    lifecycle.advance(tx, config, session)
    spared = not all(
        map(caller.may_control, [*children, *(it for it in unread if it.wakes), *filter(None, [run])])
    )
    return Stopped(bool(run and caller.may_control(run)), ended, len(queued), spared)


def wait(tx: Transaction, caller: Caller, wait_for: Awaited) -> int:
    """Makes the end of the caller's children wake it, even a silent one. Returns how many it waits for."""
    session, origin = caller.session, caller.origin
    children = [
        it for it in tasks.unfinished_children(tx, session.key) if mailbox.same_audience(session, it, origin)
    ]
    unread = [
        letter
        for letter in mail.unread(tx, session.key)
        if letter.kind == "completion" and mailbox.same_audience(session, letter, origin)
    ]
    if not children and not unread:
        raise Refused("There is nothing to wait for: no sub-agent is unfinished. Give your answer now.")
    for task in children:
        tasks.set_awaited(tx, task, wait_for)
    for letter in unread:
        mail.set_urgency(tx, letter, wakes=True, held=wait_for == "all")
    return len(children) + len(unread)


def retry_delivery(tx: Transaction, caller: Caller, task: Task) -> None:
    if delivery_of(tx, task)[0] != "failed":
        raise UserError("That result has been delivered, or is on its way.")
    if task.told_by:
        for post in outbox.of_source(tx, task.told_by):
            if post.error:
                outbox.send_again(tx, post, post.route, post.place)
        return
    recipient, child = sessions.get(tx, str(task.recipient_key)), sessions.get(tx, task.child_key)
    lifecycle.hand_over(tx, caller.config, task, child, recipient, "always", key=f"retry:{uuid4()}")
    lifecycle.advance(tx, caller.config, recipient)


def _wakes(tx: Transaction, caller: Caller, killed: Task) -> lifecycle.Wakes:
    if killed.requester_key != caller.session.key:
        return "always"  # an orchestrator has to hear of it
    # A requester that waits with results in hand would otherwise never pass them on.
    return "if_awaited" if mailbox.owed(tx, caller.session, killed) else "never"


def _steering(caller: Caller, message: str) -> str:
    return f"{STEERING}\n{defuse(caller.config.redact.known(message))}"
