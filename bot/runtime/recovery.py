"""Picks up the work of a process that stopped or died."""

from bot.config.channels import policy_of
from bot.config.config import Config
from bot.core.routes import decode_route
from bot.runtime import outcomes
from bot.sessions import threads
from bot.subagents import lifecycle, stopping
from bot.turns import course, delivery
from storage import bindings, outbox, owners, runs, sessions, tasks, turns
from storage.tables import Run
from storage.transaction import Transaction

STALE_SECONDS = 2 * 3600

_STALE = "The bot was down for over two hours, so this was not resumed. Please ask again if it still matters."
_TOMBSTONE = "The bot crashed each time it worked on this, so it will not be tried again."
_ORPHANED = "The process that was running it has ended."


def recover(tx: Transaction, config: Config, owner: str) -> None:
    """For a process that has just taken the lock in `owner`'s name, and so knows that nothing is running."""
    outbox.doubt_unconfirmed(tx, owner)
    end_bindings_turned_off(tx, config)
    if stale := stale_runs(tx, owner):
        lose(tx, config, owner, stale)
    for run in _running_in(tx, owner):
        resume_attempt(tx, config, run)


def end_bindings_turned_off(tx: Transaction, config: Config) -> None:
    for binding in bindings.all_open(tx):
        if not policy_of(config, decode_route(binding.route)).thread_bindings().enabled:
            threads.end(tx, config, binding, "binding threads has been turned off")


def suspend(tx: Transaction, owner: str) -> None:
    for run in _running_in(tx, owner):
        runs.resume_later(tx, run, crashed=False)


def suspend_attempt(tx: Transaction, run_id: str, attempt: int) -> None:
    if (run := runs.find(tx, run_id)) and run.attempt == attempt:
        runs.resume_later(tx, run, crashed=False)


def resume_attempt(tx: Transaction, config: Config, crashed: Run) -> None:
    run = runs.find(tx, crashed.id)
    if not run or run.attempt != crashed.attempt:
        return
    if run.resumes < runs.MOST_RESUMES:
        runs.resume_later(tx, run, crashed=True)
    else:
        outcomes.abandon(tx, config, run, sessions.get(tx, run.session_key), "tombstoned", _TOMBSTONE)


def sweep(tx: Transaction, config: Config, owner: str) -> None:
    runs.heartbeat(tx, owner)
    cancel_orphans(tx, config, owner)


def cancel_orphans(tx: Transaction, config: Config, owner: str) -> None:
    """Cancels what other processes left behind: nobody is there to take its results.

    A gateway's work is the exception, since the next gateway resumes it.
    """
    if dead := dead_commands(tx) - {owner}:
        cancel_work_of(tx, config, dead)


def dead_commands(tx: Transaction) -> set[str]:
    at_work = {work.owner for work in (*runs.all_live(tx), *turns.all_open(tx))}
    return dead_among(tx, at_work | {post.owner for post in turns.undelivered(tx)})


def dead_among(tx: Transaction, names: set[str]) -> set[str]:
    return {name for name in names - {owners.GATEWAY} if not tx.link.is_alive(name)}


def cancel_work_of(tx: Transaction, config: Config, dead: set[str]) -> None:
    delivery.give_up(tx, lambda post: post.owner in dead, _ORPHANED)
    for turn in turns.all_open(tx):
        if turn.owner in dead:
            course.abort(tx, config, turn.id, _ORPHANED)
    # A sub-agent's summary belongs to no task, so stopping its conversation would not reach it.
    keys = {key for run in runs.all_live(tx) if run.owner in dead for key in (run.root_key, run.session_key)}
    for task in tasks.all_unfinished(tx):
        if task.owner in dead:
            lifecycle.end_task(tx, config, task, "cancelled", _ORPHANED, "never")
    for key in keys:
        stopping.halt(tx, config, sessions.get(tx, key), lambda work: work.owner in dead, _ORPHANED)


def stale_runs(tx: Transaction, owner: str) -> list[Run]:
    """The owner's live runs that have lain untouched for too long, unless it has worked on another since."""
    live = [run for run in runs.all_live(tx) if run.owner == owner]
    # One that was never claimed is no sign of life: a command can queue it while its owner is down.
    if any(run.attempt and not _is_stale(tx, run) for run in live):
        return []
    return [run for run in live if _is_stale(tx, run)]


def lose(tx: Transaction, config: Config, owner: str, live: list[Run]) -> None:
    for run in live:
        if not run.task_id and (run.steps or run.state == "running"):
            outcomes.abandon(tx, config, run, sessions.get(tx, run.session_key), "lost", _STALE)
    for task in tasks.all_unfinished(tx):
        if task.owner == owner:
            lifecycle.end_task(tx, config, task, "lost", _STALE)


def _is_stale(tx: Transaction, run: Run) -> bool:
    return tx.now - run.active_at > STALE_SECONDS


def _running_in(tx: Transaction, owner: str) -> list[Run]:
    """Leaves out those that it has handed to workers, which go on without it."""
    running = (run for run in runs.all_live(tx) if run.state == "running")
    return [run for run in running if run.owner == owner and run.order_id is None]
