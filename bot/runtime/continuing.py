"""A person's decision that work which a limit or a fault has stopped may go on."""

from dataclasses import replace

from bot.core.errors import Refused, UserError
from bot.core.quoting import RUNTIME
from bot.runtime import accounting
from bot.subagents import control, lifecycle
from bot.subagents.caller import Caller
from storage import mail, runs, sessions, tasks, transcripts, trees
from storage.tables import Run, Session
from storage.transaction import Transaction

_GO_ON = "A limit stopped you, and an owner has lifted it. Carry on from where you were."
_TRY_AGAIN = "A fault kept you from answering the last message. Carry on from where you were, and answer it."


def continue_tree(tx: Transaction, caller: Caller, run_id: str) -> None:
    """Gives the tree a fresh allowance, and takes up each of its runs that a limit ended."""
    if not caller.is_owner:
        raise Refused("Only an owner can let this go on.")
    pressed = runs.find(tx, run_id)
    if not pressed or pressed.state != "limited":
        raise UserError("This has already been continued.")
    tree = trees.get(tx, pressed.tree_id)
    over_day = accounting.is_over_daily_limit(
        tx, caller.config, pressed, sessions.get(tx, pressed.session_key)
    )
    trees.renew_allowance(tx, tree, may_exceed_day=over_day)
    stopped = runs.limited(tx, tree.id)
    for run in stopped:
        runs.relabel(tx, run, "continued")
    # An orchestrator must be at work again before its children report to it.
    for run in sorted({run.session_key: run for run in stopped}.values(), key=lambda it: _depth(tx, it)):
        _take_up(tx, caller, run)


def retry_run(tx: Transaction, caller: Caller, failed: Run) -> None:
    """Only while its question is the last: a later one may be somebody else's, who has other rights."""
    if not caller.may_control(failed):
        raise Refused("Only the person who asked, or an owner, can do that.")
    session = sessions.get(tx, failed.session_key)
    length = transcripts.get(tx, session.id).length
    last = transcripts.entries(tx, session.id, length - 1, length)
    if runs.live(tx, session.key) or not last or last[0].created_at > (failed.ended_at or 0):
        raise UserError("The conversation has moved on since. Please ask again.")
    mail.put(tx, session.key, failed, "message", f"{RUNTIME} {_TRY_AGAIN}")
    lifecycle.advance(tx, caller.config, session)


def _take_up(tx: Transaction, owner: Caller, run: Run) -> None:
    if run.task_id:
        task = tasks.get(tx, run.task_id)
        requester = replace(owner, session=_nearest_at_work(tx, task.requester_key), origin=task)
        control.resume(tx, requester, task, _GO_ON)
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
