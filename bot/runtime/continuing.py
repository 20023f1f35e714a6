"""A person's decision that work which a limit or a fault has stopped may go on."""

from dataclasses import replace

from bot.agent.budget import is_daily
from bot.config.config import Config
from bot.core.amounts import counted
from bot.core.channel import Button
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.quoting import RUNTIME
from bot.runtime import accounting
from bot.sessions import history, posts
from bot.sessions.message_text import DELETED, without_fenced
from bot.sessions.retries import can_retry
from bot.subagents import control, lifecycle
from bot.subagents.caller import Caller
from storage import mail, runs, sessions, tasks, trees
from storage.tables import Run, Session, Task
from storage.transaction import Transaction

_GO_ON = "A limit stopped you, and an owner has lifted it. Carry on from where you were."
_MORE_TASKS = (
    "An owner has lifted the limit on tasks. Start those that were refused, if they are still needed."
)
_TRY_AGAIN = "A fault kept you from answering, and you are asked to try again. Carry on from where you were"
_WHOLE_RESULT = "End with your task's whole result."
_TRY_TASK_AGAIN = f"A fault stopped you. Carry on from where you were. {_WHOLE_RESULT}"
_MAX_QUOTE = 1000  # characters


def offer_more_tasks(tx: Transaction, config: Config, claimed: Run, most: int) -> None:
    """This limit ends no run, so its button names the allowance that was used up."""
    run = runs.current(tx, claimed)
    allowance = trees.get(tx, run.tree_id).continued
    posts.post(
        tx,
        config,
        run,
        f"A sub-agent was not started. The limit of {counted(most, 'task')} for one request "
        "(`budget.tasksPerTree`) was reached.",
        once=f"limit:{run.tree_id}:{allowance}:tasksPerTree",
        buttons=[Button("Continue", "continue", f"{run.id}/{allowance}")],
    )


def continue_tree(tx: Transaction, caller: Caller, subject: str) -> None:
    """Gives the tree a fresh allowance, and takes up each of its runs that a limit ended or refused."""
    if not caller.is_owner:
        raise Refused("Only an owner can let this go on.")
    run_id, _, allowance = subject.partition("/")
    if not (pressed := runs.find(tx, run_id)):
        raise UserError("That is too old: its record has been removed.")
    tree = trees.get(tx, pressed.tree_id)
    if not (allowance == str(tree.continued) if allowance else pressed.state == "limited"):
        raise UserError("This has already been continued.")
    stopped = runs.limited(tx, tree.id)
    over_day = any(is_daily(run.stopped_by or "") for run in stopped) or accounting.is_over_daily_limit(
        tx, caller.config, pressed, sessions.get(tx, pressed.session_key)
    )
    trees.renew_allowance(tx, tree, may_exceed_day=over_day)
    for run in stopped:
        runs.relabel(tx, run, "continued")
    # An orchestrator must be at work again before its children report to it.
    for run in sorted({run.session_key: run for run in stopped}.values(), key=lambda it: _depth(tx, it)):
        _take_up(tx, caller, run)
    if allowance and all(run.session_key != pressed.session_key for run in stopped):
        _allow_more_tasks(tx, caller, pressed)


def retry_run(tx: Transaction, caller: Caller, failed: Run) -> None:
    """Has a question answered in a run of its own, with its asker's rights and the steps that are stored."""
    if not caller.may_control(failed):
        raise Refused("Only the person who asked, or an owner, can do that.")
    if failed.state == "continued":
        raise UserError("This has already been tried again.")
    session = sessions.get(tx, failed.session_key)
    if not (said := history.asked_of(tx, session, failed)):
        raise UserError("The conversation has been started afresh since. Please ask again.")
    if not (asked := next((it for it in said if it.text != DELETED), None)):
        raise UserError("That message has been deleted.")
    runs.relabel(tx, failed, "continued")
    # Others may have spoken since, so the note says which message is meant.
    quote = shorten(without_fenced(asked.text), _MAX_QUOTE)
    note = f"{RUNTIME} {_TRY_AGAIN}, and answer this message from above:\n{quote}"
    mail.put(tx, session.key, failed, "followup", note, message_key=asked.message_key)
    lifecycle.advance(tx, caller.config, session)


def retry_task(tx: Transaction, caller: Caller, failed: Task) -> None:
    """Has a sub-agent carry on with a task that failed, from the steps that are stored."""
    caller.require_control(failed)
    if not can_retry(tx, failed):
        raise UserError("This has already been taken up again.")
    if failed.owner != caller.origin.owner:
        raise UserError("The command that started this has ended. Send it a follow-up instead.")
    _resume(tx, caller, failed, failed.text if failed.started_at is None else _TRY_TASK_AGAIN)


def _allow_more_tasks(tx: Transaction, owner: Caller, refused: Run) -> None:
    task = tasks.get(tx, refused.task_id) if refused.task_id else None
    if not task:
        mail.put(tx, refused.session_key, refused, "message", f"{RUNTIME} {_MORE_TASKS}")
        lifecycle.advance(tx, owner.config, sessions.get(tx, refused.session_key))
    elif task.ended_at is None:
        control.steer(tx, owner, task, _MORE_TASKS)
    else:
        _resume(tx, owner, task, _MORE_TASKS)


def _resume(tx: Transaction, owner: Caller, task: Task, message: str) -> None:
    requester = replace(owner, session=_nearest_at_work(tx, task.requester_key), origin=task)
    control.resume(tx, requester, task, message)


def _take_up(tx: Transaction, owner: Caller, run: Run) -> None:
    if run.task_id:
        _resume(tx, owner, tasks.get(tx, run.task_id), f"{_GO_ON} {_WHOLE_RESULT}")
        return
    session = sessions.get(tx, run.session_key)
    if run.purpose == "turn" and (run.asked or not run.hands_over):
        mail.put(tx, session.key, run, "message", f"{RUNTIME} {_GO_ON}")
    for task in tasks.undelivered(tx, session.key, run.tree_id):
        control.retry_delivery(tx, owner, task)
    lifecycle.advance(tx, owner.config, session)


def _nearest_at_work(tx: Transaction, key: str) -> Session:
    """A sub-agent whose own task is over would neither pass a result on nor be reached by a stop."""
    session = sessions.get(tx, key)
    while session.requester_key and not tasks.in_hand(tx, session.key):
        session = sessions.get(tx, session.requester_key)
    return session


def _depth(tx: Transaction, run: Run) -> int:
    return sessions.get(tx, run.session_key).depth
