"""Every job that the scheduler runs."""

from bot.runtime import due_jobs, queue_notices, recovery, timeouts
from bot.runtime.expiry import Retention
from bot.runtime.scheduler import AsyncJob, ScheduledJob, TransactionJob, every, in_gateway
from bot.sessions import threads
from bot.sessions.approvals import deciding
from bot.subagents.worktrees import sweeping
from bot.turns import course
from bot.undo import forgetting
from storage import bindings, deadlines, mail, sessions

UPKEEP_SECONDS = 60.0


def scheduled_jobs() -> list[ScheduledJob]:
    """Return the jobs. At start-up they run in this order, so work ends before its parts are resumed."""
    upkeep = every(UPKEEP_SECONDS)
    return [
        TransactionJob("heartbeat", upkeep, recovery.sweep),
        TransactionJob("turn-timeout", deadlines.next_of_turns, course.end_overdue),
        TransactionJob("task-timeout", deadlines.next_of_tasks, timeouts.end_overdue_tasks),
        TransactionJob(
            "approval-expiry",
            deadlines.next_of_approvals,
            lambda tx, _, owner: deciding.expire_due(tx, owner),
        ),
        TransactionJob("run-deadline", deadlines.next_of_runs, timeouts.resume_or_end_due_runs),
        TransactionJob("queue-notice", mail.next_notice, queue_notices.tell_due),
        TransactionJob(
            "idle-and-max-age-unfocus",
            lambda tx, _: bindings.next_due(tx),
            lambda tx, config, _: threads.end_due(tx, config),
            in_gateway,
        ),
        TransactionJob(
            "auto-archive",
            # Looking further ahead would read every idle session.
            lambda tx, _: sessions.next_due(tx, tx.now + 2 * UPKEEP_SECONDS),
            lambda tx, *_: sessions.archive_due(tx),
            in_gateway,
        ),
        due_jobs.CRON_JOB,
        AsyncJob("retention", upkeep, Retention().run, in_gateway),
        AsyncJob("worktree-removal", upkeep, sweeping.sweep, in_gateway),
        AsyncJob("snapshot-expiry", upkeep, lambda it: forgetting.expire(it.config, it.store)),
    ]
