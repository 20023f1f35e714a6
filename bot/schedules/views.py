"""The read model of scheduled jobs: what chat, the command line and the `cron` tool say about one."""

from dataclasses import dataclass
from typing import Literal, Self

from bot.core.amounts import milliseconds
from bot.core.markdown import escape, shorten
from bot.core.routes import decode_route
from bot.schedules.control import is_at_work
from bot.schedules.timing import Schedule
from storage.tables import Job
from storage.transaction import Transaction


@dataclass(frozen=True, slots=True)
class JobView:
    """A job, with its status and its next firings."""

    job: Job
    schedule: Schedule
    status: Literal["running", "paused", "scheduled"]
    upcoming: list[str]  # in the job's time zone

    @classmethod
    def load(cls, tx: Transaction, job: Job, firings: int = 1) -> Self:
        schedule = Schedule.of(job)
        times = [] if job.next_at is None else [job.next_at]
        while times and job.kind != "at" and len(times) < firings:
            times.append(schedule.next_after(times[-1]))
        upcoming = [schedule.local(it) for it in times]
        if is_at_work(tx, job):
            return cls(job, schedule, "running", upcoming)
        return cls(job, schedule, "paused" if job.paused else "scheduled", upcoming)

    def to_json(self) -> dict[str, object]:
        job = self.job
        return self._summary() | {
            "failures": job.failures,
            "timezone": job.zone,
            "sessionKey": job.session_key,
            "createdBy": job.asker,
            "reportsTo": decode_route(job.route).place,
            "createdAt": milliseconds(job.created_at),
            "lastRunAt": milliseconds(job.fired_at),
            "nextRunAt": milliseconds(job.next_at),
            "task": job.text,
        }

    def to_tool_json(self) -> dict[str, object]:
        """Render the few fields that are worth a model's tokens."""
        return {name: value for name, value in self._summary().items() if value}

    def to_chat(self, redacted_task: str) -> str:
        job = self.job
        task = "" if job.text == job.name else f"\n> {escape(shorten(redacted_task, 120))}"
        facts = (
            "once" if job.kind == "at" else escape(str(self.schedule)),
            "running now" if self.status == "running" else "",
            f"next <t:{int(job.next_at)}:f>" if job.next_at else f"paused: {job.paused}",
            f"last run {job.last_status.replace('_', ' ')}" if job.last_status else "",
        )
        return f"**{escape(job.name)}** `{job.id}`{task}\n-# {' · '.join(filter(None, facts))}"

    def _summary(self) -> dict[str, object]:
        job = self.job
        return {
            "jobId": job.id,
            "name": job.name,
            "status": self.status,
            "schedule": str(self.schedule),
            "cron": job.rule if job.kind == "cron" else None,
            "pings": job.pings,
            "next": self.upcoming,
            "pausedBecause": job.paused or None,
            "lastStatus": job.last_status or None,
        }
