"""Acts on the deadlines of tasks and runs."""

from bot.config.config import Config
from bot.core.durations import in_words
from bot.runtime import outcomes
from bot.subagents import lifecycle, results
from storage import runs, sessions, tasks, turns
from storage.transaction import Transaction

CHAT_TIMEOUT_SECONDS = 48 * 3600


def chat_timeout(config: Config) -> float:
    configured = config.agents.defaults.timeout_seconds
    return CHAT_TIMEOUT_SECONDS if configured is None else configured


def end_overdue_tasks(tx: Transaction, config: Config, owner: str) -> None:
    for task in (task for task in tasks.due(tx) if task.owner == owner):
        progress = results.progress_at_timeout(tx, config, sessions.get(tx, task.child_key), task)
        lifecycle.end_task(tx, config, task, "timed_out", progress)


def resume_or_end_due_runs(tx: Transaction, config: Config, owner: str) -> None:
    """Resume the waiting runs whose time has come, and end the running ones whose time is up."""
    for run in (run for run in runs.due(tx) if run.owner == owner):
        turn = turns.find(tx, run.tree_id)
        if run.state == "queued" or (turn and turn.ended_at is None):  # --timeout overrides timeoutSeconds
            runs.release(tx, run)
        else:
            limit = in_words(chat_timeout(config))
            reason = f"This took too long, and was stopped after {limit} (`timeoutSeconds`)."
            outcomes.abandon(tx, config, run, sessions.get(tx, run.session_key), "timed_out", reason)
