"""How sessions and tasks move on. Whatever changes a mailbox or ends a run calls `advance` afterwards."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from bot.config.config import Config
from bot.core.quoting import RUNTIME
from bot.core.routes import decode_route
from bot.core.sanitising import is_silent
from bot.sessions import mailbox, posts, speech, threads
from bot.subagents import completions, output_schema, results
from storage import bindings, mail, runs, sessions, tasks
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
        threads.rest(tx, config, session)
        return
    if task and task.started_at is None and _awaits_thread(tx, session):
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
    if session.depth:
        return _halt_child(tx, config, session, is_meant, reason)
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


def _halt_child(
    tx: Transaction, config: Config, child: Session, is_meant: Callable[[Origin], bool], reason: str
) -> Stopped:
    unfinished = [task for task in tasks.of_child(tx, child.key) if task.ended_at is None]
    ended = sum(cancel(tx, config, task, reason) for task in filter(is_meant, reversed(unfinished)))
    return Stopped(False, ended, 0, not all(map(is_meant, unfinished)))


def cancel(tx: Transaction, config: Config, task: Task, reason: str, *, by_requester: bool = False) -> int:
    """Ends a task at somebody's wish, and wakes its requester only if that could not go on otherwise."""
    requester = sessions.get(tx, task.requester_key)
    if requester.depth and not by_requester:
        wakes: Wakes = "always"
    else:
        # A requester that waits with results in hand would never pass them on.
        wakes = "if_awaited" if mailbox.owed(tx, requester, task) else "never"
    return end_task(tx, config, task, "cancelled", reason, wakes)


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
    if (binding := bindings.of_session(tx, child.key)) and binding.for_one_task:
        threads.end(tx, config, binding, "its task has ended")
    below = 0
    if in_hand and in_hand.id == task.id and status != "succeeded":
        below = _close_children(tx, config, child, "lost" if status == "lost" else "cancelled")
        _pass_on_results(tx, child, None if status == "cancelled" else requester)
    advance(tx, config, child)
    return 1 + below


def _hand_over(tx: Transaction, config: Config, task: Task, requester: Session, wakes: Wakes) -> None:
    silent = task.status == "succeeded" and is_silent(task.result)
    posted = wakes != "never" and not silent and _post_result(tx, config, task)
    if wakes == "always" and (silent or posted):
        wakes = "if_awaited"
    waking = wakes == "always" or (wakes == "if_awaited" and task.awaited != "no")
    held = waking and task.awaited == "all"
    # The key keeps a task from being handed over twice.
    _put_completion(tx, config, task, requester, key=f"completion:{task.id}", wakes=waking, held=held)
    if posted and not waking:
        tasks.set_delivery(tx, task.id, "delivered", told_by=task.id)


def _post_result(tx: Transaction, config: Config, task: Task) -> bool:
    """Posts it if people wait for it directly: in the child's thread, or where they sent a follow-up."""
    in_thread = speech.bound_stage(tx, task.child_key)
    has_spoken = task.status == "succeeded" and task.told_by
    stages = [in_thread] if in_thread and not has_spoken else []
    if task.reply_route and not (in_thread and in_thread.route == decode_route(task.reply_route)):
        stages.append(speech.Stage(decode_route(task.reply_route)))
    for route, kind, _ in stages:
        agent_id = sessions.get(tx, task.child_key).agent_id
        text, files = speech.with_files(config, task, agent_id, completions.for_people(task))
        posts.post(
            tx, config, task, text, route=route, kind=kind, source=task.id, files=files, ends_work=True
        )
    return bool(stages or has_spoken)


def _put_completion(
    tx: Transaction, config: Config, task: Task, recipient: Session, *, key: str, wakes: bool, held: bool
) -> None:
    child, cost = sessions.get(tx, task.child_key), runs.cost_of_task(tx, task)
    text = completions.for_model(config, task, child, cost, in_full=wakes or not task.told_by)
    mail.put(tx, recipient.key, task, "completion", text, key=key, task_id=task.id, wakes=wakes, held=held)
    tasks.address(tx, task.id, recipient.key, "pending" if wakes else "not_applicable")


def _conclude(tx: Transaction, config: Config, child: Session, task: Task) -> None:
    result = results.final_words(tx, config, child, task)
    problem = task.output_schema and output_schema.violation(task.output_schema, result)
    if not problem:
        end_task(tx, config, task, "succeeded", results.with_childrens_files(tx, task, result))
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


def _awaits_thread(tx: Transaction, child: Session) -> bool:
    binding = bindings.of_session(tx, child.key)
    return binding is not None and binding.place is None
