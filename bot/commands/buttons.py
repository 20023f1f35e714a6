"""What the buttons do. A button's subject is the id of what it acts on."""

from functools import partial

from bot.commands import subagents
from bot.commands.command import Access, Answer, Call, CommandSet
from bot.core.errors import Refused, UserError
from bot.core.routes import LOCAL_ASKER
from bot.runtime.continuing import continue_tree, retry_run, retry_task
from bot.sessions import media
from bot.sessions.approvals import deciding
from bot.sessions.retries import can_retry
from bot.subagents import completions, control, targets
from bot.subagents.completions import title
from bot.tools import memory
from storage import approvals, cards, outbox, runs, sessions, tasks
from storage.tables import ApprovalEnd, Post, Task
from storage.transaction import Transaction

LOG_ROWS_ON_A_CARD = 20

commands = CommandSet()


@commands.button("result")
def show_result(tx: Transaction, call: Call, subject: str) -> Answer:
    """With those of its files that whoever pressed could have attached here."""
    caller, task = call.caller, _task(tx, subject)
    text, files = media.with_result_files(
        tx, caller.config, caller.origin, task, completions.for_people(task)
    )
    return Answer(text, attachments=files)


@commands.button("retry")
def retry(tx: Transaction, call: Call, subject: str) -> Answer:
    """Carries on a failed task, a card's failed tasks or a failed question, or hands a result over again."""
    match subject.split("/"):
        case ["task", task_id]:
            retry_task(tx, call.caller, _task(tx, task_id))
        case ["card", card_id]:
            if not (failed := [task for task in cards.tasks_on(tx, card_id) if can_retry(tx, task)]):
                raise UserError("This has already been taken up again.")
            for task in failed:
                retry_task(tx, call.caller, task)
        case _ if run := runs.find(tx, subject):
            retry_run(tx, call.caller, run)
        case _:
            call.caller.require_control(task := _task(tx, subject))
            control.retry_delivery(tx, call.caller, task)
    return Answer("Trying again.")


@commands.button("resend", access=Access.DM_RECIPIENT)
def resend(tx: Transaction, call: Call, subject: str) -> Answer:
    first = tx.find(Post, int(subject))
    refused = outbox.refused_in(tx, first.place) if first else []
    askers = {call.caller.origin.asker, *([LOCAL_ASKER] if call.caller.is_owner else [])}
    if not (own := [post for post in refused if post.asker in askers]):
        raise UserError("Nothing of yours is waiting to be posted there.")
    for post in own:
        outbox.send_again(tx, post, post.route, post.place)
    return Answer("Trying again. If nothing appears there, press **Retry** once that is mended.")


@commands.button("continue")
def go_on(tx: Transaction, call: Call, subject: str) -> Answer:
    continue_tree(tx, call.caller, subject)
    return Answer("Going on, with a fresh allowance.", f"{call.person} let the work go on.")


@commands.button("forget")
def forget_note(tx: Transaction, call: Call, subject: str) -> Answer:
    memory.undo(tx, call.caller, subject)
    return Answer("That note has been removed.", f"{call.person} removed a note that I had saved.")


@commands.button("stop", access=Access.COMMAND_USERS)
def stop_card(tx: Transaction, call: Call, subject: str) -> Answer:
    doomed = _at_work(tx, call, subject)
    return subagents.stopped(tx, call, doomed, control.kill_tasks(tx, call.caller, doomed))


@commands.button("steer", access=Access.COMMAND_USERS)
def steer_card(tx: Transaction, call: Call, subject: str, message: str, which: str = "") -> Answer:
    steered = targets.one_per_child(_at_work(tx, call, subject))
    if which.strip():
        steered = [targets.resolve(tx, sessions.get(tx, steered[0].requester_key), which)]
    return subagents.steer_all(tx, call, steered, message)


@commands.button("log", access=Access.COMMAND_USERS)
def log_card(tx: Transaction, call: Call, subject: str) -> Answer:
    shown = sorted(targets.one_per_child(cards.tasks_on(tx, subject)), key=lambda task: task.number)
    rows = max(2, LOG_ROWS_ON_A_CARD // max(1, len(shown)))
    logs = "\n".join(subagents.log_of(tx, call, task, rows, tools=False) for task in shown)
    return Answer(logs or "These tasks are too old: their records have been removed.")


def decide(tx: Transaction, call: Call, subject: str, *, outcome: ApprovalEnd) -> Answer:
    was_open = (approval := approvals.find(tx, subject)) is not None and not approval.outcome
    told = deciding.decide(tx, call.caller.config, subject, outcome, call.caller.origin.asker)
    return Answer(told, is_posted=was_open)


commands.button("allow", access=Access.APPROVERS)(partial(decide, outcome="allowed"))
commands.button("allow-task", access=Access.APPROVERS)(partial(decide, outcome="allowed_for_task"))
commands.button("allow-site", access=Access.APPROVERS)(partial(decide, outcome="allowed_site"))
commands.button("deny", access=Access.APPROVERS)(partial(decide, outcome="denied"))


def _at_work(tx: Transaction, call: Call, card_id: str) -> list[Task]:
    if not (unfinished := [task for task in cards.tasks_on(tx, card_id) if task.ended_at is None]):
        raise UserError("That has already ended.")
    if not call.caller.may_control(unfinished[0]):
        raise Refused(f"Only the person who asked for {title(unfinished[0])}, or an owner, can do that.")
    return unfinished


def _task(tx: Transaction, task_id: str) -> Task:
    if task := tasks.find(tx, task_id):
        return task
    raise UserError("That task is too old: its record has been removed.")
