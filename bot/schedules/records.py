"""Jobs as models and scripts read them."""

from typing import Any

from bot.core.routes import decode_route
from bot.schedules.control import is_at_work
from bot.schedules.timing import Schedule
from storage.tables import Job
from storage.transaction import Transaction


def upcoming(job: Job, count: int) -> list[float]:
    firings = [] if job.next_at is None else [job.next_at]
    while firings and job.kind != "at" and len(firings) < count:
        firings.append(Schedule.of(job).next_after(firings[-1]))
    return firings


def status_of(tx: Transaction, job: Job) -> str:
    return "running" if is_at_work(tx, job) else "paused" if job.paused else "scheduled"


def job_in_brief(tx: Transaction, job: Job, firings: int) -> dict[str, Any]:
    schedule = Schedule.of(job)
    return {
        "jobId": job.id,
        "name": job.name,
        "status": status_of(tx, job),
        "schedule": str(schedule),
        "cron": job.rule if job.kind == "cron" else None,
        "pings": job.pings,
        "next": [schedule.local(it) for it in upcoming(job, firings)],
        "pausedBecause": job.paused or None,
        "lastStatus": job.last_status or None,
    }


def job_in_full(tx: Transaction, job: Job, firings: int) -> dict[str, Any]:
    times = {"createdAt": job.created_at, "lastRunAt": job.fired_at, "nextRunAt": job.next_at}
    return job_in_brief(tx, job, firings) | {
        "failures": job.failures,
        "timezone": job.zone,
        "sessionKey": job.session_key,
        "createdBy": job.asker,
        "reportsTo": decode_route(job.route).place,
        **{name: None if seconds is None else round(seconds * 1000) for name, seconds in times.items()},
        "task": job.text,
    }
