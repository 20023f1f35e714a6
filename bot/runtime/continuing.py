"""An owner's decision that work which a limit has stopped may go on."""

from dataclasses import replace

from bot.core.errors import Refused, UserError
from bot.core.quoting import RUNTIME
from bot.runtime import accounting
from bot.subagents import control, lifecycle
from bot.subagents.caller import Caller
from storage import mail, runs, sessions, tasks, trees
from storage.tables import Run, Session
from storage.transaction import Transaction

_GO_ON = "A limit stopped you, and an owner has lifted it. Carry on from where you were."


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
