"""What the buttons do. A button's subject is the id of a task or a run."""

from collections.abc import Mapping

from bot.commands.command import Answer, Call, Handler
from bot.core.errors import UserError
from bot.runtime.continuing import continue_tree
from bot.subagents import completions, control
from storage import tasks
from storage.tables import Task
from storage.transaction import Transaction


def show_result(tx: Transaction, call: Call, subject: str) -> Answer:
    return Answer(completions.for_people(_task(tx, subject)))


def retry(tx: Transaction, call: Call, subject: str) -> Answer:
    call.caller.require_control(task := _task(tx, subject))
    control.retry_delivery(tx, call.caller, task)
    return Answer("Trying again.")


def go_on(tx: Transaction, call: Call, subject: str) -> Answer:
    continue_tree(tx, call.caller, subject)
    return Answer("Going on, with a fresh allowance.", f"{call.person} let the work go on.")


def _task(tx: Transaction, task_id: str) -> Task:
    if task := tasks.find(tx, task_id):
        return task
    raise UserError("That task is too old: its record has been removed.")


ACTIONS: Mapping[str, Handler] = {"result": show_result, "retry": retry, "continue": go_on}
