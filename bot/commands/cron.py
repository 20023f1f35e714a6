"""`/cron`."""

from typing import Annotated

from bot.commands.command import Answer, Call, Choice, CommandSet, Hints
from bot.config.config import Config
from bot.core.markdown import escape
from bot.runtime.inbox import Approach, session_key
from bot.schedules import control
from bot.schedules.timing import Schedule
from bot.schedules.views import JobView
from storage import sessions
from storage.owners import GATEWAY
from storage.transaction import Transaction

commands = CommandSet("Schedules", groups={"cron": "List and control scheduled jobs"})


def _actor(tx: Transaction, config: Config, approach: Approach) -> control.Actor:
    session = sessions.find(tx, session_key(tx, config, approach))
    asker = approach.origin(GATEWAY).asker
    return control.Actor(config, asker, session.root_key if session else "", approach.route.is_direct)


def suggest_jobs(tx: Transaction, config: Config, approach: Approach) -> list[Choice]:
    return [
        Choice(f"{job.name} · {job.id} · {'paused' if job.paused else Schedule.of(job)}", job.id)
        for job in control.controllable(tx, _actor(tx, config, approach))
    ]


JobName = Annotated[str, Hints(suggest_jobs)]


@commands.add("cron list", shell="threadwright cron")
def list_jobs(tx: Transaction, call: Call) -> Answer:
    """List the scheduled jobs"""
    jobs = control.visible(tx, _actor(tx, call.caller.config, call.approach))
    lines = [JobView.load(tx, job).to_chat(call.caller.config.redact(job.text)) for job in jobs]
    return Answer("\n".join(lines or ["There are no jobs here. Ask me to schedule one."]) + _caveat(call))


@commands.add("cron run")
def run(tx: Transaction, call: Call, job: JobName) -> Answer:
    """Run a job now, besides its schedule"""
    return _change(tx, call, "run", job)


@commands.add("cron pause")
def pause(tx: Transaction, call: Call, job: JobName) -> Answer:
    """Keep a job from running until it is resumed"""
    return _change(tx, call, "pause", job)


@commands.add("cron resume")
def resume(tx: Transaction, call: Call, job: JobName) -> Answer:
    """Put a paused job back on its schedule"""
    return _change(tx, call, "resume", job)


@commands.add("cron remove")
def remove(tx: Transaction, call: Call, job: JobName) -> Answer:
    """Remove a job for good"""
    return _change(tx, call, "remove", job)


def _change(tx: Transaction, call: Call, action: str, written: str) -> Answer:
    config, change = call.caller.config, control.CHANGES[action]
    job = change.make(tx, config, control.resolve(tx, _actor(tx, config, call.approach), written))
    what = f"the job **{escape(job.name)}**."
    when = f" It runs next <t:{int(job.next_at)}:f>." if action == "resume" and job.next_at else ""
    rest = when + _caveat(call)
    return Answer(f"{change.done.capitalize()} {what}{rest}", f"{call.person} {change.done} {what}{rest}")


def _caveat(call: Call) -> str:
    if not call.caller.config.cron.enabled:
        return f"\n-# Jobs do not run: {control.TURNED_OFF}."
    return "" if call.services.owner == GATEWAY else "\n-# Jobs run only while the gateway does."
