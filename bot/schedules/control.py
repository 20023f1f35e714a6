"""Making, finding and changing jobs. The tool, `/cron` and `threadwright cron` all come through here."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bot.config.config import Config
from bot.core.errors import Refused, UserError
from bot.core.markdown import escape, shorten
from bot.core.routes import LOCAL_ASKER, Route
from bot.core.zones import zone_named
from bot.schedules import timing
from bot.schedules.timing import SHORTEST_INTERVAL, Schedule
from storage import schedules, tasks
from storage.tables import Job
from storage.transaction import Transaction

MOST_JOBS = 200
MOST_PER_CONVERSATION = 25
MOST_PER_MEMBER = 10
LONGEST_TEXT = 4000
LONGEST_NAME = 60

TURNED_OFF = "cron.enabled is off"


class Actor(NamedTuple):
    config: Config
    asker: str = LOCAL_ASKER
    session_key: str = ""
    in_private: bool = True

    @property
    def is_owner(self) -> bool:
        return self.config.is_owner(self.asker)


class Order(NamedTuple):
    text: str
    name: str = ""
    at: str = ""
    every: str = ""
    cron: str = ""
    zone: str = ""
    ping: bool | None = None  # by default, only a job that runs once pings


def checked(config: Config, order: Order, now: float) -> Schedule:
    _require_enabled(config)
    if not 0 < len(order.text.strip()) <= LONGEST_TEXT:
        raise UserError(f"A job needs a task, of at most {LONGEST_TEXT} characters.")
    zone = zone_named(order.zone) if order.zone else config.timezone
    return timing.read(now, zone, at=order.at, every=order.every, cron=order.cron)


def add(tx: Transaction, actor: Actor, route: Route, order: Order) -> Job:
    schedule, redact = checked(actor.config, order, tx.now), actor.config.redact
    _require_room(tx, actor)
    return schedules.create(
        tx,
        schedule.next_after(tx.now),
        name=shorten(redact(order.name.strip() or order.text), LONGEST_NAME),
        text=redact.known(order.text.strip()),
        session_key=actor.session_key,
        asker=actor.asker,
        route=route.encode(),
        kind=schedule.kind,
        rule=schedule.rule,
        zone=schedule.zone,
        pings=schedule.kind == "at" if order.ping is None else order.ping,
    )


def visible(tx: Transaction, actor: Actor) -> Sequence[Job]:
    """Other conversations' jobs are not listed in a server, where the answer may be read by all."""
    if actor.is_owner and actor.in_private:
        return schedules.everywhere(tx)
    here = schedules.of_session(tx, actor.session_key)
    # With `dmScope: "main"`, a DM's conversation is everybody's DMs.
    return [job for job in here if job.asker == actor.asker or not actor.in_private]


def controllable(tx: Transaction, actor: Actor) -> list[Job]:
    return [job for job in visible(tx, actor) if actor.is_owner or job.asker == actor.asker]


def resolve(tx: Transaction, actor: Actor, written: str) -> Job:
    """By its id or its name, if the actor may control it."""
    wanted, known = written.strip().casefold(), visible(tx, actor)
    match [it for it in known if it.id == wanted] or [it for it in known if it.name.casefold() == wanted]:
        case [job] if actor.is_owner or job.asker == actor.asker:
            return job
        case [job]:
            raise Refused(f"Only the person who made “{escape(job.name)}”, or an owner, can do that.")
        case []:
            raise UserError("No job here has that id or name. List the jobs to see them.")
        case several:
            raise UserError(f"Several jobs have that name. Use an id: {', '.join(it.id for it in several)}.")


def is_at_work(tx: Transaction, job: Job) -> bool:
    task = tasks.find(tx, job.task_id) if job.task_id else None
    return task is not None and task.ended_at is None


def run(tx: Transaction, config: Config, job: Job) -> Job:
    """One firing besides its schedule, also while it is paused."""
    _require_enabled(config)
    if is_at_work(tx, job):
        raise Refused("That job is running already.")
    if job.fired_at and 0 <= tx.now - job.fired_at < SHORTEST_INTERVAL:
        raise Refused("That job ran less than a minute ago. Try again in a minute.")
    return schedules.change(tx, job, due_at=tx.now)


def pause(tx: Transaction, config: Config, job: Job) -> Job:
    return schedules.pause(tx, job, job.paused or "on request")


def resume(tx: Transaction, config: Config, job: Job) -> Job:
    """What it missed meanwhile is skipped, unless that was its only firing."""
    _require_enabled(config)
    if not job.paused:
        return job
    next_at = max(Schedule.of(job).next_after(tx.now), tx.now)
    return schedules.change(tx, job, paused="", failures=0, next_at=next_at, due_at=job.due_at or next_at)


def remove(tx: Transaction, config: Config, job: Job) -> Job:
    schedules.remove(tx, job)
    return job


class Change(NamedTuple):
    make: Callable[[Transaction, Config, Job], Job]
    done: str


CHANGES: Mapping[str, Change] = {
    "run": Change(run, "queued"),
    "pause": Change(pause, "paused"),
    "resume": Change(resume, "resumed"),
    "remove": Change(remove, "removed"),
}


def skip_missed(tx: Transaction) -> None:
    """For a restored backup: what has come due since it was made may have been done."""
    for job in schedules.due(tx):
        if (schedule := Schedule.of(job)).is_over(tx.now):
            schedules.pause(tx, job, "it may have run since the backup that was restored")
        else:
            next_at = None if job.paused else schedule.next_after(tx.now)
            schedules.change(tx, job, next_at=next_at, due_at=next_at)


def _require_enabled(config: Config) -> None:
    if not config.cron.enabled:
        raise Refused(f"Jobs do not run: {TURNED_OFF}.")


def _require_room(tx: Transaction, actor: Actor) -> None:
    known = schedules.everywhere(tx)
    own = 0 if actor.is_owner else sum(job.asker == actor.asker for job in known)
    here = sum(job.session_key == actor.session_key for job in known)
    for who, count, most in (
        ("One person", own, MOST_PER_MEMBER),
        ("One conversation", here, MOST_PER_CONVERSATION),
        ("The bot", len(known), MOST_JOBS),
    ):
        if count >= most:
            raise Refused(f"{who} can have {most} jobs. Remove one first.")
