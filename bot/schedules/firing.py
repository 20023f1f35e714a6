"""Turning a due job into a task, and counting how its firings end."""

from collections.abc import Sequence
from uuid import uuid4

from bot.config.config import Config
from bot.core import keys
from bot.core.exposure import Exposure
from bot.core.markdown import escape
from bot.core.zones import timestamp
from bot.schedules.control import is_at_work
from bot.schedules.timing import SHORTEST_INTERVAL, Schedule
from bot.sessions import exposure, posts
from bot.subagents import casting, spawning
from bot.subagents.caller import Caller
from storage import schedules, sessions, tasks, trees
from storage.owners import GATEWAY
from storage.tables import Job, Origin
from storage.transaction import Transaction

MOST_FAILURES = 3
TIMEOUT_SECONDS = 3600  # unless sub-agents have one: a firing that hangs would hold up its job for good
LATENESS = 1  # how late a firing may be without making the next one late

_BRIEFING = "This is a scheduled job, and it is now {}. If there is nothing to tell, answer NO_REPLY."


def origin_of(job: Job) -> Origin:
    return Origin(tree_id=f"cron:{uuid4()}", asker=job.asker, route=job.route, owner=GATEWAY)


def take_due(tx: Transaction, config: Config) -> Sequence[Job]:
    """Those to `fire`. Each is put off by a minute, so whatever keeps it from firing now only delays it."""
    for job in schedules.with_ended_firing(tx):
        _count_outcome(tx, config, job)
    put_off = [schedules.change(tx, job, due_at=tx.now + SHORTEST_INTERVAL) for job in schedules.due(tx)]
    return [job for job in put_off if not is_at_work(tx, job)]


def fire(tx: Transaction, caller: Caller, job: Job) -> None:
    """The task and the next due time are one fact, so a crash neither loses a firing nor doubles it."""
    schedule, agent, limits = Schedule.of(job), caller.agent, caller.config.agents.defaults.subagents
    trees.plant(tx, caller.origin.tree_id, job)
    child = sessions.create(
        tx,
        keys.child_key(agent.id, job.session_key, 0),
        agent.id,
        caller.session,
        can_spawn=limits.max_spawn_depth > 1,
        label=job.name,
        model=casting.default_model(caller, agent),
        thinking=casting.default_thinking(caller, agent),
        tool_rules=caller.rules_for_child(),
    )
    note = _BRIEFING.format(timestamp(tx.now, job.zone))
    timeout = limits.run_timeout_seconds or TIMEOUT_SECONDS
    # A person wrote or confirmed the text, or an unmarked run did, and nothing else reaches the child.
    brings = exposure.hand_down(tx, Exposure.NONE, child, job.text)
    task = spawning.assign(
        tx, caller, child, job.text, brings, note=note, timeout_seconds=timeout, source="cron"
    )
    if schedule.is_over(tx.now):
        schedules.remove(tx, job)
        return
    # A run on request leaves the schedule alone: if the clock has gone back, a time would come twice.
    next_at = schedule.next_after(tx.now) if job.next_at and job.next_at <= tx.now else job.next_at
    due_at = next_at and max(next_at, tx.now + SHORTEST_INTERVAL - LATENESS)
    schedules.change(tx, job, task_id=task.id, fired_at=tx.now, next_at=next_at, due_at=due_at)


def suspend(tx: Transaction, config: Config, job: Job, reason: str) -> None:
    schedules.pause(tx, job, reason)
    notice = f"The job **{escape(job.name)}** is paused: {reason}. `/cron resume {job.id}` starts it again."
    posts.post(tx, config, origin_of(job), notice)


def _count_outcome(tx: Transaction, config: Config, job: Job) -> None:
    status = tasks.get(tx, str(job.task_id)).status
    failures = {"succeeded": 0, "cancelled": job.failures}.get(status, job.failures + 1)
    job = schedules.change(tx, job, task_id=None, last_status=status, failures=failures)
    if failures >= MOST_FAILURES and not job.paused:
        suspend(tx, config, job, f"it failed {failures} times in a row")
