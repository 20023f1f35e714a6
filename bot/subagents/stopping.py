"""Ending work before its time, at somebody's wish."""

from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import NamedTuple

from bot.config.config import Config
from bot.sessions import mailbox
from bot.subagents import lifecycle
from bot.subagents.handover import Wakes
from storage import mail, runs, sessions, tasks
from storage.tables import Origin, Session, Task
from storage.transaction import Transaction


class Stopped(NamedTuple):
    reply: bool
    tasks: int
    messages: int
    spared: bool  # other people's work goes on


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
        lifecycle.close(tx, config, task, "cancelled", reason, session, "never")
        for task in filter(is_meant, reversed(children))
    )
    ended += _end_nested(tx, config, filterfalse(is_meant, children), is_meant, reason)
    waking = [letter for letter in mail.unread(tx, session.key) if letter.wakes]
    mail.remove(tx, queued := [it for it in waking if is_meant(it) and not mailbox.is_result(it)])
    for letter in filter(mailbox.is_result, filter(is_meant, waking)):
        mailbox.mute(tx, letter)
    for task in filter(is_meant, tasks.being_read(tx, session.key)):
        tasks.set_delivery(tx, task.id, "not_applicable")
    lifecycle.advance(tx, config, session)
    spared = not all(map(is_meant, [*children, *waking, *filter(None, [run])]))
    return Stopped(bool(run and is_meant(run)), ended, len(queued), spared)


def _end_nested(
    tx: Transaction, config: Config, spared: Iterable[Task], is_meant: Callable[[Origin], bool], reason: str
) -> int:
    """Ends the meant tasks below spared ones. Continue can put one person's task below another's."""
    ended = 0
    for key in dict.fromkeys(task.child_key for task in spared):
        children = tasks.unfinished_children(tx, key)
        for task in filter(is_meant, reversed(children)):
            ended += lifecycle.end_task(tx, config, task, "cancelled", reason, "never")
        ended += _end_nested(tx, config, filterfalse(is_meant, children), is_meant, reason)
    return ended


def _halt_child(
    tx: Transaction, config: Config, child: Session, is_meant: Callable[[Origin], bool], reason: str
) -> Stopped:
    unfinished = tasks.unfinished_of_child(tx, child.key)
    # The one kind of run that belongs to no task.
    summary = run if (run := runs.live(tx, child.key)) and run.purpose == "compact" else None
    ended = sum(cancel(tx, config, task, reason) for task in filter(is_meant, reversed(unfinished)))
    if summary and is_meant(summary):
        runs.stop(tx, summary, "cancelled")
        lifecycle.advance(tx, config, child)
    spared = not all(map(is_meant, [*unfinished, *filter(None, [summary])]))
    return Stopped(bool(summary and is_meant(summary)), ended, 0, spared)


def cancel(tx: Transaction, config: Config, task: Task, reason: str, *, by_requester: bool = False) -> int:
    """Ends a task at somebody's wish, and wakes its requester only if that could not go on otherwise."""
    requester = sessions.get(tx, task.requester_key)
    if requester.depth and not by_requester:
        wakes: Wakes = "always"
    else:
        # A requester that waits with results in hand would never pass them on.
        wakes = "if_awaited" if mailbox.owed(tx, requester, task) else "never"
    return lifecycle.end_task(tx, config, task, "cancelled", reason, wakes)
